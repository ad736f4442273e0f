/* What the CPU back end and its kernels agree on. It follows abi.h. */
#ifndef XPU_PRELUDE_CPU_ABI_H
#define XPU_PRELUDE_CPU_ABI_H

enum { XPU_LONGEST_SCAN = 16384 };

/* One thread's part in one launch. */
typedef struct xpu_context {
  const char *block;
  const volatile unsigned *signals; /* differs from `signals_before` once the user interrupts */
  unsigned signals_before;
  xpu_int iterations;   /* of the whole launch */
  xpu_slot *copies;     /* of accumulated arrays, or null */
  xpu_int copied_below; /* an array that spans so many bytes has no copy, and is updated as it is */
  int in_place;         /* the arrays themselves serve as this thread's copies */
  int alone;            /* no other thread has a part */
  char *scratch;        /* shared arrays, large local ones and the prefixes of a scan; aligned to 64 bytes */
  xpu_int team;         /* the iteration of the team that is running */
  xpu_fault fault;
  void (*print)(struct xpu_context *cx, xpu_int iteration, xpu_int site, int count, const xpu_slot *values);
  void *launch; /* the back end's own */
} xpu_context;

/* The functions that a kernel has no use for are null. */
typedef struct xpu_cpu_entry {
  /* Runs the iterations from `begin` up to `end`, or until one faults, and writes their partial result. */
  void (*run_stretch)(xpu_context *cx, xpu_int begin, xpu_int end, xpu_slot *partial);
  void (*combine_slots)(xpu_context *cx, xpu_slot *total, const xpu_slot *next);
  void (*finish_slots)(xpu_context *cx, const xpu_slot *total, xpu_slot *results);
  /* In a scan, this follows `run_stretch` on the same stretch, of XPU_LONGEST_SCAN at most, with the total
   * before it. After a fault in an iteration, the stretch may end there. */
  void (*store_stretch)(xpu_context *cx, xpu_int begin, xpu_int end, const xpu_slot *before);
  xpu_int (*private_slots)(const char *block, xpu_int copied_below);
  /* It may write up to 7 slots beyond those. */
  void (*clear_private)(xpu_context *cx);
  /* Merges one of some even shares of each array. No other thread may touch that share meanwhile. */
  void (*merge_private)(xpu_context *cx, const char *block, int share, int shares);
  int in_place_shares;  /* the most of a launch in which the first can work `in_place` */
  xpu_int width;        /* iterations that run together */
  xpu_int streams_from; /* iterations of a launch whose outputs are too large for the cache */
  int tiled_rank;       /* of the range, if its last two axes are best taken in tiles; else 0 */
  xpu_int tiled_by;     /* if not 0, where the block has an xpu_dim whose stride must be long for that */
  xpu_int shared_bytes, scratch_bytes;
} xpu_cpu_entry;

#endif
