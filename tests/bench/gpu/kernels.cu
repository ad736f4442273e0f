// The kernels of peer.cu: the loops of ../loops.lua in CUDA C, with a thread for each iteration and 32-bit
// indices.

constexpr int BLOCK = 256, TILE = 32, ROWS = BLOCK / TILE;

// One signature serves all, and each uses what its row's inputs provide.
#define KERNEL(name)                                                                                         \
  __global__ void name(int n, double *__restrict__ out, const double *__restrict__ a,                        \
                       const double *__restrict__ b, const double *__restrict__ c,                           \
                       const float *__restrict__ singles, const int *__restrict__ places)

__device__ int along() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int down() { return blockIdx.y * blockDim.y + threadIdx.y; }

// ---- Compute ----

KERNEL(mandelbrot) {
  const int i = down(), j = along();
  if (i >= n || j >= n) return;
  const double cr = -2 + 3.0 * (j + 1) / n, ci = -1.5 + 3.0 * (i + 1) / n;
  int steps = 0;
  for (double x = 0, y = 0; steps < 256 && x * x + y * y <= 4; steps++) {
    const double next = x * x - y * y + cr;
    y = 2 * x * y + ci, x = next;
  }
  out[i * n + j] = steps;
}

KERNEL(kepler) {
  const int i = along();
  if (i >= n) return;
  double mean = 2 * M_PI * a[i], e = 0.9 * b[i], anomaly = M_PI, change;
  do {
    double sine, cosine;
    sincos(anomaly, &sine, &cosine);
    anomaly -= change = (anomaly - e * sine - mean) / (1 - e * cosine);
  } while (fabs(change) >= 1e-12);
  out[i] = anomaly;
}

__device__ double normal_cdf(double d) {
  const double k = 1 / (1 + 0.2316419 * fabs(d));
  const double series =
      0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)));
  const double tail = 0.3989422804014327 * exp(-0.5 * d * d) * k * series;
  return d > 0 ? 1 - tail : tail;
}

KERNEL(black_scholes) {
  const int i = along();
  if (i >= n) return;
  const double spot = 5 + 25 * a[i], strike = 1 + 99 * b[i], years = 0.25 + 9.75 * c[i];
  const double width = 0.3 * sqrt(years), d = (log(spot / strike) + (0.02 + 0.5 * 0.3 * 0.3) * years) / width;
  out[i] = spot * normal_cdf(d) - strike * exp(-0.02 * years) * normal_cdf(d - width);
}

KERNEL(lorenz) {
  const int i = along();
  if (i >= n) return;
  double x = a[i], y = b[i], z = c[i];
  for (int step = 0; step < 500; step++) {
    const double dx = 10 * (y - x), dy = x * (28 - z) - y, dz = x * y - 8.0 / 3 * z;
    x += 0.002 * dx, y += 0.002 * dy, z += 0.002 * dz;
  }
  out[i] = z;
}

// NAS's generator, after so many draws.
struct generator {
  static constexpr unsigned long multiplier = 1220703125, low_bits = (1UL << 46) - 1;
  unsigned long state = 271828183;

  __device__ explicit generator(long draws) {
    for (unsigned long factor = multiplier; draws > 0; factor = factor * factor & low_bits, draws >>= 1)
      if (draws & 1) state = state * factor & low_bits;
  }
  __device__ double operator()() { return (state = state * multiplier & low_bits) * 0x1p-46; }
};

KERNEL(nas_ep) {
  const int batch = along();
  if (batch >= n) return;
  generator draw(1024L * batch);
  double *tally = out + 12 * batch, sum_x = 0, sum_y = 0;
  for (int pair = 0; pair < 512; pair++) {
    const double x = 2 * draw() - 1, y = 2 * draw() - 1, square = x * x + y * y;
    if (square > 1) continue;
    const double scale = sqrt(-2 * log(square) / square);
    tally[(int)fmax(fabs(x * scale), fabs(y * scale))]++;
    sum_x += x * scale, sum_y += y * scale;
  }
  tally[10] = sum_x, tally[11] = sum_y;
}

KERNEL(n_body) {
  const int i = along();
  if (i >= n) return;
  double ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; j++) {
    const double dx = a[4 * j] - a[4 * i], dy = a[4 * j + 1] - a[4 * i + 1], dz = a[4 * j + 2] - a[4 * i + 2];
    const double square = dx * dx + dy * dy + dz * dz + 0.01, pull = a[4 * j + 3] / (square * sqrt(square));
    ax += pull * dx, ay += pull * dy, az += pull * dz;
  }
  out[4 * i] = ax, out[4 * i + 1] = ay, out[4 * i + 2] = az;
}

