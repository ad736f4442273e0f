/* The entry point of an OpenCL kernel, and its passes: see opencl_abi.h. Only teams have barriers. */

enum { XPU_ITERATIONS_PER_POLL = 256 };

XPU_INLINE void xpu_enter(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_gpu_bits count,
                          xpu_gpu_bits iteration, xpu_int *index) {
  xpu_axis axes[XPU_RANK];
  for (int k = 0; k < XPU_RANK; k++) axes[k] = ((const XPU_IN_BLOCK xpu_axis *)block)[k];
  XPU_OF_LOOP(xpu_divide_indices)(axes, count, iteration, index);
  cx->iteration = iteration;
}

#if XPU_TEAMS
/* Work-groups take teams in turn. One whose team failed takes no more: the later ones are not needed. */
XPU_INLINE void xpu_run(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_opencl_launch launch,
                        __global xpu_slot *scratch) {
  /* PoCL 7 puts barriers of its own into loops that it knows to be alike for a whole group, and with a group
   * of one it then runs some code twice. It takes the global number to differ. */
  const xpu_gpu_bits group = XPU_THREADS == 1 ? get_global_id(0) : get_group_id(0);
  cx->exchange = scratch + group * XPU_TEAM_SLOTS;
  XPU_READ_INPUTS;
  xpu_int index[XPU_RANK];
  xpu_partial own;
  XPU_ONCE(cx->team->horizon = ULONG_MAX; cx->team->ends = 0);
  for (xpu_gpu_bits team = group; team < launch.iterations; team += launch.items) {
    xpu_enter(cx, block, launch.iterations, team, index);
    if (__syncthreads_or(xpu_beyond_horizon(cx, team)) || !xpu_body(cx, block, team, index, &own XPU_INPUTS))
      break;
  }
}
#else

typedef struct xpu_rows {
  __global xpu_slot *results, *of_items, *of_bundles, *of_iterations;
} xpu_rows;

/* A work-item that faults has only later iterations left, and those are not needed. */
XPU_INLINE void xpu_run_iterations(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_opencl_launch launch,
                                   xpu_rows rows, uint item) {
  XPU_READ_INPUTS;
  xpu_int index[XPU_RANK];
  xpu_partial own;
#if XPU_REDUCES
  xpu_partial total = xpu_identity();
#endif
  xpu_gpu_bits iteration = item * launch.stretch, left = launch.stretch;
  for (uint taken = 1; iteration < launch.iterations; taken++) {
    if (taken % XPU_ITERATIONS_PER_POLL == 0 && xpu_beyond_horizon(cx, iteration)) break;
    xpu_enter(cx, block, launch.iterations, iteration, index);
    if (!xpu_body(cx, block, iteration, index, &own XPU_INPUTS)) break;
#if XPU_REDUCES
    total = xpu_join(cx, block, total, own);
    if (XPU_SCANS) xpu_publish(rows.of_iterations, iteration, total);
#endif
    iteration++;
    if (--left == 0) iteration += (launch.items - 1) * launch.stretch, left = launch.stretch;
  }
#if XPU_REDUCES
  xpu_publish(rows.of_items, item, total);
#endif
}

#if XPU_REDUCES
/* Results that miss an iteration are not handed over. */
XPU_INLINE void xpu_deliver(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_rows rows,
                            xpu_partial total) {
  xpu_slot results[XPU_RESULTS + 1];
  if (xpu_beyond_horizon(cx, ULONG_MAX - 1) || !xpu_finish(cx, block, &total, results)) return;
  for (int k = 0; k < XPU_RESULTS; k++) rows.results[k] = results[k];
}

/* In a scan, this leaves each work-item the total before it in its bundle, and each bundle that before it. */
XPU_INLINE xpu_partial xpu_gather(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_opencl_launch launch,
                                  xpu_rows rows, uint bundle) {
  const bool top = launch.pass == XPU_OPENCL_TOTAL && launch.bundles;
  const uint first = bundle * XPU_OPENCL_BUNDLE,
             end = top ? launch.bundles : min(first + XPU_OPENCL_BUNDLE, (uint)launch.items);
  return xpu_fold(cx, block, xpu_identity(), top ? rows.of_bundles : rows.of_items, first, end, XPU_SCANS);
}
#endif

