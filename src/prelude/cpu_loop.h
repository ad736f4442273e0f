/* Runs a stretch of one loop, the launch's own or a team's, whose functions come just before. A scan works
 * out each iteration's prefix within the stretch: a team stores it at once, and the launch keeps it in
 * `prefixes` until the total before the stretch is known. */

#if XPU_IN_LANES
#define XPU_MASK mask,
#define XPU_OPEN(count)                                                                                      \
  xpu_vb mask[XPU_PARTS];                                                                                    \
  XPU_EACH_PART(mask[part] = xpu_first_lanes((count)-part * XPU_LANES))
#define XPU_COMBINE(...) xpu_combine_lanes(cx, block, mask, __VA_ARGS__, 0)
#else
#define XPU_MASK
#define XPU_OPEN(count)
#define XPU_COMBINE(...) xpu_combine(cx, block, __VA_ARGS__)
#endif

#if XPU_REDUCES && XPU_IN_LANES
XPU_INLINE xpu_partials xpu_spread(xpu_partial partial) {
  xpu_partials lanes;
  XPU_EACH_ACCUMULATOR(XPU_FIELD_SPREAD)
  return lanes;
}

XPU_INLINE xpu_bool xpu_fold_lanes(xpu_context *cx, const char *block, xpu_vb mask, xpu_partial *total,
                                   xpu_partials lanes) {
  XPU_EACH_LANE(mask) {
    xpu_partial next;
    XPU_EACH_ACCUMULATOR(XPU_FIELD_OF_LANE)
    if (!xpu_combine(cx, block, total, &next)) return 0;
  }
  return 1;
}

#if XPU_SCANS || !XPU_ORDERED
/* Combines each lane with all those before it, in a tree. */
XPU_INLINE xpu_bool xpu_sweep_lanes(xpu_context *cx, const char *block, xpu_vb *mask, xpu_partials *own) {
  const xpu_partials fill = xpu_spread(xpu_identity());
  xpu_partials earlier, before[XPU_PARTS];
  XPU_DOUBLE_REACH(1)
  XPU_DOUBLE_REACH(2)
  XPU_DOUBLE_REACH(4)
  XPU_DOUBLE_REACH(8)
  return 1;
}

/* Leaves the total of all parts in the last lane of the first. */
XPU_INLINE xpu_bool xpu_fold_parts(xpu_context *cx, const char *block, xpu_partials *totals) {
  xpu_partials later[XPU_PARTS];
  XPU_OPEN(XPU_WIDTH)
  XPU_HALVE_PARTS(4)
  XPU_HALVE_PARTS(2)
  XPU_HALVE_PARTS(1)
  return xpu_sweep_lanes(cx, block, mask, totals);
}
#endif
#elif XPU_REDUCES
XPU_INLINE xpu_partial xpu_spread(xpu_partial partial) { return partial; }
#endif

#if XPU_SCANS
/* Turns `own` into prefixes that start from `running`, and moves that on to the last of `count`. */
XPU_INLINE xpu_bool xpu_prefix(xpu_context *cx, const char *block, xpu_int count, xpu_partials *running,
                               xpu_partials *own) {
  xpu_partials fill, earlier;
  XPU_OPEN(count)
#if XPU_IN_LANES
  XPU_OR_END(xpu_sweep_lanes(cx, block, mask, own));
#endif
  earlier = fill = *running;
  XPU_OR_END(XPU_COMBINE(&earlier, own));
#if XPU_IN_LANES
  /* The same as the last lane of `earlier`, but the next step need not wait for a shuffle. */
  xpu_partials last;
  XPU_EACH_ACCUMULATOR(XPU_FIELD_LAST)
  XPU_OR_END(xpu_combine_lanes(cx, block, (xpu_vb[]){XPU_ALL}, running, &last, 0));
#endif
  *own = earlier;
#if XPU_IN_LANES
  enum { distance = 1 };
  XPU_EACH_ACCUMULATOR(XPU_FIELD_SHIFT)
#else
  *running = *own;
  earlier = fill;
#endif
  if (XPU_EXCLUSIVE) *own = earlier;
  return 1;
}
#endif

#if XPU_SCANS && XPU_LOOP
#define XPU_USE(count)                                                                                       \
  xpu_prefix(cx, block, count, totals, own) && xpu_store(cx, block, XPU_MASK begin, index, own XPU_INPUTS)
#elif XPU_SCANS
#define XPU_USE(count) xpu_prefix(cx, block, count, totals, own) && (*prefixes++ = *own, 1)
#elif XPU_ORDERED && XPU_IN_LANES
#define XPU_USE(count)                                                                                       \
  ({                                                                                                         \
    xpu_bool fine = 1;                                                                                       \
    XPU_EACH_PART(fine = fine && xpu_fold_lanes(cx, block, mask[part], &total, own[part])) fine;             \
  })
#elif XPU_REDUCES && XPU_IN_LANES
#define XPU_USE(count) xpu_combine_lanes(cx, block, mask, totals, own, 1)
#elif XPU_REDUCES
#define XPU_USE(count) XPU_COMBINE(totals, own)
#else
#define XPU_USE(count) 1
#endif

/* An iteration before the one that faulted may have a fault in its store, so a scan gives those their
 * prefixes. */
