// The peers of tests/bench/gpu.lua: CUB's reduction and scan, and a tiled matrix product in CUDA C.
// Usage: peer ELEMENTS SIDE. Each line of output is a name, the median seconds of a call, and a result.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cub/cub.cuh>

constexpr int TILE = 16, SAMPLES = 15, CALLS = 10;

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

template <typename T> static T *allocate(size_t count) {
  T *memory;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

// Takes the last call's result from `result`.
template <typename Work> static void report(const char *name, const double *result, Work work) {
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  float samples[SAMPLES];
  work();
  for (float &milliseconds : samples) {
    check(cudaEventRecord(start));
    for (int call = 0; call < CALLS; call++) work();
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&milliseconds, start, end));
  }
  std::sort(samples, samples + SAMPLES);
  double value;
  check(cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost));
  std::printf("%s %g %.17g\n", name, samples[SAMPLES / 2] * 1e-3 / CALLS, value);
}

__global__ void fill(double *x, long long count) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < count) x[i] = (i + 1) % 7 + 1;
}

__global__ void square(const double *__restrict__ a, double *__restrict__ c, int side) {
  __shared__ double left[TILE][TILE], right[TILE][TILE];
  int i = threadIdx.y, j = threadIdx.x, row = blockIdx.y * TILE + i, column = blockIdx.x * TILE + j;
  double sum = 0;
  for (int k0 = 0; k0 < side; k0 += TILE) {
    left[i][j] = a[row * side + k0 + j];
    right[i][j] = a[(k0 + i) * side + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[i][k] * right[k][j];
    __syncthreads();
  }
  c[row * side + column] = sum;
}

int main(int count, char **words) {
  if (count != 3) return 2;
  int n = std::atoi(words[1]), side = std::atoi(words[2]);
  double *x = allocate<double>(n), *y = allocate<double>(n);
  fill<<<(n + 255) / 256, 256>>>(x, n);
  size_t reduce_bytes, scan_bytes;
  check(cub::DeviceReduce::Sum(nullptr, reduce_bytes, x, y, n));
  check(cub::DeviceScan::InclusiveSum(nullptr, scan_bytes, x, y, n));
  char *scratch = allocate<char>(std::max(reduce_bytes, scan_bytes));
  report("reduce", y, [&] { check(cub::DeviceReduce::Sum(scratch, reduce_bytes, x, y, n)); });
  report("scan", y + n - 1, [&] { check(cub::DeviceScan::InclusiveSum(scratch, scan_bytes, x, y, n)); });
  report("teams", y + side * side - 1,
         [&] { square<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>(x, y, side); });
}
