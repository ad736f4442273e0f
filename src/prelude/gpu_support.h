/* What the code of one iteration asks of a GPU: faults, printing, and whether to give up. It is both CUDA
 * C++ and OpenCL C, after gpu_vendor.h or opencl_vendor.h. */

enum { XPU_WARPS = XPU_THREADS / XPU_WARP, XPU_UNROLL = XPU_PER_THREAD, XPU_PASSES_PER_POLL = 1024 };

#define XPU_INLINED __attribute__((always_inline))

typedef struct xpu_context {
  XPU_GLOBAL xpu_gpu_state *state;
  XPU_GLOBAL xpu_gpu_report *report;
  XPU_GLOBAL xpu_printed *printed;
  xpu_slot *copies; /* of accumulated arrays, in the block's shared memory */
  xpu_int copied_below;
  xpu_gpu_bits iteration;
  unsigned passes; /* through loops that may be long */
  bool failed;
#if XPU_TEAMS
  /* In a team's loop, a thread keeps its fault until the team can tell which is the lowest. */
  bool in_team_loop;
  xpu_int inner_iteration;
  xpu_fault fault;
  unsigned team_passes;
#endif
  XPU_MORE_CONTEXT
} xpu_context;

#if XPU_TEAMS
/* Orders the faults of a team's loop. Combining counts as iteration -1 in any thread, so threads break ties.
 */
XPU_INLINE xpu_gpu_bits xpu_team_rank(xpu_int iteration) {
  return ((xpu_gpu_bits)iteration + 1) * XPU_THREADS + threadIdx.x;
}
#endif

#define xpu_private(cx) ((cx)->copies)
#define xpu_copied_below(cx) ((cx)->copied_below)
#define xpu_in_place(cx) false

/* Every thread reads the same word of memory here, so it is asked rarely. */
XPU_INLINE bool xpu_beyond_horizon(const xpu_context *cx, xpu_gpu_bits iteration) {
  return iteration >= *(volatile XPU_GLOBAL xpu_gpu_bits *)&cx->state->horizon;
}

/* Whether a fault of an earlier iteration, or Ctrl-C, has made this one needless. */
XPU_INLINE bool xpu_is_needless(const xpu_context *cx) {
  bool needless = xpu_beyond_horizon(cx, cx->iteration);
#if XPU_TEAMS
  needless |= xpu_team_rank(cx->inner_iteration) > *(volatile XPU_SHARED xpu_gpu_bits *)&xpu_team_horizon;
#endif
  return needless;
}

XPU_INLINE bool xpu_stopped(xpu_context *cx) {
#if XPU_TEAMS
  if (!cx->in_team_loop)
    return ++cx->team_passes % XPU_PASSES_PER_POLL == 0 &&
           __syncthreads_or(xpu_beyond_horizon(cx, cx->iteration));
#endif
  if (__builtin_expect(++cx->passes % XPU_PASSES_PER_POLL != 0, 1)) return false;
  const bool stopped = xpu_is_needless(cx);
  if (stopped) cx->passes--; /* so that the thread's next loop asks at once */
  return stopped;
}

/* Asking xpu_stopped takes a dozen instructions, as many as a tight loop has, so an innermost loop asks
 * between rounds of passes. The compiler unrolls a round of known length. That suits plain arithmetic, but
 * where a loop waits for memory it takes registers from the threads that would fill the wait. */
#define XPU_IN_ROUNDS                                                                                        \
  for (bool xpu_again = false;; xpu_again = true)                                                            \
    if (xpu_again && xpu_is_needless(cx))                                                                    \
      return 0;                                                                                              \
    else
#define XPU_COUNTED_ROUND(later)                                                                             \
  for (int xpu_left = (xpu_uint)(later) < XPU_PASSES_PER_POLL ? (int)(later) + 1 : XPU_PASSES_PER_POLL;      \
       xpu_left > 0; xpu_left--)
#define XPU_ARITHMETIC_LOOP XPU_IN_ROUNDS for (int xpu_pass = 0; xpu_pass < XPU_PASSES_PER_POLL; xpu_pass++)
#define XPU_INNERMOST_LOOP                                                                                   \
  XPU_IN_ROUNDS for (bool xpu_go = true; xpu_go; xpu_go = ++cx->passes % XPU_PASSES_PER_POLL)

static __device__ XPU_NOINLINE void xpu_offer_fault(XPU_GLOBAL xpu_gpu_state *state,
                                                    XPU_GLOBAL xpu_gpu_report *report, xpu_int iteration,
                                                    xpu_int site, xpu_int a, xpu_int b, xpu_int c) {
  /* No launch could finish the iterations below the greatest rank, so those above need no order. */
  const xpu_gpu_bits greatest = ((xpu_gpu_bits)1 << 56) - 2, after = (xpu_gpu_bits)iteration + 1;
  xpu_gpu_bits rank = after < greatest ? after : greatest;
  /* Many threads may fault in `combine`, all with one rank: only the first offers. */
  if (rank == 0 && !atomicExch(&state->combine_unfaulted, 0u)) return;
  if (rank > *(volatile XPU_GLOBAL xpu_gpu_bits *)&state->horizon || rank > atomicMin(&state->horizon, rank))
    return;
#pragma unroll 1
  for (int k = 0; k < XPU_GPU_FAULT_BYTES; k++) {
    xpu_gpu_bits word = k < 8 ? site : k < 16 ? a : k < 24 ? b : c;
    atomicMin(&state->fault[k], rank << 8 | (word >> k % 8 * 8 & 0xff));
  }
  report->state_changed = 1;
}

XPU_INLINE void xpu_report(xpu_context *cx, xpu_int iteration, xpu_int site, xpu_slot a, xpu_slot b,
                           xpu_slot c) {
#if XPU_TEAMS
  if (cx->in_team_loop) {
    if (xpu_team_rank(iteration) < atomicMin(&xpu_team_horizon, xpu_team_rank(iteration))) {
      const xpu_fault fault = {iteration, site, {a, b, c}};
      cx->fault = fault;
    }
    return;
  }
  iteration = (xpu_int)cx->iteration;
#endif
  xpu_offer_fault(cx->state, cx->report, iteration, site, a.i, b.i, c.i);
}

XPU_INLINE void xpu_print(xpu_context *cx, xpu_int iteration, xpu_int site, int count,
                          const xpu_slot *values) {
  xpu_gpu_bits at = atomicAdd(&cx->state->last_printed, (xpu_gpu_bits)1) + 1;
  if (at == 0) cx->report->state_changed = 1;
  if (at >= XPU_GPU_PRINT_CAPACITY) return;
  XPU_GLOBAL xpu_printed *record = &cx->printed[at];
  record->iteration = XPU_TEAMS ? (xpu_int)cx->iteration : iteration;
  record->site = site;
  for (int k = 0; k < count; k++) record->values[k] = values[k];
}
