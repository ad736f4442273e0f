/* The entry point of a GPU kernel: it hands iterations to threads, and combines a reduction in one pass.
 * Neighbouring threads take neighbouring iterations. Nothing but the number of blocks decides the order in
 * which partial results meet. A thread that faults goes on, so all of them reach every barrier. CUDA C++. */

enum {
  XPU_WARPS = XPU_GPU_THREADS / XPU_WARP,
  XPU_STRIP = XPU_WARP * XPU_PER_THREAD,
  XPU_TILE = XPU_WARPS * XPU_STRIP,
  XPU_UNROLL = XPU_PER_THREAD,
  XPU_TILES_PER_POLL = 16,
  XPU_SHARED_SLOTS = 4096
};

/* Takes the axes off an iteration's number, last first, without dividing. */
template <class Number>
XPU_INLINE void xpu_positions(const xpu_gpu_launch &launch, const xpu_axis *axes, Number rest, xpu_int *at) {
#pragma unroll
  for (int k = XPU_RANK - 1; k > 0; k--) {
    const xpu_gpu_divisor &by = launch.divisors[k - 1];
    Number quotient = sizeof rest == 4 ? (Number)__umulhi((unsigned)rest * 2, by.narrow_multiplier)
                                       : (Number)__umul64hi((xpu_gpu_bits)rest * 2, by.multiplier);
    quotient >>= by.shift;
    at[k] = (xpu_int)(rest - quotient * (Number)axes[k].count);
    rest = quotient;
  }
  at[0] = (xpu_int)rest;
}

/* An iteration, and its position on each axis. */
struct xpu_place {
  xpu_gpu_bits iteration;
  xpu_int at[XPU_RANK];
};

XPU_INLINE xpu_place xpu_locate(const xpu_gpu_launch &launch, const char *block, xpu_gpu_bits iteration) {
  xpu_place place = {iteration};
  if (XPU_RANK > 1 && launch.iterations <= 1ull << 31)
    xpu_positions(launch, (const xpu_axis *)block, (unsigned)iteration, place.at);
  else
    xpu_positions(launch, (const xpu_axis *)block, iteration, place.at);
  return place;
}

XPU_INLINE xpu_place xpu_along_row(xpu_place place, unsigned distance) {
  place.iteration += distance;
  place.at[XPU_RANK - 1] += distance;
  return place;
}

XPU_INLINE void xpu_indices(const char *block, const xpu_place &place, xpu_int *index) {
  const xpu_axis *axes = (const xpu_axis *)block;
#pragma unroll
  for (int k = 0; k < XPU_RANK; k++) {
    xpu_gpu_bits step = XPU_UNIT_STEPS >> k & 1 ? 1 : axes[k].step;
    index[k] = (xpu_int)(axes[k].first + place.at[k] * step);
  }
}

/* A strip is what a warp takes at a time. When it lies in one row, a thread's iterations have no test between
 * them and share their address arithmetic, so the compiler can issue all their loads first. */
template <class Iterate>
XPU_INLINE void xpu_run_strip(const xpu_gpu_launch &launch, const char *block, xpu_gpu_bits first,
                              Iterate iterate) {
  const unsigned lane = threadIdx.x % XPU_WARP;
  if (XPU_PER_THREAD > 1) {
    const xpu_place start = xpu_locate(launch, block, first);
    if (((const xpu_axis *)block)[XPU_RANK - 1].count - start.at[XPU_RANK - 1] >= XPU_STRIP) {
      const xpu_place own = xpu_along_row(start, lane);
#pragma unroll
      for (int k = 0; k < XPU_PER_THREAD; k++) iterate(xpu_along_row(own, k * XPU_WARP));
      return;
    }
  }
#pragma unroll 1
  for (unsigned k = 0; k < XPU_STRIP && first + lane + k < launch.iterations; k += XPU_WARP)
    iterate(xpu_locate(launch, block, first + lane + k));
}

