/* A launch that scans, in one pass. Blocks draw tiles in order, so a tile only ever waits for tiles that are
 * already running. The tiles' totals are the leaves of a tree with a warp's worth of children to a node, and
 * the total before a tile is that of the earlier siblings of its ancestors. So no chain of waits grows with
 * the range, and the bits of the results do not depend on timing. */

/* Each word of a node holds half a slot, and above it a bit that says so. A word is written whole, so readers
 * need no flag beside it, nor the two fences that would order a flag. */
template <class M> XPU_INLINE void xpu_publish_node(volatile xpu_gpu_bits *words, const xpu_partial &total) {
  xpu_slot slots[M::slots];
  M::pack(total, slots);
#pragma unroll
  for (int k = 0; k < 2 * M::slots; k++) words[k] = 1ull << 32 | (unsigned)(slots[k / 2].i >> k % 2 * 32);
}

template <class M> XPU_INLINE xpu_partial xpu_await_node(const volatile xpu_gpu_bits *words) {
  xpu_slot slots[M::slots];
  for (xpu_gpu_bits all = 0; !(all >> 32);) {
    all = ~0ull;
#pragma unroll
    for (int k = 0; k < M::slots; k++) {
      const xpu_gpu_bits low = words[2 * k], high = words[2 * k + 1];
      all &= low & high;
      slots[k].i = (xpu_int)(high << 32 | (unsigned)low);
    }
  }
  return M::unpack(slots);
}

/* Run by one warp. Publishes the tile's total and those of the nodes that it completes, and returns in the
 * first lane the total of the earlier tiles. */
template <class M>
XPU_INLINE xpu_partial xpu_look_back(const M &monoid, xpu_gpu_bits *level, xpu_gpu_bits nodes,
                                     xpu_gpu_bits node, xpu_partial total) {
  constexpr int size = 2 * M::slots;
  const unsigned lane = threadIdx.x;
  xpu_partial earlier = M::identity();
#pragma unroll 1
  for (bool completes = true; completes || node > 0; node /= XPU_WARP) {
    if (completes && lane == 0) xpu_publish_node<M>(level + node * size, total);
    const unsigned position = node % XPU_WARP;
    xpu_partial siblings = M::identity();
    if (lane < position) siblings = xpu_await_node<M>(level + (node - position + lane) * size);
    siblings = xpu_reduce_warp(monoid, siblings);
    completes = completes && position == XPU_WARP - 1;
    if (lane == 0) earlier = monoid.join(siblings, earlier);
    if (lane == 0 && completes) total = monoid.join(siblings, total);
    level += nodes * size;
    nodes = (nodes + XPU_WARP - 1) / XPU_WARP;
  }
  return earlier;
}

/* A block that learns of a fault or an interrupt draws no more. The earlier tiles have all been drawn by
 * then, and each that was drawn is finished, so nobody waits in vain. */
XPU_INLINE xpu_gpu_bits xpu_draw_tile(const xpu_context *cx, xpu_gpu_bits *counter, bool polls) {
  __shared__ xpu_gpu_bits drawn;
  if (threadIdx.x == 0) drawn = polls && xpu_beyond_horizon(cx, ~0ull - 1) ? ~0ull : atomicAdd(counter, 1ull);
  __syncthreads();
  return drawn;
}

/* `evaluate` runs an iteration's body, and `store` hands it its total. */
template <class M, class Evaluate, class Store>
XPU_INLINE void xpu_run_scan(const M &monoid, const xpu_gpu_launch &launch, Evaluate evaluate, Store store) {
  __shared__ xpu_slot before_tile[M::slots];
  xpu_slot *results = (xpu_slot *)(launch.report + 1);
  xpu_gpu_bits *counter = (xpu_gpu_bits *)launch.partials;
  const xpu_gpu_bits count = launch.iterations, tiles = (count + XPU_TILE - 1) / XPU_TILE;
  const xpu_partial nothing = M::identity();
  if (count == 0 && threadIdx.x == 0) xpu_finish(monoid.cx, monoid.block, &nothing, results);

#pragma unroll 1
  for (unsigned taken = 0;; taken++) {
    const xpu_gpu_bits tile = xpu_draw_tile(monoid.cx, counter, xpu_polls(launch, XPU_TILE, taken));
    if (tile >= tiles) return;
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
      total = xpu_look_back(monoid, counter + 1, tiles, tile, total);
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
