/* The entry point of a GPU kernel. */

struct xpu_arguments {
#if XPU_BLOCK_WORDS
  xpu_int words[XPU_BLOCK_WORDS];
#else
  const xpu_int *words;
#endif
};

extern "C" __global__ void XPU_LAUNCH_BOUNDS XPU_SYMBOL(const XPU_GRID_CONSTANT xpu_gpu_launch launch,
                                                        const XPU_GRID_CONSTANT xpu_arguments arguments) {
  const char *block = (const char *)arguments.words;
  xpu_context context = {launch.state, launch.report, launch.printed}, *cx = &context;

#if XPU_PRIVATES && !XPU_TEAMS
  /* A copy pays only if the block has more iterations than the copy has slots to clear and merge. */
  enum { most_slots = 4096 };
  __shared__ xpu_slot copies[most_slots];
  const xpu_int fitting = sizeof copies + 1;
  const xpu_gpu_bits slots = xpu_private_slots(block, fitting);
  if (slots && slots <= most_slots && slots <= launch.share) {
    cx->copies = copies, cx->copied_below = fitting;
    xpu_clear_private(cx, block, threadIdx.x, XPU_THREADS);
    __syncthreads();
  }
#endif

  XPU_READ_INPUTS;
  xpu_int index[XPU_RANK];
  xpu_partial own;
  auto enter = [&](const xpu_place &place) XPU_INLINED {
    xpu_indices(block, place, index);
    return (xpu_int)(cx->iteration = place.iteration);
  };
  auto evaluate = [&](const xpu_place &place, xpu_partial *out)
                      XPU_INLINED { return xpu_body(cx, block, enter(place), index, out XPU_INPUTS); };
#if XPU_REDUCES
  const XPU_OF_LOOP(xpu_monoid) monoid = {cx, block};
#endif

#if XPU_TEAMS
  xpu_run_teams(cx, launch, [&](xpu_gpu_bits team) XPU_INLINED {
    return evaluate(xpu_locate(launch, block, team), &own);
  });
#elif XPU_SCANS
  xpu_run_scan(monoid, launch, evaluate, [&](const xpu_place &place, const xpu_partial *total) XPU_INLINED {
    xpu_store(cx, block, enter(place), index, total XPU_INPUTS);
  });
#elif XPU_REDUCES
  xpu_partial total = monoid.identity();
  auto add = [&](const xpu_place &place) XPU_INLINED {
    if (evaluate(place, &own)) total = monoid.join(total, own);
  };
  if constexpr (XPU_ORDERED)
    xpu_run_in_order(monoid, launch, total, add);
  else
    xpu_run_tiles(cx, block, launch, add);
#else
  xpu_run_tiles(cx, block, launch, [&](const xpu_place &place) XPU_INLINED { evaluate(place, &own); });
#endif

#if XPU_PRIVATES && !XPU_TEAMS
  if (cx->copies) {
    __syncthreads();
    xpu_merge_private(cx, block, threadIdx.x, XPU_THREADS);
  }
#endif
#if XPU_REDUCES && !XPU_SCANS
  xpu_reduce_grid(monoid, launch, total);
#endif
}
