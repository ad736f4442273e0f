// The rows of gpu.lua in CUDA C with CUB. ../run.lua describes the arguments and the output.
#include "kernels.cu"

#include <cub/cub.cuh>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thrust/iterator/counting_iterator.h>
#include <vector>

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

static unsigned blocks_for(int count, int each) { return (count + each - 1) / each; }

// Few iterations reach all multiprocessors only in small blocks.
static int threads_for(int count) { return count < 1 << 17 ? 64 : BLOCK; }

template <class F> __global__ void call_for_each(int count, F f) {
  if (along() < count) f(along());
}

template <class F> static void each(int count, F f) {
  call_for_each<<<blocks_for(count, BLOCK), BLOCK>>>(count, f);
}

// The inputs of all sides: spread evenly over 0..1, in no simple order.
__device__ double spread(long i, int stream) {
  return (double)((i + 1) * (7919 + 104 * stream) % 10007) / 10007;
}

struct problem {
  int n, count; // `count` elements are in each array
  double *out, *a, *b, *c, *values, *vectors, result;
  void *totals; // where CUB leaves its results
  float *singles;
  unsigned char *cells, *next_cells;
  int *places, *starts, *columns;
  char *scratch; // for CUB, which says how much it needs
  size_t scratch_bytes;
  std::vector<void *> blocks;

  template <class T> T *allocate(size_t elements) {
    check(cudaMalloc(&blocks.emplace_back(), elements * sizeof(T)));
    return (T *)blocks.back();
  }

  template <class T, class F> void fill(T *&array, int elements, F value) {
    T *to = array = allocate<T>(elements);
    each(elements, [=] __device__(int i) { to[i] = value(i); });
  }

  template <class Call> void use_cub(Call call) {
    if (!scratch) {
      check(call(nullptr, scratch_bytes));
      scratch = allocate<char>(scratch_bytes);
    }
    check(call(scratch, scratch_bytes));
  }

  // The sum of term(0) to term(n - 1), on the host.
  template <class T, class Term> T sum(Term term) {
    T *total = (T *)totals, found;
    use_cub([&](void *memory, size_t &bytes) {
      return cub::DeviceReduce::TransformReduce(memory, bytes, thrust::counting_iterator<int>(0), total, n,
                                                cuda::std::plus<T>(), term, T(0));
    });
    check(cudaMemcpy(&found, total, sizeof found, cudaMemcpyDeviceToHost));
    return found;
  }
};

void prepare(problem &p, const char *inputs) {
  const int n = p.n;
  const bool filled = std::strchr(inputs, 'o'), sparse = std::strchr(inputs, 'm');
  p.fill(p.out, p.count, [=] __device__(int i) { return filled ? spread(i, 1) : 0; });
  double **streams[] = {&p.a, &p.b, &p.c};
  for (int k = 0; k < 3; k++)
    if (std::strchr(inputs, 'a' + k))
      p.fill(*streams[k], p.count, [=] __device__(int i) { return spread(i, k + 1); });
  if (std::strchr(inputs, 's')) p.fill(p.singles, p.count, [] __device__(int i) { return spread(i, 1); });
  if (std::strchr(inputs, 'p'))
    p.fill(p.places, p.count, [=] __device__(long i) { return i * i % n * i % n; });
  if (std::strchr(inputs, 'l')) {
    p.fill(p.cells, p.count, [] __device__(int i) { return spread(i, 1) > 0.7; });
    p.fill(p.next_cells, p.count, [] __device__(int) { return 0; });
  }
  p.totals = p.allocate<double>(256);
  if (!sparse) return;
  p.vectors = p.allocate<double>(3 * n);
  p.fill(p.starts, n + 1, [] __device__(int i) { return 7 * i; });
  p.fill(p.values, 7 * n, [] __device__(int i) { return i % 7 == 3 ? 6.5 : -1; });
  p.fill(p.columns, 7 * n, [=] __device__(int i) {
    const int bands[] = {-1009, -31, -1, 0, 1, 31, 1009};
    return (i / 7 + bands[i % 7] + n) % n;
  });
}

// ---- Rows that are more than one kernel of kernels.cu ----

void dot(problem &p) {
  const double *a = p.a, *b = p.b;
  p.result = p.sum<double>([=] __device__(int i) -> double { return a[i] * b[i]; });
}

void hash_search(problem &p) {
  p.result = p.sum<long>([] __device__(int i) -> long {
    unsigned long hash = i + 1;
    for (int round = 0; round < 4; round++) {
      hash = (hash ^ hash >> 30) * 0x3f58476d1ce4e5b9;
      hash = (hash ^ hash >> 27) * 0x14d049bb133111eb;
    }
    return hash >> 54 == 0 ? i + 1 : 0;
  });
}

void primes(problem &p) {
  p.result = p.sum<int>([] __device__(int i) -> int {
    unsigned number = i + 1, divisor = 2;
    while (divisor * divisor <= number && number % divisor) divisor++;
    return number > 1 && divisor * divisor > number;
  });
}

void life(problem &p) {
  generation<<<dim3(blocks_for(p.n, TILE), blocks_for(p.n, ROWS)), dim3(TILE, ROWS)>>>(p.n, p.next_cells,
                                                                                       p.cells);
}

// As xpu's, it gives the host the total.
void scan(problem &p) {
  p.use_cub([&](void *memory, size_t &bytes) {
    return cub::DeviceScan::InclusiveSum(memory, bytes, p.a, p.out, p.n);
  });
  double total;
  check(cudaMemcpy(&total, p.out + p.n - 1, sizeof total, cudaMemcpyDeviceToHost));
}

