/* One launch on the CPU, as the threads that share it see it.
 *
 * A reduction's iterations are cut into chunks by their count and the kernel alone. It keeps one partial
 * result for each chunk and combines them in a fixed tree, so its bits do not depend on the threads. A scan
 * passes its total from each chunk to the next instead. After a fault only chunks before it still start, and
 * the lowest fault wins. */
#ifndef XPU_BACKENDS_CPU_RUN_H
#define XPU_BACKENDS_CPU_RUN_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/work.h"

#include <pthread.h>
#include <stdatomic.h>

enum { CPU_TILE_ROWS = 16, CPU_TILE_COLUMNS = 512 };

/* The next chunk of a share, plus one; 0 until the share has begun. */
typedef struct cpu_cursor {
  _Alignas(64) _Atomic int64_t next;
} cpu_cursor;

/* What threads write to while they run. */
typedef struct cpu_outcome {
  xpu_launch *launch;
  pthread_mutex_t lock; /* for the launch's fault and printed records */
  size_t printed_capacity;
  /* Taken before any share runs. It serves the first share, and in turn those that get none of their own. */
  char *scratch;
  pthread_mutex_t scratch_lock;
  _Atomic int64_t next_chunk, chunks_added; /* of a scan; to its total */
} cpu_outcome;

typedef struct cpu_run {
  const xpu_cpu_entry *entry;
  xpu_context context; /* what each share starts from */
  int64_t chunks;
  int64_t vectors, spare;  /* of each chunk; and those left over, which are spread over the chunks */
  _Atomic int64_t horizon; /* the lowest iteration that has faulted */
  xpu_slot *partials;      /* for each chunk; in a scan, the total so far and then two for each share */
  xpu_slot *copies; /* of accumulated arrays, `copy_stride` slots for each share that has one; or NULL */
  int64_t copy_stride;
  int64_t tiled_row;   /* the length of rows that are taken in tiles, or 0 */
  cpu_cursor *cursors; /* if those who finish help the others */
  cpu_outcome *outcome;
  int shares, merges, accumulators;
  int in_place; /* 1 if the first share needs no copy, since it has the arrays to itself; else 0 */
} cpu_run;

/* ---- trial.c ---- */

typedef struct cpu_trial cpu_trial;
/* `alone` comes in as a guess at whether one thread would be faster than many, and goes out as what to do.
 * Returns NULL unless this launch is timed. */
cpu_trial *cpu_begin_trial(const xpu_cpu_entry *entry, int64_t iterations, bool *alone);
/* After a launch that is timed. */
void cpu_end_trial(cpu_trial *trial, int64_t iterations);

/* ---- divide.c ---- */

/* Sets the chunks and the shares. Returns NULL, or what cpu_end_trial needs. */
cpu_trial *cpu_divide(cpu_run *r, const xpu_launch *launch, cpu_work work);
int64_t cpu_chunk_start(const cpu_run *r, int64_t chunk);
/* Sets `in_place`, `copied_below`, `copy_stride` and `merges`. Returns the size of the private copies, or 0
 * if none would pay. */
size_t cpu_size_copies(cpu_run *r, const xpu_program *program);

/* ---- share.c: `run` is a cpu_run ---- */

/* One thread's scratch memory, from malloc, for a kernel that needs some. */
char *cpu_new_scratch(const xpu_cpu_entry *entry);
void cpu_run_share(void *run, int share);
/* Merges one part of all the copies, so it needs no atomic operation. */
void cpu_merge_copies(void *run, int part);
void cpu_finish_reduction(cpu_run *r);
void cpu_record_print(xpu_context *cx, xpu_int iteration, xpu_int site, int count, const xpu_slot *values);

#endif
