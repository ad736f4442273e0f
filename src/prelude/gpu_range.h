/* The launch's range on a GPU: from the number of an iteration to its indices, and which thread runs which.
 * Neighbouring threads take neighbouring iterations. */

enum { XPU_STRIP = XPU_WARP * XPU_PER_THREAD, XPU_TILE = XPU_WARPS * XPU_STRIP };

/* Whether a block that has taken so many tiles asks if the next is needed. Asking holds up a cheap tile by a
 * third, so a block with only a few of those never does. */
XPU_INLINE bool xpu_polls(const xpu_gpu_launch &launch, unsigned tile_size, unsigned taken) {
  return taken % XPU_TILES_PER_POLL == 0 && launch.share >= XPU_TILES_PER_POLL * tile_size;
}

template <class Number> XPU_INLINE Number xpu_divide(Number number, const xpu_gpu_divisor &by) {
  const Number scaled = sizeof number == 4 ? (Number)__umulhi((unsigned)number * 2, by.narrow_multiplier)
                                           : (Number)__umul64hi((xpu_gpu_bits)number * 2, by.multiplier);
  return scaled >> by.shift;
}

/* Takes the axes off an iteration's number, last first. */
template <class Number>
XPU_INLINE void xpu_positions(const xpu_gpu_launch &launch, const xpu_axis *axes, Number rest, xpu_int *at) {
#pragma unroll
  for (int k = XPU_RANK - 1; k > 0; k--) {
    const Number quotient = xpu_divide(rest, launch.divisors[k - 1]);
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

/* What a warp takes at a time: XPU_STRIP iterations from `first` on, or those before `end`. */
struct xpu_strip {
  xpu_gpu_bits first, end;
};

/* A tile holds a strip for each warp. In a patch they lie one below the other, so that a stencil or a
 * transposition finds in the cache what the other warps have read. */
XPU_INLINE xpu_strip xpu_strip_of(const xpu_gpu_launch &launch, const char *block, xpu_gpu_bits tile) {
  const unsigned warp = threadIdx.x / XPU_WARP;
  if (XPU_RANK == 1 || !launch.strips_per_row)
    return {(tile * XPU_OWN_WARPS + warp) * XPU_STRIP, launch.iterations};
  const unsigned band = xpu_divide((unsigned)tile, launch.by_strips);
  const unsigned column = ((unsigned)tile - band * (unsigned)launch.strips_per_row) * XPU_STRIP;
  const unsigned length = ((const xpu_axis *)block)[XPU_RANK - 1].count;
  const xpu_gpu_bits row_start = (xpu_gpu_bits)(band * XPU_OWN_WARPS + warp) * length;
  return {row_start + column, row_start + length};
}

/* When a strip lies in one row, a thread's iterations have no test between them and share their address
 * arithmetic, so the compiler can issue all their loads first. */
template <class Iterate>
XPU_INLINE void xpu_run_strip(const xpu_gpu_launch &launch, const char *block, xpu_strip strip,
                              Iterate iterate) {
  const unsigned lane = threadIdx.x % XPU_WARP;
  if (XPU_PER_THREAD > 1) {
    const xpu_place start = xpu_locate(launch, block, strip.first);
    if (((const xpu_axis *)block)[XPU_RANK - 1].count - start.at[XPU_RANK - 1] >= XPU_STRIP) {
      const xpu_place own = xpu_along_row(start, lane);
#pragma unroll
      for (int k = 0; k < XPU_PER_THREAD; k++) iterate(xpu_along_row(own, k * XPU_WARP));
      return;
    }
  }
#pragma unroll 1
  for (unsigned k = 0; k < XPU_STRIP && strip.first + lane + k < strip.end; k += XPU_WARP)
    iterate(xpu_locate(launch, block, strip.first + lane + k));
}

/* Blocks take tiles in turn. A warp's strips come in the order of their iterations. */
template <class Iterate>
XPU_INLINE void xpu_run_tiles(xpu_context *cx, const char *block, const xpu_gpu_launch &launch,
                              Iterate iterate) {
#pragma unroll 1
  for (unsigned taken = 0;; taken++) {
    const xpu_strip strip = xpu_strip_of(launch, block, (xpu_gpu_bits)taken * gridDim.x + blockIdx.x);
    if (strip.first >= launch.iterations) return;
    if (xpu_polls(launch, XPU_OWN_WARPS * XPU_STRIP, taken) && xpu_beyond_horizon(cx, strip.first)) return;
    xpu_run_strip(launch, block, strip, iterate);
  }
}

#if XPU_TEAMS
/* Blocks take teams in turn. One whose team failed takes no more: the later ones are not needed. */
template <class Iterate>
XPU_INLINE void xpu_run_teams(xpu_context *cx, const xpu_gpu_launch &launch, Iterate iterate) {
  xpu_begin_teams();
  xpu_gpu_bits team = blockIdx.x;
#pragma unroll 1
  for (unsigned taken = 0; team < launch.iterations; team += gridDim.x, taken++) {
    if (xpu_polls(launch, 1, taken) && __syncthreads_or(xpu_beyond_horizon(cx, team))) return;
    if (!iterate(team)) return;
  }
}
#endif
