/* The entry points of a CPU kernel. A stretch of iterations runs row by row, in steps of XPU_WIDTH. Which
 * lane takes which iteration of a reduction depends only on where the stretch begins. */

/* Between two looks at whether the user interrupted. */
enum { XPU_LONGEST_RUN = 1 << 14 };

#define XPU_STEP(axis) (XPU_UNIT_STEPS >> (axis)&1 ? 1 : axes[axis].step)
#define XPU_LAST (XPU_RANK - 1)
#define XPU_EACH_AXIS _Pragma("GCC unroll 8") for (int axis = XPU_LAST; axis >= 0; axis--)

#if XPU_LANES == 1
#define XPU_START_TOTAL xpu_partial total = xpu_identity()
#define XPU_END_TOTAL
#define XPU_TAKE(count)                                                                                      \
  {                                                                                                          \
    xpu_partial own;                                                                                         \
    if (XPU_RARELY(!xpu_body(cx, block, begin, index, &own XPU_INPUTS) || !XPU_ADD_OWN)) goto done;          \
  }
#define XPU_COMBINE_OWN xpu_combine(cx, block, &total, &own)

#else
#define XPU_TAKE(count)                                                                                      \
  {                                                                                                          \
    xpu_vb mask[XPU_PARTS];                                                                                  \
    xpu_partials own[XPU_PARTS];                                                                             \
    XPU_EACH_PART(mask[part] = xpu_first_lanes((count)-part * XPU_LANES))                                    \
    if (XPU_RARELY(!xpu_body(cx, block, mask, begin, index, own XPU_INPUTS) || !XPU_ADD_OWN)) goto done;     \
    if (XPU_CAN_FAULT && XPU_RARELY(cx->fault.site)) goto done;                                              \
  }

#if XPU_REDUCES
#define XPU_FIELD_OF_LANE(k, t, identity) next.v##k = xpu_lane_v##t(lanes.v##k, lane);
#define XPU_FIELD_SPLAT(k, t, identity) totals[part].v##k = xpu_splat_v##t(identity);

XPU_INLINE xpu_bool xpu_fold_lanes(xpu_context *cx, const char *block, xpu_vb mask, xpu_partial *total,
                                   xpu_partials lanes) {
  XPU_EACH_LANE(mask) {
    xpu_partial next;
    XPU_EACH_ACCUMULATOR(XPU_FIELD_OF_LANE)
    if (!xpu_combine(cx, block, total, &next)) return 0;
  }
  return 1;
}
#endif

#if XPU_ORDERED
#define XPU_START_TOTAL xpu_partial total = xpu_identity()
#define XPU_END_TOTAL
#define XPU_COMBINE_OWN                                                                                      \
  ({                                                                                                         \
    xpu_bool fine = !cx->fault.site;                                                                         \
    XPU_EACH_PART(fine = fine && xpu_fold_lanes(cx, block, mask[part], &total, own[part])) fine;             \
  })
#else
#define XPU_START_TOTAL                                                                                      \
  xpu_partial total = xpu_identity();                                                                        \
  xpu_partials totals[XPU_PARTS];                                                                            \
  XPU_EACH_PART(XPU_EACH_ACCUMULATOR(XPU_FIELD_SPLAT))
#define XPU_END_TOTAL XPU_EACH_PART(xpu_fold_lanes(cx, block, XPU_ALL, &total, totals[part]))
#define XPU_COMBINE_OWN xpu_combine_lanes(cx, block, mask, totals, own)
#endif
#endif

#if XPU_REDUCES
#define XPU_ADD_OWN XPU_COMBINE_OWN
#else
#define XPU_ADD_OWN 1
#endif

/* How many iterations bring the leading store to a boundary between vectors. A short row is not worth it. */
#if defined(XPU_LEADING_ADDRESS) && !XPU_REDUCES
#define XPU_LEAD                                                                                             \
  (stop - begin < 8 * XPU_WIDTH ? 0 : (xpu_int)(-(xpu_uint)XPU_LEADING_ADDRESS / 8 % XPU_LANES))
#else
#define XPU_LEAD 0
#endif

