/* One of a team's loops, spread over its work-group. There are no shuffles, so each thread publishes its
 * partial result and combines those of all. Written once for each such loop. */

XPU_INLINE xpu_bool xpu_team_loop(xpu_context *cx, const XPU_IN_BLOCK char *block, const xpu_axis *axes,
                                  const xpu_slot *captured, xpu_slot *out) {
  const uint thread = get_local_id(0);
  xpu_gpu_bits count = 1;
  for (int k = 0; k < XPU_RANK; k++) count *= axes[k].count;
  xpu_int index[XPU_RANK];
  xpu_partial own;
  XPU_READ_INPUTS;
#if XPU_REDUCES
  xpu_partial total = xpu_identity();
#endif
  xpu_begin_team_loop(cx);

/* Short loops end soon enough without asking. */
#define XPU_EVALUATE(iteration)                                                                              \
  (XPU_OF_LOOP(xpu_divide_indices)(axes, count, iteration, index), cx->inner_iteration = iteration,          \
   !(count >> 16 && xpu_stopped(cx)) && xpu_body(cx, block, (xpu_int)(iteration), index, &own XPU_INPUTS))

#if XPU_SCANS
  for (xpu_gpu_bits first = 0; first < count; first += XPU_THREADS) {
    const xpu_gpu_bits iteration = first + thread;
    const bool ended = iteration < count && XPU_EVALUATE(iteration);
    if (iteration < count && !ended) cx->failed = true;
    xpu_publish(cx->exchange, thread, ended ? own : xpu_identity());
    __syncthreads();
    const xpu_partial earlier = xpu_fold(cx, block, total, cx->exchange, 0, thread, false);
    total = xpu_fold(cx, block, earlier, cx->exchange, thread, XPU_THREADS, false);
    if (ended) own = XPU_EXCLUSIVE ? earlier : xpu_join(cx, block, earlier, own);
    if (ended && !xpu_store(cx, block, (xpu_int)iteration, index, &own XPU_INPUTS)) cx->failed = true;
    if (__syncthreads_or(cx->failed)) break;
  }
#else
  /* Where the order matters, each thread takes one stretch. */
  const xpu_gpu_bits stretch = (count + XPU_THREADS - 1) / XPU_THREADS;
  const xpu_gpu_bits end = XPU_ORDERED ? min(count, (thread + 1) * stretch) : count;
  for (xpu_gpu_bits iteration = XPU_ORDERED ? thread * stretch : thread; iteration < end;
       iteration += XPU_ORDERED ? 1 : XPU_THREADS) {
    if (!XPU_EVALUATE(iteration)) {
      cx->failed = true;
      break;
    }
#if XPU_REDUCES
    total = xpu_join(cx, block, total, own);
#endif
  }
#if XPU_REDUCES
  xpu_publish(cx->exchange, thread, total);
  __syncthreads();
  total = xpu_fold(cx, block, xpu_identity(), cx->exchange, 0, XPU_THREADS, false);
#endif
#endif
#undef XPU_EVALUATE

#if XPU_REDUCES
  xpu_pack(&total, out);
#endif
  /* PoCL 3.1 loses what only some work-items do on their way out, so the report stands between barriers. */
  cx->in_team_loop = false;
  __syncthreads();
  xpu_report_lowest(cx);
  return !__syncthreads_or(cx->failed);
}
