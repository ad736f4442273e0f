/* The loops of loops.lua in OpenMP C, as a Lua module. peer.NAME(n) prepares the data and returns two
 * functions: one runs the loop, and the other gives a checksum of its result. */
#include <lauxlib.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

typedef struct problem {
  int64_t n, count; /* `count` doubles are in each array */
  double *out, *a, *b, *c, result;
  void (*run)(struct problem *p);
} problem;

/* The inputs of both sides: spread evenly over 0..1, in no simple order. */
static double spread(int64_t i, int stream) { return (double)(i * (7919 + 104 * stream) % 10007) / 10007; }

static double *new_array(lua_State *L, int64_t count, int stream) {
  const size_t page = 2 << 20, bytes = ((size_t)count * sizeof(double) / page + 1) * page;
  char *memory = lua_newuserdatauv(L, bytes + 2 * page, 0);
  memory += -(uintptr_t)memory % page;
  madvise(memory, bytes, MADV_HUGEPAGE);
  double *array = (double *)memory + 136 * stream; /* so that the arrays fall in different cache sets */
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < count; i++) array[i] = stream ? spread(i + 1, stream) : 0;
  lua_setiuservalue(L, -2, stream + 1);
  return array;
}

static void mandelbrot(problem *p) {
  const int64_t n = p->n;
#pragma omp parallel for schedule(dynamic)
  for (int64_t i = 0; i < n; i++) {
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
      double cr = -2 + 3.0 * (double)(j + 1) / (double)n, ci = -1.5 + 3.0 * (double)(i + 1) / (double)n;
      double x = 0, y = 0;
      int steps = 0;
      for (; steps < 256 && x * x + y * y <= 4; steps++) {
        double next = x * x - y * y + cr;
        y = 2 * x * y + ci;
        x = next;
      }
      p->out[i * n + j] = steps;
    }
  }
}

static void kepler(problem *p) {
#pragma omp parallel for simd schedule(dynamic, 1024)
  for (int64_t i = 0; i < p->n; i++) {
    double mean = 2 * M_PI * p->a[i], e = 0.9 * p->b[i], anomaly = M_PI, change;
    do {
      change = (anomaly - e * sin(anomaly) - mean) / (1 - e * cos(anomaly));
      anomaly -= change;
    } while (fabs(change) >= 1e-12);
    p->out[i] = anomaly;
  }
}