KERNEL(docking) {
  const int i = along();
  if (i >= n) return;
  const float4 *atoms = (const float4 *)singles, pose = atoms[i];
  float sine, cosine, energy = 0;
  sincosf(6 * pose.w, &sine, &cosine);
  for (int l = 200; l < 216; l++) {
    const float4 atom = atoms[l];
    const float x = cosine * atom.x - sine * atom.y + pose.x, y = sine * atom.x + cosine * atom.y + pose.y;
    for (int k = 0; k < 200; k++) {
      const float4 other = atoms[k];
      const float dx = x - other.x, dy = y - other.y, dz = atom.z + pose.z - other.z;
      const float gap = sqrtf(dx * dx + dy * dy + dz * dz) - 0.5F, charge = atom.w * other.w;
      energy += gap < 0 ? charge - 38 * gap : gap < 1 ? charge * (1 - gap) : 0;
    }
  }
  out[i] = energy;
}

KERNEL(transport) {
  const int i = along();
  if (i >= n) return;
  generator draw(4096L * i);
  double depth = 0;
  for (double direction = 1, energy = 0.999; depth >= 0 && depth < 20;) {
    const int group = (int)(energy * 1024);
    depth -= direction * log(draw()) / (0.5 + a[group]);
    if (draw() < 0.1 * b[group]) break;
    const double chance = draw();
    direction = 1.6 * chance - 0.6, energy *= 0.8 + 0.2 * chance;
  }
  out[i] = depth;
}

struct gas {
  double density, velocity, pressure;
  __device__ double sound() const { return sqrt(1.4 * pressure / density); }
};

KERNEL(hllc) {
  const int i = along();
  if (i >= n - 1) return;
  const gas l = {0.5 + a[i], 6 * b[i] - 3, 0.5 + c[i]},
            r = {0.5 + a[i + 1], 6 * b[i + 1] - 3, 0.5 + c[i + 1]};
  const double slow = fmin(l.velocity - l.sound(), r.velocity - r.sound());
  const double fast = fmax(l.velocity + l.sound(), r.velocity + r.sound());
  const double left = l.density * (slow - l.velocity), right = r.density * (fast - r.velocity);
  const double contact = (r.pressure - l.pressure + left * l.velocity - right * r.velocity) / (left - right);
  const bool from_left = slow >= 0 || (fast > 0 && contact >= 0);
  const auto [d, u, pressure] = from_left ? l : r;
  const double wave = from_left ? slow : fast, mass = from_left ? left : right;
  const double energy = pressure / 0.4 + 0.5 * d * u * u, density = mass / (wave - contact);
  const double star = density * (energy / d + (contact - u) * (contact + pressure / mass));
  const double jump = slow >= 0 || fast <= 0 ? 0 : wave;
  out[i] = d * u + jump * (density - d);
  out[n + i] = d * u * u + pressure + jump * (density * contact - d * u);
  out[2 * n + i] = (energy + pressure) * u + jump * (star - energy);
}

// ---- Memory ----

#define ELEMENTWISE(name, count, statement)                                                                  \
  KERNEL(name) {                                                                                             \
    const int i = along();                                                                                   \
    if (i < (count)) statement;                                                                              \
  }
ELEMENTWISE(copy, n, out[i] = a[i])
ELEMENTWISE(mul, n, out[i] = 0.4 * a[i])
ELEMENTWISE(add, n, out[i] = a[i] + b[i])
ELEMENTWISE(triad, n, out[i] = a[i] + 0.4 * b[i])
ELEMENTWISE(gather, n, out[i] = a[places[i]])
ELEMENTWISE(scatter, n, out[places[i]] = a[i])
ELEMENTWISE(scatter_add, n, atomicAdd(&out[places[i] >> 4], a[i]))
ELEMENTWISE(rows_of_3, 3 * n, out[i] += 0.01 * a[i])
ELEMENTWISE(stepped, (n - 1) / 2, out[2 * i + 1] = 0.5 * (a[2 * i] + a[2 * i + 2]))
ELEMENTWISE(time_step, n - 2, out[i + 1] = a[i + 1] + 0.25 * (a[i] - 2 * a[i + 1] + a[i + 2]))

KERNEL(particles) {
  if (along() >= n) return;
  double *position = out + 6 * along(), *velocity = position + 3;
  velocity[2] -= 9.81 * 0.01;
  for (int k = 0; k < 3; k++) position[k] += 0.01 * velocity[k];
}

