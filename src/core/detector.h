/* Finds races between iterations that run one after another, from their reads and writes of host memory.
 *
 * The first run records who touched each scalar. One that is read by one iteration and written by another
 * is a race at once if some writer did not read it first. Otherwise it is *contested*: it may be a legal
 * accumulation, which no single run can tell from a race. So each iteration is then replayed under several
 * *probes*, which plant different values in the contested scalars and are rolled back. An iteration is
 * innocent if it changes each of them by one commuting operation, and does all else alike every time. */
#ifndef XPU_CORE_DETECTOR_H
#define XPU_CORE_DETECTOR_H

#include "base/arena.h"
#include "base/scalar.h"

enum { XPU_PROBES = 5 };

typedef XPU_LIST(struct xpu_touch) xpu_touches;

/* A zeroed one is ready. Freeing its arena ends it. */
typedef struct xpu_detector {
  xpu_arena arena;
  struct xpu_page **pages; /* a hash table */
  size_t page_count, page_capacity;
  uint32_t iteration; /* the running one, from 1 */
  bool contested;     /* some scalar is */
  int probe;          /* the running one from 1, or 0 */
  xpu_touches touches[XPU_PROBES];
  const struct xpu_cell *guilty; /* touching this is a race */
} xpu_detector;

typedef enum xpu_use {
  XPU_USE_READ,
  XPU_USE_WRITE,
  XPU_USE_ATOMIC,
  XPU_USE_PROTECT,    /* marks part of a captured struct value, which no iteration may write */
  XPU_USE_WRITE_LOCAL /* of a struct value, which is the iteration's own unless it is protected */
} xpu_use;

typedef struct xpu_conflict {
  enum { XPU_NO_CONFLICT, XPU_RACE, XPU_PROTECTED, XPU_DETECTOR_FULL } kind;
  const char *address;
  uint32_t other; /* iteration */
  bool other_writes;
} xpu_conflict;

/* Call before using `count` adjacent values. Under a probe this may change them. */
xpu_conflict xpu_detect(xpu_detector *detector, xpu_use use, const xpu_type *type, char *address,
                        size_t count);

/* `probe` is from 1 to XPU_PROBES. */
void xpu_begin_probe(xpu_detector *detector, int probe);
/* Rolls back. Returns whether the iteration touched anything contested. */
bool xpu_end_probe(xpu_detector *detector);
/* Keeps the roll-back from touching memory that is about to be freed. */
void xpu_forget_bytes(xpu_detector *detector, const char *address, size_t size);

/* Judges the iteration by the probes whose bits, from bit 0, are set in `finished`; `alike` says whether the
 * caller saw no difference among them. Returns 0, or a probe that will meet the race when it is run again. */
int xpu_judge_probes(xpu_detector *detector, unsigned finished, bool alike);

#endif