#if XPU_SCANS
/* Returns the total up to the work-item's last iteration. Those below the lowest fault are still stored,
 * since a store may fault too. */
XPU_INLINE xpu_partial xpu_store_iterations(xpu_context *cx, const XPU_IN_BLOCK char *block,
                                            xpu_opencl_launch launch, xpu_rows rows, uint item) {
  XPU_READ_INPUTS;
  xpu_int index[XPU_RANK];
  xpu_partial before = xpu_fetch(rows.of_items, item);
  if (launch.bundles)
    before = xpu_join(cx, block, xpu_fetch(rows.of_bundles, item / XPU_OPENCL_BUNDLE), before);
  xpu_partial total = before;
  const xpu_gpu_bits first = item * launch.stretch, end = min(first + launch.stretch, launch.iterations);
  for (xpu_gpu_bits iteration = first; iteration < end && !xpu_beyond_horizon(cx, iteration + 1);
       iteration++) {
    const xpu_partial earlier = total;
    total = xpu_join(cx, block, before, xpu_fetch(rows.of_iterations, iteration));
    xpu_enter(cx, block, launch.iterations, iteration, index);
    xpu_store(cx, block, iteration, index, XPU_EXCLUSIVE ? &earlier : &total XPU_INPUTS);
  }
  return total;
}
#endif

XPU_INLINE void xpu_run(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_opencl_launch launch,
                        __global xpu_slot *scratch) {
  const uint item = get_global_id(0);
  xpu_rows rows = {scratch, scratch + XPU_RESULTS};
  rows.of_bundles = rows.of_items + launch.items * XPU_ACCUMULATORS;
  rows.of_iterations = rows.of_bundles + launch.bundles * XPU_ACCUMULATORS;
  if (item >= launch.items) return;
  if (!XPU_REDUCES || launch.pass == XPU_OPENCL_RUN) {
    xpu_run_iterations(cx, block, launch, rows, item);
    return;
  }
#if XPU_SCANS
  if (launch.pass == XPU_OPENCL_STORE) {
    const xpu_partial total = xpu_store_iterations(cx, block, launch, rows, item);
    if (item + 1 == launch.items) xpu_deliver(cx, block, rows, total);
    return;
  }
#endif
#if XPU_REDUCES
  if (item >= (launch.pass == XPU_OPENCL_GATHER ? launch.bundles : 1)) return;
  const xpu_partial total = xpu_gather(cx, block, launch, rows, item);
  if (launch.pass == XPU_OPENCL_GATHER)
    xpu_publish(rows.of_bundles, item, total);
  else if (!XPU_SCANS)
    xpu_deliver(cx, block, rows, total);
#endif
}
#endif

#if XPU_BLOCK_WORDS
typedef struct xpu_arguments {
  xpu_int words[XPU_BLOCK_WORDS];
} xpu_arguments;
#define XPU_BLOCK_PARAMETER const xpu_arguments arguments
#define XPU_BLOCK (const char *)&arguments
#else
#define XPU_BLOCK_PARAMETER const __global char *arguments
#define XPU_BLOCK arguments
#endif
#define XPU_BUFFER_PARAMETER(offset) , __global char *buffer_##offset
#define XPU_KEEP_BUFFER(offset) context.buffer_##offset = buffer_##offset;

__kernel __attribute__((reqd_work_group_size(XPU_THREADS, 1, 1))) void
XPU_SYMBOL(const xpu_opencl_launch launch, __global xpu_opencl_status *status, __global xpu_slot *scratch,
           __global xpu_printed *printed, XPU_BLOCK_PARAMETER XPU_EACH_ARRAY(XPU_BUFFER_PARAMETER)) {
  xpu_context context = {&status->state, &status->report, printed};
  XPU_EACH_ARRAY(XPU_KEEP_BUFFER)
#if XPU_TEAMS
  __local xpu_team team;
  __local xpu_int shared[XPU_SHARED_BYTES / 8 + 1] __attribute__((aligned(64)));
  context.team = &team;
  context.shared = (__local char *)shared;
#endif
  xpu_run(&context, XPU_BLOCK, launch, scratch);
}