/* Blocks take tiles in turn, which hold a strip for each warp. */
template <class Iterate>
XPU_INLINE void xpu_run_tiles(xpu_context *cx, const char *block, const xpu_gpu_launch &launch,
                              Iterate iterate) {
  xpu_gpu_bits first = (xpu_gpu_bits)blockIdx.x * XPU_TILE + threadIdx.x / XPU_WARP * XPU_STRIP;
#pragma unroll 1
  for (unsigned tiles = 1; first < launch.iterations; first += (xpu_gpu_bits)gridDim.x * XPU_TILE, tiles++) {
    if (tiles % XPU_TILES_PER_POLL == 0 && xpu_beyond_horizon(cx, first)) return;
    xpu_run_strip(launch, block, first, iterate);
  }
}

#if XPU_REDUCES
/* Leaves the warp's total in its first lane, having combined only neighbours, the earlier first. */
XPU_INLINE void xpu_reduce_warp(xpu_context *cx, const char *block, xpu_partial *total) {
#pragma unroll 1
  for (unsigned distance = 1; distance < XPU_WARP; distance *= 2) {
    xpu_slot slots[XPU_ACCUMULATORS];
    xpu_pack(total, slots);
#pragma unroll
    for (int k = 0; k < XPU_ACCUMULATORS; k++) slots[k].i = XPU_SHUFFLE_DOWN(slots[k].i, distance);
    xpu_partial next = xpu_unpack(slots);
    if ((threadIdx.x & (2 * distance - 1)) == 0) xpu_combine(cx, block, total, &next);
  }
}

/* Each warp takes one stretch of its block's share, so the order of the warps is that of the iterations.
 * `iterate` adds to `total`, which ends as the stretch's in the first lane and the identity in the others. */
template <class Iterate>
XPU_INLINE void xpu_run_in_order(xpu_context *cx, const char *block, const xpu_gpu_launch &launch,
                                 xpu_partial *total, Iterate iterate) {
  const xpu_gpu_bits stretch = launch.share / XPU_WARPS;
  xpu_gpu_bits first = blockIdx.x * launch.share + threadIdx.x / XPU_WARP * stretch;
  const xpu_gpu_bits end = first + stretch < launch.iterations ? first + stretch : launch.iterations;
  xpu_partial earlier = xpu_identity();
#pragma unroll 1
  for (unsigned rounds = 1; first < end; first += XPU_STRIP, rounds++) {
    if (rounds % XPU_TILES_PER_POLL == 0 && XPU_SHUFFLE((int)xpu_beyond_horizon(cx, first), 0)) break;
    xpu_gpu_bits own = first + threadIdx.x % XPU_WARP * XPU_PER_THREAD;
#pragma unroll 1
    for (int k = 0; k < XPU_PER_THREAD && own + k < end; k++) iterate(xpu_locate(launch, block, own + k));
    xpu_reduce_warp(cx, block, total);
    if (threadIdx.x % XPU_WARP == 0) xpu_combine(cx, block, &earlier, total);
    *total = xpu_identity();
  }
  *total = earlier;
}

/* Leaves the block's total in its first thread. A barrier must come before the next call. */
XPU_INLINE void xpu_reduce_block(xpu_context *cx, const char *block, xpu_partial *total) {
  /* Large totals pass through shared memory one at a time, so that they fit. */
  constexpr unsigned at_once = XPU_ACCUMULATORS <= 128 ? XPU_WARPS : 1;
  __shared__ xpu_slot of_warp[at_once][XPU_ACCUMULATORS];
  const unsigned own = threadIdx.x / XPU_WARP;
  xpu_reduce_warp(cx, block, total);
#pragma unroll 1
  for (unsigned first = 0; first < XPU_WARPS; first += at_once) {
    if (first > 0) __syncthreads();
    if (threadIdx.x % XPU_WARP == 0 && own - first < at_once) xpu_pack(total, of_warp[own - first]);
    __syncthreads();
#pragma unroll 1
    for (unsigned warp = first ? first : 1; threadIdx.x == 0 && warp < first + at_once; warp++) {
      xpu_partial next = xpu_unpack(of_warp[warp - first]);
      xpu_combine(cx, block, total, &next);
    }
  }
}

