/* What the threads of a warp or block compute together from their partial results. All of them must call.
 * Only neighbours are combined, the earlier first, in an order that never varies. `M` is a loop's monoid,
 * from gpu_monoid.h. */

enum xpu_direction { XPU_FROM_LATER, XPU_FROM_EARLIER, XPU_FROM_LAST };

template <class M, xpu_direction direction>
XPU_INLINE typename M::partial xpu_shuffle(const typename M::partial &own, unsigned distance = 0) {
  xpu_slot slots[M::slots];
  M::pack(own, slots);
#pragma unroll
  for (int k = 0; k < M::slots; k++)
    slots[k].i = direction == XPU_FROM_LATER     ? XPU_SHUFFLE_DOWN(slots[k].i, distance)
                 : direction == XPU_FROM_EARLIER ? XPU_SHUFFLE_UP(slots[k].i, distance)
                                                 : XPU_SHUFFLE(slots[k].i, XPU_WARP - 1);
  return M::unpack(slots);
}

/* The warp's total, in its first lane. */
template <class M>
XPU_INLINE typename M::partial xpu_reduce_warp(const M &monoid, typename M::partial total) {
#pragma unroll 1
  for (unsigned distance = 1; distance < XPU_WARP; distance *= 2) {
    auto next = xpu_shuffle<M, XPU_FROM_LATER>(total, distance);
    if ((threadIdx.x & (2 * distance - 1)) == 0) total = monoid.join(total, next);
  }
  return total;
}

/* The total of the lanes up to this one. */
template <class M> XPU_INLINE typename M::partial xpu_scan_warp(const M &monoid, typename M::partial total) {
#pragma unroll XPU_UNROLL
  for (unsigned distance = 1; distance < XPU_WARP; distance *= 2) {
    auto earlier = xpu_shuffle<M, XPU_FROM_EARLIER>(total, distance);
    if (threadIdx.x % XPU_WARP >= distance) total = monoid.join(earlier, total);
  }
  return total;
}

/* Shows each warp's total, taken from `lane`, to `visit` in every thread, in order. A barrier must come
 * before the next call. Large totals pass through shared memory one at a time, so that they fit. */
template <class M, class Visit>
XPU_INLINE void xpu_each_warp(const typename M::partial &total, unsigned lane, Visit visit) {
  constexpr unsigned at_once = M::slots * XPU_WARPS <= 1024 ? XPU_WARPS : 1;
  __shared__ xpu_slot of_warp[at_once][M::slots];
  const unsigned own = threadIdx.x / XPU_WARP;
#pragma unroll 1
  for (unsigned first = 0; first < XPU_OWN_WARPS; first += at_once) {
    if (first > 0) __syncthreads();
    if (threadIdx.x % XPU_WARP == lane && own - first < at_once) M::pack(total, of_warp[own - first]);
    __syncthreads();
#pragma unroll 1
    for (unsigned k = 0; k < at_once && k < XPU_OWN_WARPS; k++) visit(first + k, of_warp[k]);
  }
}

/* The block's total, in every thread if `everywhere`, else in the first. */
template <class M>
XPU_INLINE typename M::partial xpu_reduce_block(const M &monoid, const typename M::partial &own,
                                                bool everywhere) {
  auto total = M::identity();
  xpu_each_warp<M>(xpu_reduce_warp(monoid, own), 0, [&](unsigned, const xpu_slot *slots) XPU_INLINED {
    if (everywhere || threadIdx.x == 0) total = monoid.join(total, M::unpack(slots));
  });
  return total;
}

/* From each warp's total in its last lane: returns that of the earlier warps, and adds them all to `total`.
 * Both start from what `total` was. */
template <class M>
XPU_INLINE typename M::partial xpu_scan_warps(const M &monoid, const typename M::partial &own,
                                              typename M::partial &total) {
  auto earlier = total;
  xpu_each_warp<M>(own, XPU_WARP - 1, [&](unsigned warp, const xpu_slot *slots) XPU_INLINED {
    if (warp == threadIdx.x / XPU_WARP) earlier = total;
    total = monoid.join(total, M::unpack(slots));
  });
  return earlier;
}

/* The total up to the lane before, which for the first lane is `earlier`. */
template <class M>
XPU_INLINE typename M::partial xpu_exclude_own(const typename M::partial &inclusive,
                                               const typename M::partial &earlier) {
  auto shifted = xpu_shuffle<M, XPU_FROM_EARLIER>(inclusive, 1);
  return threadIdx.x % XPU_WARP ? shifted : earlier;
}
