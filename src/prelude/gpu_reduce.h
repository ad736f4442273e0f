/* A launch that reduces, in one pass: each block publishes its total, and the last to do so combines them
 * all. Nothing but the number of blocks decides the order in which partial results meet. */

/* Each warp takes one stretch of its block's share, so the order of the warps is that of the iterations.
 * `iterate` adds to `total`, which ends as the stretch's in the first lane and the identity in the others. */
template <class M, class Iterate>
XPU_INLINE void xpu_run_in_order(const M &monoid, const xpu_gpu_launch &launch, xpu_partial &total,
                                 Iterate iterate) {
  const xpu_gpu_bits stretch = launch.share / XPU_WARPS;
  xpu_gpu_bits first = blockIdx.x * launch.share + threadIdx.x / XPU_WARP * stretch;
  const xpu_gpu_bits end = first + stretch < launch.iterations ? first + stretch : launch.iterations;
  xpu_partial earlier = M::identity();
#pragma unroll 1
  for (unsigned taken = 0; first < end; first += XPU_STRIP, taken++) {
    if (xpu_polls(launch, XPU_TILE, taken) && XPU_SHUFFLE((int)xpu_beyond_horizon(monoid.cx, first), 0))
      break;
    xpu_gpu_bits own = first + threadIdx.x % XPU_WARP * XPU_PER_THREAD;
#pragma unroll 1
    for (int k = 0; k < XPU_PER_THREAD && own + k < end; k++)
      iterate(xpu_locate(launch, monoid.block, own + k));
    total = xpu_reduce_warp(monoid, total);
    if (threadIdx.x % XPU_WARP == 0) earlier = monoid.join(earlier, total);
    total = M::identity();
  }
  total = earlier;
}

/* The slots are volatile because another block wrote them. */
template <class M>
XPU_INLINE xpu_partial xpu_total_of_block(const volatile xpu_slot *partials, unsigned block) {
  xpu_slot slots[M::slots];
#pragma unroll
  for (int k = 0; k < M::slots; k++) slots[k].i = partials[k * gridDim.x + block].i;
  return M::unpack(slots);
}

/* Publishes the block's total, and tells all its threads whether every other block has done so already. */
template <class M> XPU_INLINE bool xpu_deliver(const xpu_gpu_launch &launch, const xpu_partial &total) {
  bool is_last = false;
  if (threadIdx.x == 0) {
    xpu_slot slots[M::slots];
    M::pack(total, slots);
#pragma unroll
    for (int k = 0; k < M::slots; k++) launch.partials[k * gridDim.x + blockIdx.x] = slots[k];
    __threadfence();
    is_last = atomicAdd(&launch.state->last_block, 1u) + 2 == gridDim.x;
  }
  if (is_last) {
    launch.state->last_block = ~0u;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

/* Each thread combines a run of the blocks' totals. */
template <class M> XPU_INLINE xpu_partial xpu_gather(const M &monoid, const xpu_slot *partials) {
  const unsigned run = (gridDim.x + XPU_OWN_THREADS - 1) / XPU_OWN_THREADS, first = threadIdx.x * run;
  const unsigned end = first + run < gridDim.x ? first + run : gridDim.x;
  xpu_partial total = M::identity();
#pragma unroll XPU_UNROLL
  for (unsigned from = first; from < end; from++)
    total = monoid.join(total, xpu_total_of_block<M>(partials, from));
  return total;
}

template <class M>
XPU_INLINE void xpu_reduce_grid(const M &monoid, const xpu_gpu_launch &launch, xpu_partial total) {
#pragma unroll 1
  for (bool whole = gridDim.x == 1;; whole = true) {
    total = xpu_reduce_block(monoid, total, false);
    if (whole) break;
    if (!xpu_deliver<M>(launch, total)) return;
    total = xpu_gather(monoid, launch.partials);
  }
  if (threadIdx.x == 0) xpu_finish(monoid.cx, monoid.block, &total, (xpu_slot *)(launch.report + 1));
}