// The counts stay in totals.
void histogram(problem &p) {
  p.use_cub([&](void *memory, size_t &bytes) {
    return cub::DeviceHistogram::HistogramEven(memory, bytes, p.a, (int *)p.totals, 257, 0.0, 1.0, p.n);
  });
}

void sparse_cg(problem &p) {
  double *x = p.out, *r = p.vectors, *d = r + p.n, *q = d + p.n;
  const double *b = p.a, *values = p.values;
  const int *starts = p.starts, *columns = p.columns;
  double square = p.sum<double>([=] __device__(int i) -> double {
    const double own = b[i];
    x[i] = 0, r[i] = d[i] = own;
    return own * own;
  });
  for (int step = 0; step < 4; step++) {
    const double previous = square, alpha = square / p.sum<double>([=] __device__(int i) -> double {
      double row = 0;
      for (int k = starts[i]; k < starts[i + 1]; k++) row += values[k] * d[columns[k]];
      return d[i] * (q[i] = row);
    });
    square = p.sum<double>([=] __device__(int i) -> double {
      const double moved = x[i] + alpha * d[i], rest = r[i] - alpha * q[i];
      x[i] = moved, r[i] = rest;
      return rest * rest;
    });
    const double beta = square / previous;
    each(p.n, [=] __device__(int i) { d[i] = r[i] + beta * d[i]; });
  }
}

static void launch(decltype(copy) kernel, dim3 grid, dim3 block, const problem &p) {
  kernel<<<grid, block>>>(p.n, p.out, p.a, p.b, p.c, p.singles, p.places);
}

void time_steps(problem &p) {
  for (int step = 0; step < 100; step++) {
    std::swap(p.out, p.a);
    launch(time_step, blocks_for(p.n, BLOCK), BLOCK, p);
  }
}

// ---- Running ----

#define ROW(name, ...)                                                                                       \
  {                                                                                                          \
#name, [](problem & p) { launch(name, __VA_ARGS__, p); }                                                 \
  }
#define LINE(name, count) ROW(name, blocks_for(count, threads_for(count)), threads_for(count))
#define PLANES(name, planes)                                                                                 \
  ROW(name, dim3(blocks_for(p.n, TILE), blocks_for(p.n, ROWS), planes), dim3(TILE, ROWS))
#define TILES(name) ROW(name, dim3(blocks_for(p.n, TILE), blocks_for(p.n, TILE)), dim3(TILE, ROWS))
#define WHOLE(name)                                                                                          \
  { #name, name }

/* clang-format off */
static const std::map<std::string, void (*)(problem &)> rows = {
    PLANES(mandelbrot, 1), LINE(kepler, p.n), LINE(black_scholes, p.n), LINE(lorenz, p.n), LINE(nas_ep, p.n),
    LINE(n_body, p.n), LINE(docking, p.n), LINE(transport, p.n), LINE(hllc, p.n), WHOLE(hash_search),
    LINE(copy, p.n), LINE(mul, p.n), LINE(add, p.n), LINE(triad, p.n), WHOLE(dot), PLANES(heat, 1),
    PLANES(heat_3d, p.n - 2), PLANES(boltzmann, 1), WHOLE(sparse_cg), TILES(transpose), LINE(gather, p.n),
    LINE(scatter, p.n), LINE(scatter_add, p.n), WHOLE(histogram), LINE(particles, p.n),
    LINE(rows_of_3, 3 * p.n), LINE(stepped, p.n / 2), WHOLE(scan), WHOLE(time_steps), TILES(team_matmul),
    LINE(row_sums, 32 * p.n), WHOLE(primes), WHOLE(life), PLANES(periodic, 1), LINE(window, p.n)};
/* These differ only in how Lua says them. */
static const std::map<std::string, std::string> twins = {{"team_transpose", "transpose"}, {"row_loop", "heat"}};
/* clang-format on */

template <class T> static std::vector<T> download(const void *from, int count) {
  std::vector<T> values(count);
  check(cudaMemcpy(values.data(), from, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

static double checksum(const problem &p, bool of_counts) {
  double sum = p.result;
  long k = 0;
  if (of_counts)
    for (int count : download<int>(p.totals, 256)) sum += (double)count * ++k;
  else if (p.cells)
    for (int cell : download<unsigned char>(p.next_cells, p.count)) sum += cell * (1 + k++ % 7);
  else
    for (double value : download<double>(p.out, p.count)) sum += std::fabs(value) * (1 + k++ % 7);
  return sum;
}

// Seconds, once the GPU has finished.
static double now() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double least_seconds(void (*run)(problem &), problem &p, double duration) {
  double best = HUGE_VAL;
  const double start = now();
  for (int rounds = 0, calls = 1; rounds < 3 || now() - start < duration;) {
    const double before = now();
    for (int call = 0; call < calls; call++) run(p);
    const double seconds = now() - before;
    if (seconds < 5e-4)
      calls *= 2;
    else
      best = std::fmin(best, seconds / calls), rounds++;
  }
  return best;
}

int main(int count, char **words) {
  for (char **row = words + 2; row + 3 < words + count; row += 4) {
    const auto run = rows.at(twins.count(row[0]) ? twins.at(row[0]) : row[0]);
    problem p = {std::atoi(row[1]), std::atoi(row[2])};
    prepare(p, row[3]);
    run(p);
    const double sum = checksum(p, run == histogram);
    std::printf("%s %s %.6g %.17g\n", row[0], row[1], least_seconds(run, p, std::atof(words[1])), sum);
    for (void *block : p.blocks) check(cudaFree(block));
  }
}