static inline double normal_cdf(double d) {
  double k = 1 / (1 + 0.2316419 * fabs(d));
  double tail = 0.3989422804014327 * exp(-0.5 * d * d) * k *
                (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
  return d > 0 ? 1 - tail : tail;
}

static void black_scholes(problem *p) {
  const double rate = 0.02, volatility = 0.3;
#pragma omp parallel for simd schedule(static)
  for (int64_t i = 0; i < p->n; i++) {
    double spot = 5 + 25 * p->a[i], strike = 1 + 99 * p->b[i], years = 0.25 + 9.75 * p->c[i];
    double width = volatility * sqrt(years);
    double d = (log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / width;
    p->out[i] = spot * normal_cdf(d) - strike * exp(-rate * years) * normal_cdf(d - width);
  }
}

static void lorenz(problem *p) {
#pragma omp parallel for simd schedule(static)
  for (int64_t i = 0; i < p->n; i++) {
    double x = p->a[i], y = p->b[i], z = p->c[i];
    for (int step = 0; step < 500; step++) {
      double dx = 10 * (y - x), dy = x * (28 - z) - y, dz = x * y - 8.0 / 3 * z;
      x += 0.002 * dx, y += 0.002 * dy, z += 0.002 * dz;
    }
    p->out[i] = z;
  }
}

static void triad(problem *p) {
  double *restrict out = p->out;
  const double *restrict a = p->a, *restrict b = p->b;
#pragma omp parallel for simd schedule(static)
  for (int64_t i = 0; i < p->n; i++) out[i] = a[i] + 0.4 * b[i];
}

static void dot(problem *p) {
  const double *restrict a = p->a, *restrict b = p->b;
  double sum = 0;
#pragma omp parallel for simd schedule(static) reduction(+ : sum)
  for (int64_t i = 0; i < p->n; i++) sum += a[i] * b[i];
  p->result = sum;
}

static void heat(problem *p) {
  const int64_t n = p->n;
#pragma omp parallel for schedule(static)
  for (int64_t i = 1; i < n - 1; i++) {
    double *restrict out = p->out + i * n;
    const double *restrict u = p->a + i * n;
#pragma omp simd
    for (int64_t j = 1; j < n - 1; j++)
      out[j] = u[j] + 0.2 * (u[j - n] + u[j + n] + u[j - 1] + u[j + 1] - 4 * u[j]);
  }
}

typedef struct body {
  double x, y, z, mass;
} body;

static void n_body(problem *p) {
  const body *bodies = (const body *)p->a;
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < p->n; i++) {
    double ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
    for (int64_t j = 0; j < p->n; j++) {
      double dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y, dz = bodies[j].z - bodies[i].z;
      double square = dx * dx + dy * dy + dz * dz + 0.01, pull = bodies[j].mass / (square * sqrt(square));
      ax += pull * dx, ay += pull * dy, az += pull * dz;
    }
    ((body *)p->out)[i] = (body){ax, ay, az, 0};
  }
}

static void histogram(problem *p) {
  int64_t counts[256] = {0};
  const double *a = p->a;
#pragma omp parallel for schedule(static) reduction(+ : counts[:256])
  for (int64_t i = 0; i < p->n; i++) counts[(int64_t)floor(a[i] * 256)]++;
  p->result = 0;
  for (int bin = 0; bin < 256; bin++) p->result += (double)counts[bin] * (bin + 1);
}

enum { TILE = 32 };

static void load_tile(double (*restrict tile)[TILE], const double *restrict corner, int64_t n) {
  for (int i = 0; i < TILE; i++)
#pragma omp simd
    for (int j = 0; j < TILE; j++) tile[i][j] = corner[i * n + j];
}

static void matmul(problem *p) {
  const int64_t n = p->n;
#pragma omp parallel for collapse(2) schedule(static)
  for (int64_t top = 0; top < n; top += TILE)
    for (int64_t side = 0; side < n; side += TILE) {
      _Alignas(64) double left[TILE][TILE], right[TILE][TILE], sums[TILE][TILE] = {{0}};
      for (int64_t along = 0; along < n; along += TILE) {
        load_tile(left, p->a + top * n + along, n);
        load_tile(right, p->b + along * n + side, n);
        for (int i = 0; i < TILE; i++)
          for (int k = 0; k < TILE; k++)
#pragma omp simd
            for (int j = 0; j < TILE; j++) sums[i][j] += left[i][k] * right[k][j];
      }
      for (int i = 0; i < TILE; i++) memcpy(p->out + (top + i) * n + side, sums[i], sizeof sums[i]);
    }
}

static void transpose(problem *p) {
  const int64_t n = p->n;
#pragma omp parallel for collapse(2) schedule(static)
  for (int64_t top = 0; top < n; top += TILE)
    for (int64_t side = 0; side < n; side += TILE) {
      _Alignas(64) double tile[TILE][TILE];
      load_tile(tile, p->a + top * n + side, n);
      for (int j = 0; j < TILE; j++)
#pragma omp simd
        for (int i = 0; i < TILE; i++) p->out[(side + j) * n + top + i] = tile[i][j];
    }
}

static void scan(problem *p) {
  double *restrict out = p->out, sum = 0;
  const double *restrict a = p->a;
#pragma omp parallel for simd reduction(inscan, + : sum)
  for (int64_t i = 0; i < p->n; i++) {
    sum += a[i];
#pragma omp scan inclusive(sum)
    out[i] = sum;
  }
}

static void serial_scan(problem *p) {
  double *restrict out = p->out, sum = 0;
  const double *restrict a = p->a;
  for (int64_t i = 0; i < p->n; i++) out[i] = sum += a[i];
}

static int run(lua_State *L) {
  problem *p = lua_touserdata(L, lua_upvalueindex(1));
  for (lua_Integer times = luaL_optinteger(L, 1, 1); times > 0; times--) p->run(p);
  return 0;
}

static int checksum(lua_State *L) {
  const problem *p = lua_touserdata(L, lua_upvalueindex(1));
  double sum = p->result;
  for (int64_t i = 0; i < p->count; i++) sum += fabs(p->out[i]) * (double)(1 + i % 7);
  lua_pushnumber(L, sum);
  return 1;
}

static const struct loop {
  const char *name;
  void (*run)(problem *p);
  int inputs, doubles_each; /* 0 doubles for each of n stands for a square of them */
} loops[] = {{"mandelbrot", mandelbrot, 0, 0},
             {"kepler", kepler, 2, 1},
             {"black_scholes", black_scholes, 3, 1},
             {"lorenz", lorenz, 3, 1},
             {"triad", triad, 2, 1},
             {"dot", dot, 2, 1},
             {"heat", heat, 1, 0},
             {"n_body", n_body, 1, 4},
             {"histogram", histogram, 1, 1},
             {"matmul", matmul, 2, 0},
             {"transpose", transpose, 1, 0},
             {"scan", scan, 1, 1},
             {"serial_scan", serial_scan, 1, 1}};

static int prepare(lua_State *L) {
  const struct loop *loop = &loops[lua_tointeger(L, lua_upvalueindex(1))];
  int64_t n = luaL_checkinteger(L, 1);
  problem *p = lua_newuserdatauv(L, sizeof *p, 4);
  *p = (problem){.n = n, .count = n * (loop->doubles_each ? loop->doubles_each : n), .run = loop->run};
  double **arrays[] = {&p->out, &p->a, &p->b, &p->c};
  for (int k = 0; k <= loop->inputs; k++) *arrays[k] = new_array(L, p->count, k);
  lua_pushvalue(L, -1);
  lua_pushcclosure(L, run, 1);
  lua_insert(L, -2);
  lua_pushcclosure(L, checksum, 1);
  return 2;
}

int luaopen_peer(lua_State *L) {
  lua_newtable(L);
  for (int k = 0; k < (int)(sizeof loops / sizeof *loops); k++) {
    lua_pushinteger(L, k);
    lua_pushcclosure(L, prepare, 1);
    lua_setfield(L, -2, loops[k].name);
  }
  return 1;
}
