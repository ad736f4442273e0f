/* Decides how a launch is cut up, and whether more threads and private copies would pay. */
#include "backends/cpu/run.h"
#include "base/crew.h"
#include "base/threads.h"

#include <math.h>
#include <stdlib.h>

enum {
  CHUNK_WORK = 8192,                  /* outweighs the cost of starting a chunk */
  LONG_CHUNK_WORK = 1 << 17,          /* and that of taking it from another thread */
  SCAN_CHUNK_WORK = 1 << 17,          /* or that of handing on a total */
  CERTAIN_WORK = 4 * CPU_THREAD_WORK, /* pays for a thread however far apart the cores are */
  SLOT_WORK = 6,                  /* of clearing a slot of a copy, moving it to another core and merging it */
  LONG_SLOT_WORK = 8 * SLOT_WORK, /* in loops, outweighs that even if updates are a small part of them */
  ATOMIC_WORK = 50,               /* of one atomic update */
  COLLISION_WORK = 256,           /* of an iteration, beside which a cache line from another core is little */
  MOST_TRIED_WORK = 1 << 25,      /* a trial on one thread must not be felt */
  FOLLOWERS = 8,                  /* short launches after a long one */
  MOST_CHUNKS = 1024,
  FEWEST_UNEVEN_CHUNKS = 16,
  BANDED_CHUNK = 1 << 14,       /* iterations */
  MOST_PRIVATE_SLOTS = 1 << 26, /* of all shares */
  FEW_PRIVATE_SLOTS = 1 << 15,
  GUESSED_PRIVATE_SLOTS = 1 << 18, /* for which a guess at the length of loops will do */
  MERGED_ALONE = 1 << 10           /* slots */
};

static const int64_t REACHED_BYTES = INT64_C(1) << 32; /* by the offsets of lanes in a copy */

static int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static int64_t least_of(int64_t a, int64_t b) { return a < b ? a : b; }

/* Shares of one range nearly coincide whatever the kernel, so data stay in the cache of one core. */
int64_t cpu_chunk_start(const cpu_run *r, int64_t chunk) {
  if (chunk == r->chunks) return r->context.iterations;
  int64_t spare = r->spare ? (int64_t)(__extension__(__int128) chunk * r->spare / r->chunks) : 0;
  return (chunk * r->vectors + spare) * r->entry->width;
}

/* But for a scan, this is a power of two, which most numbers of threads divide, unless vectors are too few.
 */
static int64_t count_chunks(const cpu_run *r, const xpu_program *program, int64_t vectors, int64_t work,
                            bool uneven) {
  if (r->entry->store_stretch) {
    /* Short chunks mix reading and writing, which memory prefers. */
    int64_t most = r->context.iterations >= r->entry->streams_from ? XPU_LONGEST_SCAN / 4 : XPU_LONGEST_SCAN;
    int64_t size = least_of(SCAN_CHUNK_WORK / (work / r->context.iterations), most) / r->entry->width;
    return divide_up(vectors, size ? size : 1);
  }
  int64_t worth = least_of(work / CHUNK_WORK, MOST_CHUNKS);
  if (worth < 2 && r->context.iterations / CPU_RESIDENT_ITERATIONS >= 2) worth = 2;
  /* Threads that take short chunks from each other spend their time on that. */
  if (worth > FEWEST_UNEVEN_CHUNKS) worth = least_of(worth, FEWEST_UNEVEN_CHUNKS + work / LONG_CHUNK_WORK);
  if (r->tiled_row) worth = least_of(worth, r->context.iterations / r->tiled_row / CPU_TILE_ROWS);
  if (program->batch) {
    /* Long chunks keep the lanes busy, but the threads come first. */
    int64_t batches = r->context.iterations / program->batch,
            fewest = r->accumulators ? 2 * FEWEST_UNEVEN_CHUNKS : 8 * xpu_max_threads();
    worth = least_of(worth, batches > fewest ? batches : fewest);
  }
  if (uneven && worth < FEWEST_UNEVEN_CHUNKS) worth = FEWEST_UNEVEN_CHUNKS;
  if (program->has_bands && !r->accumulators)
    worth = least_of(worth, r->context.iterations / BANDED_CHUNK + 2 * (int64_t)xpu_max_threads());
  return least_of(INT64_C(1) << (63 - __builtin_clzll((uint64_t)worth | 1)), vectors);
}

/* The length of a row if the launch gains by tiles, or else 0. */
static int64_t tiled_row(const xpu_cpu_entry *entry, const char *block) {
  if (!entry->tiled_rank ||
      (entry->tiled_by && llabs(((const xpu_dim *)(block + entry->tiled_by))->stride) < XPU_CACHE_LINE))
    return 0;
  int64_t row = ((const xpu_axis *)block)[entry->tiled_rank - 1].count;
  return row > CPU_TILE_COLUMNS ? row : 0;
}

static int64_t private_slots(const cpu_run *r, int64_t below) {
  return r->entry->private_slots ? r->entry->private_slots(r->context.block, below) : 0;
}

