/* What the compiler and the back ends tell each other, through the core, without knowing each other. */
#ifndef XPU_BASE_TARGET_H
#define XPU_BASE_TARGET_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum xpu_dialect { XPU_DIALECT_C, XPU_DIALECT_CUDA, XPU_DIALECT_OPENCL } xpu_dialect;
typedef enum xpu_math_mode { XPU_MATH_EXACT, XPU_MATH_FUSED, XPU_MATH_FAST } xpu_math_mode;
typedef enum xpu_simd { XPU_SIMD_NONE, XPU_SIMD_PORTABLE, XPU_SIMD_AVX2, XPU_SIMD_AVX512 } xpu_simd;

/* What code is generated for. */
typedef struct xpu_target {
  xpu_dialect dialect;
  xpu_simd simd;
  bool vector_math;      /* libmvec can be called */
  size_t argument_limit; /* the largest argument block that may be passed by value */
  int warp_size;         /* GPU threads that run in step */
  size_t shared_limit;   /* bytes of shared memory that a GPU block may have */
  char architecture[32]; /* "sm_90" */
} xpu_target;

/* A program's cost takes a loop of unknown length to have this many passes. */
enum { XPU_GUESSED_PASSES = 32 };

/* No loop has many more passes than `least` or the largest of these integers of the argument block. */
typedef struct xpu_lengths {
  int depth; /* to which such loops nest, or 0 if nothing is known */
  int count;
  int64_t least, offsets[8];
} xpu_lengths;

/* Generated code, and what a back end must know to build and run it. */
typedef struct xpu_program {
  const char *source;
  const char *symbol; /* a C identifier made from the launch's name */
  xpu_math_mode math;
  const char *const *link; /* libraries that C functions name, ending in NULL */
  int rank;                /* of the range */
  int accumulators;        /* slots in a partial result; 0 unless it reduces */
  int results;             /* slots that the launch returns to the host */
  bool ordered;            /* partial results must be combined in index order */
  int exchanged_axis; /* how far before the last it is, if the code takes the two in each other's place */
  int columns;        /* if more than 1, one of its iterations stands for so many of the launch's */
  int stripped_axis;  /* how far before the last lies one that it takes in strips, or 0; see ir_take_strips */
  int joined_axes;    /* before the last, which it takes as one with that if their rows adjoin */
  bool by_value;      /* the argument block has a fixed size within the target's limit */
  bool can_fault, prints;
  bool uneven;   /* iterations may differ widely in cost, or never end */
  bool collides; /* iterations may write to the same places */
  bool locks;    /* some accumulating has no private copies, and is atomic unless one thread runs it all */
  int accumulations; /* a low guess at those of one iteration that may go to private copies */
  xpu_lengths lengths;
  int64_t cost;     /* a guess at the operations in one iteration */
  int length;       /* in instructions */
  int lanes, parts; /* of a vector, and the vectors of a step */
  int packing;      /* if not 0, so many iterations share that cost */
  int batch;        /* if not 0, stretches of fewer iterations leave more lanes idle */
  bool has_bands;   /* long stretches read memory faster than short ones */
  /* For GPUs. */
  bool scans, teams;
  int threads, per_thread; /* in a block, and the iterations that each takes at a time */
  bool elastic;            /* a block may have fewer, in whole warps */
  int warp_size;           /* the target's */
  int blocks_per_unit;     /* the most that a launch has for each multiprocessor */
  size_t shared_bytes;     /* of a team's own arrays */
  /* For OpenCL. */
  const int64_t *descriptors; /* where each array's is in the block; to be read until the kernel is loaded */
  int descriptor_count;
  int team_slots; /* through which the threads of one team exchange values */
} xpu_program;

/* The cost of an iteration in the launch with this argument block, or 0 if nothing bounds its loops. */
static inline double xpu_bounded_cost(const xpu_program *program, const char *block) {
  const xpu_lengths *lengths = &program->lengths;
  double passes = (double)lengths->least + 1, cost = (double)program->cost, guess = cost;
  for (int k = 0; k < lengths->count; k++)
    passes = fmax(passes, fabs((double)*(const int64_t *)(block + lengths->offsets[k])));
  for (int k = 0; k < lengths->depth; k++) cost *= passes / XPU_GUESSED_PASSES;
  /* What lies outside the loops does not shrink with them. */
  return lengths->depth ? fmax(cost, guess / 4) : 0;
}

#endif
