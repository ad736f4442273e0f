/* The launch's range on a GPU: from the number of an iteration to its indices, and which thread runs which.
 * Neighbouring threads take neighbouring iterations. */

enum { XPU_STRIP = XPU_WARP * XPU_PER_THREAD, XPU_TILE = XPU_WARPS * XPU_STRIP, XPU_TILES_PER_POLL = 16 };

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
