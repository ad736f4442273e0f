/* Copies elements in the host's memory: in runs, or in square tiles if the two sides run along different
 * axes.
 */

/* As in convert.c. */
#ifndef __clang__
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#endif

#include "core/order.h"
#include "core/runs.h"

/* ---- Runs ---- */

enum { LONG_RUN = 256 };

XPU_INLINE void pick(char *restrict to, const char *restrict from, int64_t count, int64_t size,
                     int64_t step) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + i * step * size, (size_t)size);
}

/* The steps of a fill, a mirror image and a channel of a picture are constants, and so run in lanes. */
XPU_INLINE void move(char *restrict to, const char *restrict from, xpu_walk_axis run, int64_t size) {
  const int64_t step = run.to == size ? run.from : 1;
  if (step == 0)
    pick(to, from, run.extent, size, 0);
  else if (step == -size)
    pick(to, from, run.extent, size, -1);
  else if (step == 2 * size)
    pick(to, from, run.extent, size, 2);
  else if (step == 3 * size)
    pick(to, from, run.extent, size, 3);
  else if (step == 4 * size)
    pick(to, from, run.extent, size, 4);
  else
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.extent; i++) memcpy(to + i * run.to, from + i * run.from, (size_t)size);
}

#define MOVER(name, ...)                                                                                     \
  __attribute__((noinline, __VA_ARGS__)) static void name(char *restrict to, const char *restrict from,      \
                                                          const xpu_walk_axis *run, int64_t size) {          \
    switch (size) {                                                                                          \
    case 1: move(to, from, *run, 1); break;                                                                  \
    case 2: move(to, from, *run, 2); break;                                                                  \
    case 4: move(to, from, *run, 4); break;                                                                  \
    case 8: move(to, from, *run, 8); break;                                                                  \
    case 16: move(to, from, *run, 16); break;                                                                \
    default: move(to, from, *run, size);                                                                     \
    }                                                                                                        \
  }
MOVER(in_plain_lanes, )
#ifdef __x86_64__
MOVER(in_avx2, target("avx2"))
#endif

void xpu_move(char *to, const char *from, xpu_walk_axis run, int64_t size) {
  if (run.to == size && run.from == size)
    memcpy(to, from, (size_t)(run.extent * size));
  else if (run.to == size && run.from == 0 && run.extent >= LONG_RUN &&
           !memcmp(from, from + 1, (size_t)size - 1))
    memset(to, *from, (size_t)(run.extent * size));
#ifdef __x86_64__
  else if (__builtin_cpu_supports("avx2"))
    in_avx2(to, from, &run, size);
#endif
  else
    in_plain_lanes(to, from, &run, size);
}

static bool copy_run(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  (void)error;
  xpu_move(xpu_address(walk->to->memory, to), xpu_address(walk->from->memory, from),
           (xpu_walk_axis){count, walk->axes->to, walk->axes->from}, (int64_t)walk->to->type->size);
  return true;
}

/* ---- Tiles ---- */

enum {
  ROW = 16,    /* the bytes in a row of a tile, which every processor can shuffle */
  STRIP = 128, /* rows of the source stay in the cache until all of each line has been read */
  /* Where rows collide: those of a strip, and the rows and bytes of the source in a block. */
  FEW_ROWS = 8,
  BLOCK_ROWS = 64,
  BLOCK_BYTES = 128
};

typedef char row __attribute__((vector_size(ROW)));

/* The elements of one half of `a` and of `b` in turn. */
#define BYTE(k, size, half)                                                                                  \
  ((half)*ROW / 2 + (k) / (2 * (size)) * (size) + (k) % (size) + (k) / (size) % 2 * ROW)
#define FOUR(k, ...)                                                                                         \
  BYTE(k, __VA_ARGS__), BYTE(k + 1, __VA_ARGS__), BYTE(k + 2, __VA_ARGS__), BYTE(k + 3, __VA_ARGS__)
#define BYTES(...) FOUR(0, __VA_ARGS__), FOUR(4, __VA_ARGS__), FOUR(8, __VA_ARGS__), FOUR(12, __VA_ARGS__)
#ifdef __clang__
#define ZIP(a, b, ...) __builtin_shufflevector(a, b, BYTES(__VA_ARGS__))
#else
#define ZIP(a, b, ...) __builtin_shuffle(a, b, (row){BYTES(__VA_ARGS__)})
#endif
#define ZIP_BY(size, a, b, half)                                                                             \
  ((size) == 1   ? ZIP(a, b, 1, half)                                                                        \
   : (size) == 2 ? ZIP(a, b, 2, half)                                                                        \
   : (size) == 4 ? ZIP(a, b, 4, half)                                                                        \
                 : ZIP(a, b, 8, half))

/* Each round zips the first half of the rows with the second, which turns an element's number by one bit. */
XPU_INLINE void turn_tile(char *to, int64_t to_step, const char *from, int64_t from_step, int size) {
  const int side = ROW / size;
  row rows[ROW], zipped[ROW];
#pragma GCC unroll 16
  for (int k = 0; k < side; k++) memcpy(&rows[k], from + k * from_step, ROW);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
#pragma GCC unroll 8
    for (int k = 0; k < side - 1; k += 2) {
      zipped[k] = ZIP_BY(size, rows[k / 2], rows[(k + side) / 2], 0);
      zipped[k + 1] = ZIP_BY(size, rows[k / 2], rows[(k + side) / 2], 1);
    }
#pragma GCC unroll 16
    for (int k = 0; k < side; k++) rows[k] = zipped[k];
  }
