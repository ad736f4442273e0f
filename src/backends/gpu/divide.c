/* Divides a launch's range among blocks. The grid depends only on the range, the program and the device, so a
 * reduction adds in the same order every time. */
#include "backends/gpu/gpu.h"
#include "base/type.h"

_Static_assert(XPU_GPU_AXES == XPU_MAX_RANK, "every axis but the first has a divisor");

/* For each multiprocessor: enough that the last to finish hardly matter. */
enum { BLOCKS_TO_BALANCE = 4, THREADS_OF_TEAMS = 8192 };

static xpu_gpu_divisor divisor_of(uint64_t count) {
  unsigned shift = count > 1 ? 64 - (unsigned)__builtin_clzll(count - 1) : 0;
  uint64_t multiplier = (uint64_t)((((unsigned __int128)1 << (63 + shift)) + count - 1) / count);
  return (xpu_gpu_divisor){multiplier, (unsigned)(((multiplier - 1) >> 32) + 1), shift};
}

/* The iterations that a block takes at a time. */
static uint64_t tile_of(const xpu_program *program, unsigned threads) {
  return program->teams ? 1 : (uint64_t)threads * (uint64_t)program->per_thread;
}

/* Few iterations reach all multiprocessors only in small blocks, though each block adds to a reduction's
 * work. Many teams fill them with fewer threads each, of which fewer idle in a short loop. */
static unsigned threads_for(const gpu_device *device, const xpu_launch *launch) {
  const xpu_program *program = launch->program;
  const int64_t each = launch->iterations / device->multiprocessors;
  int threads = program->threads;
  if (program->elastic && program->teams)
    while (threads > 2 * program->warp_size && each >= THREADS_OF_TEAMS / (threads / 2)) threads /= 2;
  else if (program->elastic)
    while (threads > program->warp_size && each / threads < (program->accumulators ? 1 : BLOCKS_TO_BALANCE))
      threads /= 2;
  return (unsigned)threads;
}

/* A scan's tree has 32 or more children to a node, and under 16
 * levels. */
size_t gpu_partial_bytes(const xpu_launch *launch, gpu_grid grid) {
  const xpu_program *program = launch->program;
  if (!program->scans) return sizeof(xpu_slot) * (size_t)program->accumulators * grid.blocks;
  uint64_t tiles = xpu_divide_up((uint64_t)launch->iterations, tile_of(program, grid.threads));
  return sizeof(xpu_slot) * (1 + (tiles + tiles / 31 + 16) * 2 * (size_t)program->accumulators);
}

/* Makes tiles patches of rows, if few threads would idle at the ends of those. Returns how many tiles there
 * are. */
static uint64_t lay_tiles(const xpu_launch *launch, unsigned threads, xpu_gpu_launch *header) {
  const xpu_program *program = launch->program;
  const uint64_t tiles = xpu_divide_up(header->iterations, tile_of(program, threads));
  if (program->rank == 1 || program->teams || program->scans || program->ordered) return tiles;
  const uint64_t warp = (uint64_t)program->warp_size, warps = threads / warp;
  const uint64_t length = (uint64_t)((const xpu_axis *)launch->block)[program->rank - 1].count;
  const uint64_t strips = xpu_divide_up(length, warp * (uint64_t)program->per_thread);
  const uint64_t rows = header->iterations / length, patches = xpu_divide_up(rows, warps) * strips;
  /* The kernel finds a patch in 32 bits. */
  if (patches > tiles + tiles / 16 || (length | rows | patches) >> 30) return tiles;
  header->strips_per_row = strips;
  header->by_strips = divisor_of(strips);
  return patches;
}

gpu_grid gpu_divide(const gpu_device *device, const xpu_launch *launch, xpu_gpu_launch *header) {
  const unsigned threads = threads_for(device, launch);
  if (launch->iterations == 0) return (gpu_grid){1, threads};
  const xpu_axis *axes = (const xpu_axis *)launch->block;
  for (int axis = 1; axis < launch->program->rank; axis++)
    header->divisors[axis - 1] = divisor_of((uint64_t)axes[axis].count);
  uint64_t tiles = lay_tiles(launch, threads, header);
  uint64_t most = (uint64_t)device->multiprocessors * (uint64_t)launch->program->blocks_per_unit;
  uint64_t tiles_each = xpu_divide_up(tiles, most);
  header->share = tiles_each * tile_of(launch->program, threads);
  return (gpu_grid){(unsigned)xpu_divide_up(tiles, tiles_each), threads};
}
