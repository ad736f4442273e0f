/* OpenCL C 1.2 in the words of the GPU preludes that it shares. XPU_EACH_ARRAY gives the offset of each
 * array's descriptor in the block. */

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

/* As in scalar.h, but with no assembly. */
#undef XPU_NEGATIVE_ZERO
#define XPU_NEGATIVE_ZERO                                                                                    \
  ({                                                                                                         \
    volatile xpu_int xpu_sign = XPU_LEAST;                                                                   \
    xpu_from_bits(xpu_sign);                                                                                 \
  })

#define __device__
#define XPU_NOINLINE __attribute__((noinline))
#define XPU_LOAD_CONSTANT XPU_AT
#define atomicAdd atom_add
#define atomicMin atom_min
#define atomicExch atomic_xchg
#define threadIdx ((uint2)get_local_id(0))
/* One work-item needs no barrier, and PoCL 3.1 aborts on some that stand in loops and branches. */
#if XPU_THREADS == 1
#define __syncthreads() (void)0
#else
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif
#define __syncthreads_or(condition) xpu_team_ends(cx->team, condition)

/* What the threads of a work-group share, beside the team's own arrays. */
typedef struct xpu_team {
  xpu_gpu_bits horizon;
  int ends;
} xpu_team;
#define xpu_team_horizon cx->team->horizon

/* Whether any thread wants to end. The work-group then does, so the flag is never lowered. */
XPU_INLINE bool xpu_team_ends(volatile __local xpu_team *team, bool wanted) {
  if (wanted) atomic_xchg(&team->ends, 1);
  __syncthreads();
  const bool ends = team->ends;
  __syncthreads();
  return ends;
}

#define XPU_BUFFER_FIELD(offset) __global char *buffer_##offset;
#define XPU_MORE_CONTEXT                                                                                     \
  __local xpu_team *team;                                                                                    \
  __local char *shared;                                                                                      \
  __global xpu_slot *exchange;                                                                               \
  XPU_EACH_ARRAY(XPU_BUFFER_FIELD)
#define xpu_shared(cx) (cx)->shared