#pragma GCC unroll 16
  for (int k = 0; k < side; k++) memcpy(to + k * to_step, &rows[k], ROW);
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* The target's elements adjoin `along`, and the source's `down`. The last tiles go back over the others. */
XPU_INLINE void turn_tiles(char *to, const char *from, xpu_walk_axis along, xpu_walk_axis down, int64_t strip,
                           int64_t size) {
  const int64_t side = ROW / size;
  for (int64_t first = 0; first < along.extent; first += strip) {
    const int64_t last = smaller(first + strip, along.extent) - side;
    for (int64_t next = 0; next < down.extent; next += side) {
      const int64_t k = smaller(next, down.extent - side);
      char *target = to + k * down.to;
      const char *source = from + k * size;
#pragma GCC unroll 2
      for (int64_t i = first; i < last; i += side)
        turn_tile(target + i * size, down.to, source + i * along.from, along.from, (int)size);
      turn_tile(target + last * size, down.to, source + last * along.from, along.from, (int)size);
    }
  }
}

/* The same for any elements and extents, in short runs. */
static void turn_untiled(char *to, const char *from, xpu_walk_axis longer, xpu_walk_axis shorter,
                         int64_t size) {
  for (int64_t first = 0; first < longer.extent; first += STRIP)
    for (int64_t k = 0; k < shorter.extent; k++)
      xpu_move(to + first * longer.to + k * shorter.to, from + first * longer.from + k * shorter.from,
               (xpu_walk_axis){smaller(STRIP, longer.extent - first), longer.to, longer.from}, size);
}

static void turn(char *to, const char *from, xpu_walk_axis along, xpu_walk_axis down, int64_t strip) {
  const int64_t size = along.to;
  switch (smaller(along.extent, down.extent) * size < ROW ? 0 : size) {
  case 1: turn_tiles(to, from, along, down, strip < ROW ? ROW : strip, 1); break;
  case 2: turn_tiles(to, from, along, down, strip, 2); break;
  case 4: turn_tiles(to, from, along, down, strip, 4); break;
  case 8: turn_tiles(to, from, along, down, strip, 8); break;
  case 16: turn_tiles(to, from, along, down, strip, 16); break;
  default:
    turn_untiled(to, from, along.extent < down.extent ? down : along,
                 along.extent < down.extent ? along : down, size);
  }
}

/* Each block goes through a buffer, so that every line of the two sides is used up as soon as it is touched.
 */
static void turn_blocks(char *to, const char *from, xpu_walk_axis along, xpu_walk_axis down) {
  char buffer[BLOCK_ROWS * BLOCK_BYTES];
  const int64_t size = along.to, columns = BLOCK_BYTES / size;
  for (int64_t i = 0; i < along.extent; i += BLOCK_ROWS)
    for (int64_t k = 0; k < down.extent; k += columns) {
      const xpu_walk_axis part = {smaller(BLOCK_ROWS, along.extent - i), size, along.from},
                          rows = {smaller(columns, down.extent - k), BLOCK_ROWS * size, size};
      turn(buffer, from + i * along.from + k * size, part, rows, FEW_ROWS);
      for (int64_t n = 0; n < rows.extent; n++)
        xpu_move(to + i * size + (k + n) * down.to, buffer + n * rows.to,
                 (xpu_walk_axis){part.extent, size, size}, size);
    }
}

static bool turn_run(const xpu_walk *walk, size_t to_offset, size_t from_offset, int64_t count,
                     xpu_error *error) {
  (void)error;
  char *to = xpu_address(walk->to->memory, to_offset);
  const char *from = xpu_address(walk->from->memory, from_offset);
  const int64_t size = (int64_t)walk->to->type->size;
  const xpu_walk_axis run = {count, walk->axes->to, walk->axes->from};
  const xpu_walk_axis along = run.to == size ? run : walk->across, down = run.to == size ? walk->across : run;
  if (size <= ROW && along.extent > ROW && xpu_rows_collide(along.from))
    turn_blocks(to, from, along, down);
  else
    turn(to, from, along, down, STRIP);
  return true;
}

bool xpu_copy_on_host(xpu_walk *walk) {
  const int64_t size = (int64_t)walk->to->type->size;
  int down = walk->rank - 1;
  while (down > 0 && walk->axes[down].from != size) down--;
  if (down == 0 || walk->axes->to != size) return xpu_walk_parallel(walk, copy_run, NULL);
  /* Threads that shared short rows of the target would share its lines too. */
  if (walk->axes->extent < STRIP && walk->axes->extent < walk->axes[down].extent) {
    xpu_walk_axis along = walk->axes[0];
    walk->axes[0] = walk->axes[down];
    walk->axes[down] = along;
  }
  xpu_walk_set_aside(walk, down);
  return xpu_walk_parallel(walk, turn_run, NULL);
}