/* Publishes the block's total, and tells all its threads whether every other block has done so already. */
XPU_INLINE bool xpu_deliver(const xpu_gpu_launch &launch, const xpu_partial *total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    xpu_slot slots[XPU_ACCUMULATORS];
    xpu_pack(total, slots);
#pragma unroll
    for (int k = 0; k < XPU_ACCUMULATORS; k++) launch.partials[k * gridDim.x + blockIdx.x] = slots[k];
    __threadfence();
    is_last = atomicAdd(&launch.state->last_block, 1u) + 2 == gridDim.x;
    if (is_last) {
      launch.state->last_block = ~0u;
      __threadfence();
    }
  }
  __syncthreads();
  return is_last;
}

/* Each thread combines a run of the blocks' totals. They are volatile because other blocks wrote them. */
XPU_INLINE xpu_partial xpu_gather(xpu_context *cx, const char *block, const volatile xpu_slot *partials) {
  const unsigned run = (gridDim.x + XPU_GPU_THREADS - 1) / XPU_GPU_THREADS, first = threadIdx.x * run;
  const unsigned end = first + run < gridDim.x ? first + run : gridDim.x;
  xpu_partial total = xpu_identity();
#pragma unroll XPU_UNROLL
  for (unsigned from = first; from < end; from++) {
    xpu_slot slots[XPU_ACCUMULATORS];
#pragma unroll
    for (int k = 0; k < XPU_ACCUMULATORS; k++) slots[k].i = partials[k * gridDim.x + from].i;
    xpu_partial next = xpu_unpack(slots);
    xpu_combine(cx, block, &total, &next);
  }
  return total;
}

XPU_INLINE void xpu_reduce_grid(xpu_context *cx, const char *block, const xpu_gpu_launch &launch,
                                xpu_partial total) {
#pragma unroll 1
  for (bool whole = gridDim.x == 1;; whole = true) {
    xpu_reduce_block(cx, block, &total);
    if (whole) break;
    if (!xpu_deliver(launch, &total)) return;
    total = xpu_gather(cx, block, launch.partials);
  }
  if (threadIdx.x == 0) xpu_finish(cx, block, &total, (xpu_slot *)(launch.report + 1));
}
#endif

struct xpu_arguments {
#if XPU_BLOCK_WORDS
  xpu_int words[XPU_BLOCK_WORDS];
#else
  const xpu_int *words;
#endif
};

extern "C" __global__ void __launch_bounds__(XPU_GPU_THREADS)
    XPU_SYMBOL(const XPU_GRID_CONSTANT xpu_gpu_launch launch,
               const XPU_GRID_CONSTANT xpu_arguments arguments) {
  const char *block = (const char *)arguments.words;
  xpu_context context = {launch.state, launch.report, launch.printed, nullptr, 0, 0};
  xpu_context *cx = &context;

#if XPU_PRIVATES
  /* A copy pays only if the block has more iterations than the copy has slots to clear and merge. */
  __shared__ xpu_slot copies[XPU_SHARED_SLOTS];
  const xpu_gpu_bits slots = xpu_private_slots(block);
  if (slots <= XPU_SHARED_SLOTS && slots <= launch.share) {
    cx->copies = copies;
    xpu_clear_private(cx, block, threadIdx.x, XPU_GPU_THREADS);
    __syncthreads();
  }
#endif

  XPU_READ_INPUTS;
#if XPU_REDUCES
  xpu_partial total = xpu_identity();
#endif
  auto iterate = [&](const xpu_place &place) __attribute__((always_inline)) {
    xpu_int index[XPU_RANK];
    xpu_indices(block, place, index);
    cx->iteration = place.iteration;
    xpu_partial own;
    [[maybe_unused]] bool ended = xpu_body(cx, block, (xpu_int)place.iteration, index, &own XPU_INPUTS);
#if XPU_REDUCES
    if (ended) xpu_combine(cx, block, &total, &own);
#endif
  };
#if XPU_REDUCES && XPU_ORDERED
  xpu_run_in_order(cx, block, launch, &total, iterate);
#else
  xpu_run_tiles(cx, block, launch, iterate);
#endif

#if XPU_PRIVATES
  if (cx->copies) {
    __syncthreads();
    xpu_merge_private(cx, block, threadIdx.x, XPU_GPU_THREADS);
  }
#endif
#if XPU_REDUCES
  xpu_reduce_grid(cx, block, launch, total);
#endif
}