/* A copy pays only if a share has enough work to make up for clearing and merging it. */
static bool copies_pay(const cpu_run *r, const xpu_program *program, int64_t slots, int shares) {
  const int64_t iterations = r->context.iterations / shares;
  bool may_be_long = program->uneven || program->cost > slots;
  if (slots > MOST_PRIVATE_SLOTS / shares) return false;
  if (slots / 2 / program->accumulations <= iterations || (may_be_long && slots <= FEW_PRIVATE_SLOTS))
    return true;
  double cost = xpu_bounded_cost(program, r->context.block);
  if (!cost && slots <= GUESSED_PRIVATE_SLOTS) cost = (double)program->cost;
  return cost * (double)iterations > (double)slots * LONG_SLOT_WORK;
}

/* Leaves out the largest arrays until copies of the others pay. Returns the bound on their bytes. */
static int64_t bound_for_copies(const cpu_run *r, const xpu_program *program, int shares) {
  int64_t below = REACHED_BYTES;
  for (int64_t slots; (slots = private_slots(r, below)) && !copies_pay(r, program, slots, shares);)
    below = least_of(below, slots * (int64_t)sizeof(xpu_slot)) / 2;
  return below;
}

/* Whether sharing the accumulated arrays would cost more than the other threads save. */
static bool sharing_costs_more(const cpu_run *r, const xpu_program *program, int64_t work, int shares) {
  int64_t slots = private_slots(r, bound_for_copies(r, program, shares));
  double cost = (double)slots * SLOT_WORK;
  if (program->locks || slots < private_slots(r, INT64_MAX))
    cost += (double)r->context.iterations / shares * ATOMIC_WORK;
  return cost > (double)work - (double)work / shares;
}

/* The last launch that was long enough to be shared for certain. Short launches over about as many iterations
 * probably use the same arrays, as the steps of a solver do, so they go to the cores that have those. */
static _Thread_local struct {
  int64_t iterations;
  int shares, followers;
} leader;

/* Returns 0 for a launch that follows none. */
static int follow_leader(int64_t iterations) {
  if (!leader.followers || llabs(iterations - leader.iterations) > iterations / 4) return 0;
  leader.followers--;
  return (int)least_of(leader.shares, iterations / CPU_RESIDENT_ITERATIONS);
}

static int count_shares(const cpu_run *r, const xpu_program *program, int64_t work, bool uneven,
                        cpu_trial **trial) {
  int64_t iterations = r->context.iterations, worth = uneven ? INT64_MAX : work / CPU_THREAD_WORK;
  int shares = (int)least_of(least_of(worth > 2 ? worth : 2, divide_up(iterations, r->entry->width)),
                             xpu_max_threads());
  if (shares == 1) return 1;
  bool collides = program->collides && work / iterations < COLLISION_WORK && work <= MOST_TRIED_WORK;
  if (uneven || (work >= CERTAIN_WORK && !collides)) {
    if (!uneven && sharing_costs_more(r, program, work, shares)) return 1;
    leader.iterations = iterations, leader.shares = shares, leader.followers = FOLLOWERS;
    return shares;
  }
  int followed = program->collides ? 0 : follow_leader(iterations);
  if (followed > 1) return followed;
  if (!worth) return 1;
  bool alone = worth < 2 || sharing_costs_more(r, program, work, shares);
  *trial = cpu_begin_trial(r->entry, iterations, &alone);
  return alone ? 1 : shares;
}

cpu_trial *cpu_divide(cpu_run *r, const xpu_launch *launch, cpu_work work) {
  r->chunks = r->shares = 1;
  r->tiled_row = tiled_row(r->entry, launch->block);
  if (work.is_one_chunk) return NULL;

  cpu_trial *trial = NULL;
  int64_t vectors = divide_up(r->context.iterations, r->entry->width),
          chunks = count_chunks(r, launch->program, vectors, work.amount, work.uneven);
  r->shares = count_shares(r, launch->program, work.amount, work.uneven, &trial);
  if (r->accumulators)
    r->shares = (int)least_of(r->shares, chunks);
  else if (!work.may_be_long || chunks < r->shares)
    chunks = r->shares;
  r->chunks = chunks;
  r->vectors = vectors / chunks;
  r->spare = vectors % chunks;
  return trial;
}

size_t cpu_size_copies(cpu_run *r, const xpu_program *program) {
  if (!r->entry->private_slots) return 0;
  r->in_place = r->shares <= r->entry->in_place_shares;
  int copies = r->shares - r->in_place;
  r->context.copied_below = copies ? bound_for_copies(r, program, r->shares) : REACHED_BYTES;
  int64_t slots = private_slots(r, r->context.copied_below);
  if (!slots) return 0;
  r->copy_stride = divide_up(slots + 7, 16) * 16;
  r->merges = r->copy_stride * copies <= MERGED_ALONE ? 1 : r->shares;
  return (size_t)(r->copy_stride * copies) * sizeof(xpu_slot);
}