// Through a tile, whose extra column keeps a column's elements in different banks.
KERNEL(transpose) {
  __shared__ double tile[TILE][TILE + 1];
  const int top = blockIdx.y * TILE, side = blockIdx.x * TILE, x = threadIdx.x, y = threadIdx.y;
  for (int k = 0; k < TILE; k += ROWS)
    if (top + y + k < n && side + x < n) tile[y + k][x] = a[(top + y + k) * n + side + x];
  __syncthreads();
  for (int k = 0; k < TILE; k += ROWS)
    if (side + y + k < n && top + x < n) out[(side + y + k) * n + top + x] = tile[x][y + k];
}

__device__ bool is_inside(int n) { return down() > 0 && down() < n - 1 && along() > 0 && along() < n - 1; }

KERNEL(heat) {
  const int k = down() * n + along();
  if (is_inside(n)) out[k] = a[k] + 0.2 * (a[k - n] + a[k + n] + a[k - 1] + a[k + 1] - 4 * a[k]);
}

KERNEL(heat_3d) {
  const int k = ((blockIdx.z + 1) * n + down()) * n + along();
  if (is_inside(n))
    out[k] = 0.4 * a[k] + 0.1 * (a[k - n * n] + a[k + n * n] + a[k - n] + a[k + n] + a[k - 1] + a[k + 1]);
}

KERNEL(boltzmann) {
  if (!is_inside(n)) return;
  const int ex[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, ey[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  const int cell = down() * n + along();
  double f[9], density = 0, ux = 0, uy = 0;
#pragma unroll
  for (int q = 0; q < 9; q++) {
    f[q] = a[(q * n - ey[q]) * n + cell - ex[q]];
    density += f[q], ux += ex[q] * f[q], uy += ey[q] * f[q];
  }
  ux /= density, uy /= density;
#pragma unroll
  for (int q = 0; q < 9; q++) {
    const double weight = q == 0 ? 4. / 9 : q < 5 ? 1. / 9 : 1. / 36, speed = ex[q] * ux + ey[q] * uy;
    const double settled =
        weight * density * (1 + 3 * speed + 4.5 * speed * speed - 1.5 * (ux * ux + uy * uy));
    out[q * n * n + cell] = f[q] + 1.2 * (settled - f[q]);
  }
}

// ---- Awkward ----

// A warp takes a row, and adds in another order than Lua does.
KERNEL(row_sums) {
  const int i = along() / warpSize;
  if (i >= n) return;
  double sum = 0;
  for (int j = threadIdx.x % warpSize; j < n; j += warpSize) sum += a[i * n + j] * b[j];
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % warpSize == 0) out[i] = sum;
}

KERNEL(periodic) {
  const int i = down(), j = along(), row = i * n;
  if (i >= n || j >= n) return;
  const int up = i ? i - 1 : n - 1, below = i < n - 1 ? i + 1 : 0;
  const int left = j ? j - 1 : n - 1, right = j < n - 1 ? j + 1 : 0;
  const double own = a[row + j];
  out[row + j] = own + 0.2 * (a[up * n + j] + a[below * n + j] + a[row + left] + a[row + right] - 4 * own);
}

KERNEL(window) {
  const int i = along(), first = max(0, i - 10), last = min(n - 1, i + 10);
  if (i >= n) return;
  double sum = 0;
  for (int k = first; k <= last; k++) sum += a[k];
  out[i] = sum / (last - first + 1);
}

__global__ void generation(int n, unsigned char *__restrict__ out, const unsigned char *__restrict__ a) {
  if (!is_inside(n)) return;
  const int k = down() * n + along();
  const int near =
      a[k - n - 1] + a[k - n] + a[k - n + 1] + a[k - 1] + a[k + 1] + a[k + n - 1] + a[k + n] + a[k + n + 1];
  out[k] = near == 3 || (near == 2 && a[k] == 1);
}

// ---- Teams: a block of TILE by ROWS threads takes a tile ----

KERNEL(team_matmul) {
  __shared__ double left[TILE][TILE], right[TILE][TILE];
  const int top = blockIdx.y * TILE + threadIdx.y, j = threadIdx.x;
  double sums[TILE / ROWS] = {0};
  for (int start = 0; start < n; start += TILE) {
    for (int i = 0; i < TILE; i += ROWS) {
      left[i + threadIdx.y][j] = a[(top + i) * n + start + j];
      right[i + threadIdx.y][j] = b[(start + threadIdx.y + i) * n + along()];
    }
    __syncthreads();
    for (int i = 0; i < TILE; i += ROWS)
      for (int k = 0; k < TILE; k++) sums[i / ROWS] += left[i + threadIdx.y][k] * right[k][j];
    __syncthreads();
  }
  for (int i = 0; i < TILE; i += ROWS) out[(top + i) * n + along()] = sums[i / ROWS];
}