#define XPU_USE_BEFORE_FAULT                                                                                 \
  if (XPU_SCANS && XPU_IN_LANES && XPU_CAN_FAULT && XPU_RARELY(cx->fault.site) &&                            \
      cx->fault.iteration > begin) {                                                                         \
    const xpu_fault later = cx->fault;                                                                       \
    const xpu_int sound = later.iteration - begin;                                                           \
    cx->fault.site = 0;                                                                                      \
    XPU_OPEN(sound)                                                                                          \
    (void)(XPU_USE(sound));                                                                                  \
    if (!cx->fault.site) cx->fault = later;                                                                  \
    return 0;                                                                                                \
  }

#define XPU_TAKE(count, body)                                                                                \
  {                                                                                                          \
    xpu_partials own[XPU_PARTS];                                                                             \
    XPU_OPEN(count)                                                                                          \
    if (XPU_TEAMS && !XPU_LOOP) cx->team = begin;                                                            \
    const xpu_bool ran = body(cx, block, XPU_MASK begin, index, own XPU_INPUTS);                             \
    if (hasty && XPU_RARELY(!ran) && !cx->fault.site) break;                                                 \
    if (ran) XPU_USE_BEFORE_FAULT                                                                            \
    XPU_OR_END(ran);                                                                                         \
    stepped = 1;                                                                                             \
    XPU_OR_END(XPU_USE(count));                                                                              \
  }

/* False after a fault, or if the user interrupted. */
XPU_INLINE xpu_bool xpu_run(xpu_context *cx, const char *block, const xpu_axis *axes,
                            const xpu_slot *captured, xpu_int begin, xpu_int end, xpu_slot *partial,
                            xpu_partials *prefixes) {
  XPU_READ_INPUTS;
  const xpu_bool streaming_launch = XPU_IS_LARGE;
  xpu_bool stepped = !XPU_PACKING; /* whether the usual lanes may have a part in the total */
#if XPU_REDUCES
  xpu_partial total = xpu_identity();
  xpu_partials totals[XPU_PARTS];
  XPU_EACH_PART(totals[part] = xpu_spread(total))
#endif
#if XPU_SCALAR_ROWS
  xpu_int counts[XPU_RANK];
  XPU_EACH_AXIS counts[axis] = axes[axis].count;
  const xpu_int columns = counts[XPU_LAST];
  if (begin < end && columns <= XPU_SCALAR_ROWS && columns % XPU_LANES && !XPU_JOINED_AXES &&
      !XPU_JOINS_SHORT_ROWS) {
    xpu_int index[XPU_RANK], position[XPU_RANK], rest = begin;
    XPU_EACH_AXIS position[axis] = rest % counts[axis], rest /= counts[axis];
    while (begin < end) {
      if (xpu_stopped(cx)) return 0;
      XPU_EACH_AXIS index[axis] = axes[axis].first + position[axis] * XPU_STEP(axis);
      const xpu_int length = xpu_update_min(columns - position[XPU_LAST], end - begin),
                    leftmost = index[XPU_LAST];
      const xpu_int rows = length == columns ? XPU_ROWS_AHEAD(columns) : 1;
      for (xpu_int left = rows; left > 0; left--) {
        for (xpu_int stop = begin + length; begin < stop; begin++, index[XPU_LAST] += XPU_STEP(XPU_LAST))
          if (XPU_RARELY(!xpu_scalar_body(cx, block, begin, index, 0 XPU_INPUTS))) return 0;
        index[XPU_LAST] = leftmost, index[XPU_ROW_AXIS] += XPU_STEP(XPU_ROW_AXIS);
      }
      position[XPU_LAST] += length, position[XPU_ROW_AXIS] += rows - 1;
      XPU_CARRY;
    }
    return 1;
  }
#endif
  if (XPU_IS_SHORT_ROW && (XPU_STREAMS_PART_LINES || !XPU_RARELY(XPU_IS_STREAMING))) {
    XPU_EACH_STEP_OF_SHORT_ROW(XPU_TAKE, 0)
  } else if (XPU_IS_SHORT_ROW) {
    XPU_EACH_STEP_OF_SHORT_ROW(XPU_TAKE, 1)
  } else {
    XPU_EACH_STEP(XPU_TAKE)
  }
#if XPU_REDUCES
#if !XPU_IN_LANES
  total = totals[0];
#elif XPU_SCANS || !XPU_ORDERED
  if (stepped) {
    if (!XPU_SCANS) XPU_OR_END(xpu_fold_parts(cx, block, totals));
    xpu_partials lanes = totals[0];
    xpu_partial next;
    enum { lane = XPU_LANES - 1 };
    XPU_EACH_ACCUMULATOR(XPU_FIELD_OF_LANE)
    if (XPU_PACKING) xpu_combine(cx, block, &next, &total);
    total = next;
  }
#endif
  xpu_pack(&total, partial);
#endif
  return 1;
}
#undef XPU_USE

#if XPU_LOOP
XPU_INLINE xpu_bool xpu_team_loop(xpu_context *cx, const char *block, const xpu_axis *axes,
                                  const xpu_slot *captured, xpu_slot *total) {
  xpu_int iterations = 1;
  XPU_EACH_AXIS iterations *= axes[axis].count;
  return xpu_run(cx, block, axes, captured, 0, iterations, total, 0);
}
#undef XPU_MASK
#undef XPU_OPEN
#undef XPU_COMBINE
#endif
