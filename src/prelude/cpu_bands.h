/* Runs the loop of emit/bands.c in bands, for the whole steps of some rows. Rows that read the same columns,
 * as in a product of matrices, then find each band in the cache. */

/* What the loop carried at the end of a step's last band. */
typedef struct __attribute__((aligned(sizeof(xpu_piece_vi)))) xpu_carried {
  xpu_int vectors[XPU_CARRIED_VECTORS][XPU_WIDTH];
  xpu_slot scalars[XPU_CARRIED_SCALARS];
  xpu_bool is_set;
} xpu_carried;

#define XPU_SAVED(k, part) XPU_IN_MEMORY(xpu_int, carried->vectors[k] + part * XPU_LANES)
#define XPU_SAVE_VECTOR(k, part, t, x) XPU_SAVED(k, part) = xpu_slot_v##t(x)
#define XPU_TAKE_VECTOR(k, part, t, x) x = xpu_unslot_v##t(XPU_SAVED(k, part))
#define XPU_SAVE_SCALAR(k, part, t, x) carried->scalars[k] = xpu_slot_##t(x)
#define XPU_TAKE_SCALAR(k, part, t, x) x = xpu_unslot_##t(carried->scalars[k])

enum { XPU_BAND_STEPS = (32 << 10) / sizeof(xpu_carried) };
typedef struct xpu_band {
  xpu_carried *steps;
  xpu_int first, end; /* only iterations from the one and before the other may carry anything */
  xpu_int row;
} xpu_band;
#define XPU_CARRIED_BY(iteration) (band.steps + (xpu_uint)(iteration - band.first) / XPU_WIDTH)
#define XPU_GOES_ON(iteration) (iteration < band.end && XPU_CARRIED_BY(iteration)->is_set)

/* Whether a band should start with a pass that so many others follow. Columns that fit the cache need none.
 */
XPU_INLINE xpu_bool xpu_has_band(xpu_band band, xpu_uint later) {
  return later >= XPU_BAND_PASSES &&
         (band.end > band.first || (double)later * band.row * XPU_PASS_BYTES > 1 << 20);
}

/* Narrower bands, in bytes, read memory no faster than a step does. And each band takes some time for every
 * step, so they end when less than one in so many has passes left. */
enum { XPU_NARROWEST_BAND = 1024, XPU_BUSY_SHARE = 4 };

#undef XPU_LONGEST_STEPS
#undef XPU_BEFORE_ROWS
#undef XPU_BEFORE_STEPS
#undef XPU_MAY_LEAD
#define XPU_LONGEST_STEPS (XPU_BAND_STEPS * XPU_WIDTH)
#define XPU_BEFORE_ROWS                                                                                      \
  xpu_carried carried[XPU_BAND_STEPS];                                                                       \
  xpu_band band = {carried, begin, begin, row};                                                              \
  const xpu_int whole = length - length % XPU_WIDTH;                                                         \
  for (xpu_bool goes_on = rows * whole * XPU_PASS_BYTES >= XPU_NARROWEST_BAND; goes_on;) {                   \
    const xpu_bool in_band = 1;                                                                              \
    xpu_int own[XPU_RANK];                                                                                   \
    XPU_EACH_AXIS own[axis] = index[axis];                                                                   \
    xpu_int busy = 0;                                                                                        \
    for (xpu_int start = begin; start < begin + rows * length; start += length) {                            \
      own[XPU_LAST] = index[XPU_LAST];                                                                       \
      for (xpu_int at = start; at < start + whole; at += XPU_WIDTH, own[XPU_LAST] += XPU_WIDTH * step) {     \
        XPU_OPEN(XPU_WIDTH)                                                                                  \
        const xpu_bool ran = xpu_body(cx, block, mask, at, own, 0 XPU_INPUTS);                               \
        if (!ran && band.end == begin && !busy) goto after_bands;                                            \
        XPU_CARRIED_BY(at)->is_set = ran || XPU_GOES_ON(at), busy += ran;                                    \
      }                                                                                                      \
      own[XPU_ROW_AXIS] += XPU_STEP(XPU_ROW_AXIS);                                                           \
    }                                                                                                        \
    band.end = end, goes_on = XPU_BUSY_SHARE * busy * XPU_WIDTH >= rows * whole;                             \
    if (XPU_RARELY(xpu_stopped(cx))) return 0;                                                               \
  }                                                                                                          \
  after_bands:;                                                                                              \
  const xpu_bool has_bands = band.end > begin;
/* The usual steps must start where those of the bands did. */
#define XPU_BEFORE_STEPS band.end = has_bands ? begin + whole : begin;
#define XPU_MAY_LEAD !has_bands
