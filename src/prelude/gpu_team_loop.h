/* One of a team's loops, spread over the threads of its block. Written once for each such loop. */

XPU_INLINE xpu_bool xpu_team_loop(xpu_context *cx, const char *block, const xpu_axis *axes,
                                  const xpu_slot *captured, xpu_slot *out) {
  xpu_gpu_bits count = 1;
#pragma unroll
  for (int k = 0; k < XPU_RANK; k++) count *= axes[k].count;
  xpu_int index[XPU_RANK];
  xpu_partial own;
  XPU_READ_INPUTS;
  auto evaluate = [&](xpu_gpu_bits iteration) XPU_INLINED {
    XPU_OF_LOOP(xpu_divide_indices)(axes, count, iteration, index);
    cx->inner_iteration = iteration;
    /* Short loops end soon enough without asking. */
    bool ended =
        !(count >> 16 && xpu_stopped(cx)) && xpu_body(cx, block, (xpu_int)iteration, index, &own XPU_INPUTS);
    if (!ended) cx->failed = true;
    return ended;
  };
#if XPU_REDUCES
  typedef XPU_OF_LOOP(xpu_monoid) M;
  const M monoid = {cx, block};
  xpu_partial total = M::identity();
#endif
  xpu_begin_team_loop(cx);

#if XPU_SCANS || (XPU_REDUCES && XPU_ORDERED)
#pragma unroll 1
  for (xpu_gpu_bits first = 0; first < count; first += XPU_OWN_THREADS) {
    if (first > 0 && __syncthreads_or(cx->failed)) break;
    const xpu_gpu_bits iteration = first + threadIdx.x;
    const bool ended = iteration < count && evaluate(iteration);
    own = xpu_scan_warp(monoid, ended ? own : M::identity());
    const xpu_partial earlier = xpu_scan_warps(monoid, own, total);
#if XPU_SCANS
    own = monoid.join(earlier, own);
    if (XPU_EXCLUSIVE) own = xpu_exclude_own<M>(own, earlier);
    if (ended && !xpu_store(cx, block, (xpu_int)iteration, index, &own XPU_INPUTS)) cx->failed = true;
#endif
  }
#else
  /* Written so that a constant count leaves no test in whole rounds, whose loads can then overlap. */
  for (xpu_gpu_bits first = 0; first < count; first += XPU_OWN_THREADS) {
    if (count - first < XPU_OWN_THREADS && threadIdx.x >= count - first) break;
    if (!evaluate(first + threadIdx.x)) break;
#if XPU_REDUCES
    total = monoid.join(total, own);
#endif
  }
#if XPU_REDUCES
  total = xpu_reduce_block(monoid, total, true);
#endif
#endif

#if XPU_REDUCES
  M::pack(total, out);
#endif
  return xpu_end_team_loop(cx);
}
