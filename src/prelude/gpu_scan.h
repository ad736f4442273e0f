/* A launch that scans, in one pass. Blocks draw tiles in order, so a tile only ever waits for tiles that are
 * already running. The tiles' totals are the leaves of a tree with a warp's worth of children to a node, and
 * the total before a tile is that of the earlier siblings of its ancestors. So no chain of waits grows with
 * the range, and the bits of the results do not depend on timing. */

/* Run by one warp. Publishes the tile's total and those of the nodes that it completes, and returns in the
 * first lane the total of the earlier tiles. A node is a flag and then a partial result. */
template <class M>
XPU_INLINE xpu_partial xpu_look_back(const M &monoid, xpu_slot *level, xpu_gpu_bits nodes, xpu_gpu_bits node,
                                     xpu_partial total) {
  constexpr int size = 1 + M::slots;
  const unsigned lane = threadIdx.x;
  xpu_partial earlier = M::identity();
#pragma unroll 1
  for (bool completes = true; completes || node > 0; node /= XPU_WARP) {
    if (completes && lane == 0) {
      xpu_publish<M>(total, level + node * size + 1, 1);
      *(volatile xpu_int *)&level[node * size].i = 1;
    }
    const unsigned position = node % XPU_WARP;
    xpu_partial siblings = M::identity();
    if (lane < position) {
      const volatile xpu_slot *sibling = level + (node - position + lane) * size;
      while (!sibling->i) continue;
      __threadfence();
      siblings = xpu_read_partial<M>(sibling + 1, 1);
    }
    siblings = xpu_reduce_warp(monoid, siblings);
    completes = completes && position == XPU_WARP - 1;
    if (lane == 0) earlier = monoid.join(siblings, earlier);
    if (lane == 0 && completes) total = monoid.join(siblings, total);
    level += nodes * size;
    nodes = (nodes + XPU_WARP - 1) / XPU_WARP;
  }
  return earlier;
}

/* No tile is drawn after a fault or an interrupt. The earlier ones have all been drawn by then, and each that
 * was drawn is finished, so nobody waits in vain. */
XPU_INLINE xpu_gpu_bits xpu_draw_tile(const xpu_context *cx, xpu_slot *counter) {
  __shared__ xpu_gpu_bits drawn;
  if (threadIdx.x == 0)
    drawn = xpu_beyond_horizon(cx, ~0ull - 1) ? ~0ull : atomicAdd((xpu_gpu_bits *)counter, 1ull);
  __syncthreads();
  return drawn;
}

/* `evaluate` runs an iteration's body, and `store` hands it its total. */
template <class M, class Evaluate, class Store>
XPU_INLINE void xpu_run_scan(const M &monoid, const xpu_gpu_launch &launch, Evaluate evaluate, Store store) {
  __shared__ xpu_slot before_tile[M::slots];
  xpu_slot *results = (xpu_slot *)(launch.report + 1);
  const xpu_gpu_bits count = launch.iterations, tiles = (count + XPU_TILE - 1) / XPU_TILE;
  const xpu_partial nothing = M::identity();
  if (count == 0 && threadIdx.x == 0) xpu_finish(monoid.cx, monoid.block, &nothing, results);

#pragma unroll 1
  for (xpu_gpu_bits tile; (tile = xpu_draw_tile(monoid.cx, launch.partials)) < tiles;) {
    const xpu_gpu_bits first = tile * XPU_TILE + threadIdx.x / XPU_WARP * XPU_STRIP + threadIdx.x % XPU_WARP;
    xpu_partial items[XPU_PER_THREAD];
    bool ended[XPU_PER_THREAD];
#pragma unroll
    for (int k = 0; k < XPU_PER_THREAD; k++) {
      const xpu_gpu_bits own = first + k * XPU_WARP;
      ended[k] = own < count && evaluate(xpu_locate(launch, monoid.block, own), &items[k]);
      if (!ended[k]) items[k] = nothing;
    }
#pragma unroll
    for (int k = 0; k < XPU_PER_THREAD; k++) {
      items[k] = xpu_scan_warp(monoid, items[k]);
      if (k > 0) items[k] = monoid.join(xpu_shuffle<M, XPU_FROM_LAST>(items[k - 1]), items[k]);
    }

    xpu_partial total = nothing, before_strip = xpu_scan_warps(monoid, items[XPU_PER_THREAD - 1], total);
    if (threadIdx.x < XPU_WARP) {
      total = xpu_look_back(monoid, launch.partials + 1, tiles, tile, total);
      if (threadIdx.x == 0) M::pack(total, before_tile);
    }
    __syncthreads();
    before_strip = monoid.join(M::unpack(before_tile), before_strip);

    xpu_partial before_row = before_strip;
#pragma unroll
    for (int k = 0; k < XPU_PER_THREAD; k++) {
      const xpu_gpu_bits own = first + k * XPU_WARP;
      const xpu_partial inclusive = monoid.join(before_strip, items[k]);
      const xpu_partial value = XPU_EXCLUSIVE ? xpu_exclude_own<M>(inclusive, before_row) : inclusive;
      if (XPU_EXCLUSIVE) before_row = xpu_shuffle<M, XPU_FROM_LAST>(inclusive);
      if (ended[k]) store(xpu_locate(launch, monoid.block, own), &value);
      if (own + 1 == count) total = inclusive;
    }
    const xpu_gpu_bits to_last = count - 1 - first;
    if (to_last < XPU_STRIP && to_last % XPU_WARP == 0) xpu_finish(monoid.cx, monoid.block, &total, results);
  }
}