XPU_INLINE xpu_bool xpu_rows_adjoin(const char *block, xpu_int descriptor, int rank) {
  const xpu_dim *last = xpu_dims(block + descriptor) + rank - 1;
  return last[-1].stride == last->stride * ((const xpu_axis *)block)[XPU_LAST].count;
}

static void XPU_SYMBOL(xpu_context *cx, xpu_int begin, xpu_int end, xpu_slot *partial) {
  const char *const block = cx->block;
  const xpu_axis *const axes = (const xpu_axis *)block;
  XPU_READ_INPUTS;
#if XPU_REDUCES
  XPU_START_TOTAL;
#endif
  xpu_int counts[XPU_RANK], position[XPU_RANK] = {0}, index[XPU_RANK];
  XPU_EACH_AXIS counts[axis] = axes[axis].count;
#ifdef XPU_ROWS_JOIN
  if (XPU_ROWS_JOIN) counts[XPU_LAST] *= counts[XPU_LAST - 1], counts[XPU_LAST - 1] = 1;
#endif
  xpu_int rest = begin;
  XPU_EACH_AXIS if (rest) {
    position[axis] = axis ? rest % counts[axis] : rest;
    if (axis) rest /= counts[axis];
  }
  const xpu_int step = XPU_STEP(XPU_LAST), row = counts[XPU_LAST];
  while (begin < end && !xpu_stopped(cx)) {
    xpu_int length = end - begin < XPU_LONGEST_RUN ? end - begin : XPU_LONGEST_RUN;
    if (XPU_RANK > 1 && !XPU_FLAT && length > row - position[XPU_LAST]) length = row - position[XPU_LAST];
    const xpu_int stop = begin + length;
    XPU_EACH_AXIS index[axis] = axes[axis].first + position[axis] * XPU_STEP(axis);

    for (xpu_int count = XPU_LEAD; begin < stop; begin += count, index[XPU_LAST] += count * step, count = 0) {
      if (!count) {
#if XPU_SMALL
        for (; begin <= stop - XPU_WIDTH; begin += XPU_WIDTH, index[XPU_LAST] += XPU_WIDTH * step)
          XPU_TAKE(XPU_WIDTH)
        if (begin == stop) break;
#endif
        count = XPU_WIDTH == 1 || stop - begin > XPU_WIDTH ? XPU_WIDTH : stop - begin;
      }
      XPU_TAKE(count)
    }

    position[XPU_LAST] += length;
    XPU_EACH_AXIS if (axis && position[axis] == counts[axis]) position[axis] = 0, position[axis - 1]++;
  }
#if XPU_REDUCES
  XPU_END_TOTAL;
  xpu_pack(&total, partial);
#endif
done:;
#ifdef XPU_LEADING_ADDRESS
  if (streaming) xpu_end_streaming();
#endif
}

#if XPU_REDUCES
static void xpu_combine_slots(xpu_context *cx, xpu_slot *slots, const xpu_slot *next_slots) {
  xpu_partial total = xpu_unpack(slots), next = xpu_unpack(next_slots);
  if (xpu_combine(cx, cx->block, &total, &next)) xpu_pack(&total, slots);
}

static void xpu_finish_slots(xpu_context *cx, const xpu_slot *slots, xpu_slot *results) {
  xpu_partial total = xpu_unpack(slots);
  xpu_finish(cx, cx->block, &total, results);
}
#endif

#if XPU_PRIVATES
static void xpu_clear_copies(xpu_context *cx) { xpu_clear_private(cx, cx->block, 0, 1); }
static void xpu_merge_copies(xpu_context *cx) { xpu_merge_private(cx, cx->block, 0, 1); }
#endif

const xpu_cpu_entry xpu_entry = {
    .run = XPU_SYMBOL,
#if XPU_REDUCES
    .combine = xpu_combine_slots,
    .finish = xpu_finish_slots,
#endif
#if XPU_PRIVATES
    .private_slots = xpu_private_slots,
    .clear_private = xpu_clear_copies,
    .merge_private = xpu_merge_copies,
#endif
    .width = XPU_WIDTH,
    .scratch_bytes = XPU_SCRATCH_BYTES,
};
