/* How the CPU takes a loop's iterations: row by row, in steps of XPU_WIDTH. Which lane takes which iteration
 * of a reduction depends only on where a stretch begins. These macros serve every loop of a kernel. */

/* Between two looks at whether the user interrupted. */
enum { XPU_LONGEST_RUN = 1 << 14 };

/* Unless cpu_batches.h or cpu_bands.h has other plans. */
#define XPU_BATCH_BYTES 0
#define XPU_LONGEST_STEPS XPU_LONGEST_RUN
#define XPU_BEFORE_ROWS
#define XPU_BEFORE_STEPS
#define XPU_AFTER_STEPS
#define XPU_MAY_LEAD 1

#define xpu_partials XPU_OF_LOOP(xpu_partials)
#define xpu_combine_lanes XPU_OF_LOOP(xpu_combine_lanes)
#define xpu_spread XPU_OF_LOOP(xpu_spread)
#define xpu_fold_lanes XPU_OF_LOOP(xpu_fold_lanes)
#define xpu_sweep_lanes XPU_OF_LOOP(xpu_sweep_lanes)
#define xpu_fold_parts XPU_OF_LOOP(xpu_fold_parts)
#define xpu_prefix XPU_OF_LOOP(xpu_prefix)
#define xpu_run XPU_OF_LOOP(xpu_run)

#define XPU_WIDTH (XPU_IN_LANES ? XPU_LANES * XPU_PARTS : 1)
#define XPU_LAST (XPU_RANK - 1)
#define XPU_ROW_AXIS (XPU_LAST - (XPU_RANK > 1))
#define XPU_EACH_AXIS _Pragma("GCC unroll 8") for (int axis = XPU_LAST; axis >= 0; axis--)
#define XPU_STEP(axis) (XPU_UNIT_STEPS >> (axis)&1 ? 1 : axes[axis].step)

#define XPU_VECTOR_FIELD(k, t, identity) xpu_v##t v##k;
#define XPU_FIELD_OF_LANE(k, t, identity) next.v##k = xpu_lane_v##t(lanes.v##k, lane);
#define XPU_FIELD_SPREAD(k, t, identity) lanes.v##k = xpu_splat_v##t(partial.v##k);

#define XPU_FIELD_SHIFT(k, t, identity) earlier.v##k = xpu_shift_v##t(own->v##k, fill.v##k, distance);
#define XPU_FIELD_LAST(k, t, identity) last.v##k = xpu_splat_v##t(xpu_lane_v##t(own->v##k, count - 1));

/* Combines each lane of the first part with the one so far before it. The other parts are masked off. */
#define XPU_DOUBLE_REACH(lanes)                                                                              \
  if (lanes < XPU_LANES) {                                                                                   \
    enum { distance = lanes < XPU_LANES ? lanes : 0 };                                                       \
    XPU_EACH_ACCUMULATOR(XPU_FIELD_SHIFT)                                                                    \
    XPU_EACH_PART(before[part] = earlier)                                                                    \
    XPU_OR_END(xpu_combine_lanes(cx, block, mask, before, own, 0));                                          \
    *own = *before;                                                                                          \
  }

/* Combines each of the first parts with the one so far after it. In a loop, GCC would keep all totals in
 * memory. */
#define XPU_HALVE_PARTS(distance)                                                                            \
  if (distance < XPU_PARTS) {                                                                                \
    XPU_EACH_PART(later[part] = totals[part < distance ? (part + distance) % XPU_PARTS : part],              \
                  mask[part] = part < distance ? XPU_ALL : XPU_NONE)                                         \
    XPU_OR_END(XPU_COMBINE(totals, later));                                                                  \
  }

/* How many iterations bring the leading store to a boundary between vectors. A short row is not worth it. */
#define XPU_LEAD                                                                                             \
  (XPU_REDUCES || !XPU_MAY_LEAD || stop - begin < 8 * XPU_WIDTH                                              \
       ? 0                                                                                                   \
       : (xpu_int)(-(xpu_uint)XPU_LEADING_ADDRESS / XPU_LEADING_SIZE % XPU_LANES))

/* For how many more iterations `x`, which goes up by `stride` in each, stays within `room` and does not wrap
 * round. */
#define XPU_UP_TO(from, to) ((xpu_uint)(to) - (xpu_uint)(from))
XPU_INLINE xpu_int xpu_reach(xpu_int x, xpu_uint room, int stride) {
  room = xpu_update_min(room, XPU_UP_TO(x, XPU_GREATEST)) / stride;
  return xpu_update_min(room, XPU_LONGEST_RUN);
}

/* A line of memory that is written partly round the cache and partly through it takes as long as dozens of
 * others. So where a vector is less than a line, the whole lines of a row run apart from its ends. */
#define XPU_MINDS_LINES (XPU_STREAMS_PART_LINES && (XPU_HAS_ROWS || XPU_LOOP) && XPU_IS_STREAMING)
#define XPU_NEXT_ROW_SPLITS_LINE                                                                             \
  ({                                                                                                         \
    index[XPU_ROW_AXIS] += XPU_STEP(XPU_ROW_AXIS);                                                           \
    const xpu_uint next = (xpu_uint)XPU_LEADING_ADDRESS;                                                     \
    index[XPU_ROW_AXIS] -= XPU_STEP(XPU_ROW_AXIS);                                                           \
    next % 64;                                                                                               \
  })
/* Whether an output is at the middle of a line where the leading store comes to its boundary. */
#define XPU_STRADDLES(address)                                                                               \
  (((xpu_uint)(address) + -(xpu_uint)XPU_LEADING_ADDRESS % (XPU_MINDS_LINES ? 64 : 32)) % 64 == 32)
/* Shortens a stretch of a row to its whole lines, and then says so; or to what comes before those. */
XPU_INLINE xpu_bool xpu_cut_at_lines(const char *first, int size, xpu_int row, xpu_int *length) {
  enum { SHORTEST_CUT_ROW = 128 };
  const xpu_int line = 64 / size, head = -(xpu_uint)first / size % line, tail = *length % line;
  if (row < SHORTEST_CUT_ROW || *length < line) return !head && !tail;
  *length = head ? head : *length - tail;
  for (int k = 0; !head && k < 2; k++) __builtin_prefetch(first + *length * size + 64 * k);
  return !head;
}

/* Runs take(count, body) for each step from `begin` up to `end`, with `index` at the step's first iteration.
 * A loop may have a copy in which the count is a constant, and so are the masks; if it is small, one for each
 * value of `streaming`. Those are `hasty`: they may break off a step that has had no effect and reported no
 * fault, which the general copy then takes. Of the `reach` iterations after a step's first, xpu_survey says
 * how many an interior copy may take with the same `findings`. */
#define XPU_EACH_STEP(take)                                                                                  \
  xpu_int counts[XPU_RANK], position[XPU_RANK] = {0}, index[XPU_RANK], rest = begin;                         \
  XPU_EACH_AXIS counts[axis] = axes[axis].count;                                                             \
  const int first_joined = XPU_LAST - XPU_JOINED_AXES;                                                       \
  XPU_EACH_AXIS if (first_joined <= axis && axis < XPU_LAST) counts[XPU_LAST] *= counts[axis],               \
      counts[axis] = 1;                                                                                      \
  XPU_EACH_AXIS if (rest) {                                                                                  \
    position[axis] = axis ? rest % counts[axis] : rest;                                                      \
    if (axis) rest /= counts[axis];                                                                          \
  }                                                                                                          \
  const xpu_int step = XPU_STEP(XPU_LAST), row = counts[XPU_LAST];                                           \
  xpu_int setbacks = 0, retry = 0; /* an interior copy that keeps failing is tried less and less often */    \
  while (begin < end) {                                                                                      \
    if (XPU_RARELY(xpu_stopped(cx))) return 0;                                                               \
    XPU_JOINED_STEPS(take)                                                                                   \
    xpu_int length = end - begin < XPU_LONGEST_STEPS ? end - begin : XPU_LONGEST_STEPS;                      \
    if (XPU_HAS_ROWS && length > row - position[XPU_LAST]) length = row - position[XPU_LAST];                \
    if (XPU_LOOP && row <= XPU_LONGEST_RUN && !XPU_MINDS_LINES)                                              \
      length = row; /* the same, in a form that the compiler can see */                                      \
    XPU_EACH_AXIS index[axis] = axes[axis].first + position[axis] * XPU_STEP(axis);                          \
    xpu_bool streams = XPU_IS_STREAMING;                                                                     \
    if (XPU_RARELY(XPU_MINDS_LINES))                                                                         \
      streams = xpu_cut_at_lines((const char *)XPU_LEADING_ADDRESS, XPU_LEADING_SIZE, row, &length);         \
    if (streams && XPU_LEAVES_LINES_OPEN) streams = 0;                                                       \
    const xpu_int rows =                                                                                     \
        XPU_HAS_ROWS && length == row && !(XPU_MINDS_LINES && streams && XPU_NEXT_ROW_SPLITS_LINE)           \
            ? XPU_ROWS_AHEAD(row)                                                                            \
            : 1;                                                                                             \
    XPU_BEFORE_ROWS                                                                                          \
    for (xpu_int left = rows, leftmost = index[XPU_LAST]; left > 0; left--) {                                \
      XPU_STEPS_OF_ROW(take)                                                                                 \
      if (XPU_HAS_ROWS) index[XPU_LAST] = leftmost, index[XPU_ROW_AXIS] += XPU_STEP(XPU_ROW_AXIS);           \
    }                                                                                                        \
    position[XPU_LAST] += length, position[XPU_ROW_AXIS] += rows - 1;                                        \
    XPU_CARRY;                                                                                               \
  }
/* A team's loop of a few steps has no time to look for Ctrl-C, for a boundary or for another copy. */
#define XPU_IS_SHORT_ROW                                                                                     \
  (XPU_LOOP && XPU_RANK == 1 && XPU_IN_LANES && XPU_SMALL && !XPU_PACKING && !XPU_HAS_INTERIOR_COPY &&       \
   end < 8 * XPU_WIDTH && !(XPU_STREAMS_PART_LINES && XPU_IS_STREAMING && end >= 6 * XPU_LANES))
#define XPU_EACH_STEP_OF_SHORT_ROW(take, streamed)                                                           \
  const xpu_bool streaming = streamed, hasty = 0;                                                            \
  const xpu_int step = XPU_STEP(0);                                                                          \
  xpu_int index[XPU_RANK] = {axes->first};                                                                   \
  for (; begin <= end - XPU_WIDTH; XPU_ADVANCE(XPU_WIDTH)) take(XPU_WIDTH, xpu_body);                        \
  for (; begin < end; begin = end) take(end - begin, xpu_body);
/* Takes whole steps across short rows, as far as the end of their plane. */
#define XPU_JOINS_SHORT_ROWS                                                                                 \
  (XPU_HAS_JOINED_COPY && XPU_HAS_WHOLE_COPY && counts[XPU_LAST] < XPU_LANES &&                              \
   counts[XPU_ROW_AXIS] >= XPU_WIDTH)
#define XPU_JOINED_STEPS(take)                                                                               \
  if (XPU_JOINS_SHORT_ROWS) {                                                                                \
    const xpu_int from = begin,                                                                              \
                  in_plane = (counts[XPU_ROW_AXIS] - position[XPU_ROW_AXIS]) * row - position[XPU_LAST];     \
    const xpu_int last = begin + xpu_update_min(xpu_update_min(end - begin, in_plane), XPU_LONGEST_RUN) - 1; \
    XPU_EACH_AXIS index[axis] = axes[axis].first + position[axis] * XPU_STEP(axis);                          \
    XPU_WHOLE_STEPS(take, XPU_IS_STREAMING, xpu_joined_body)                                                 \
    if (begin > from) {                                                                                      \
      const xpu_int column = position[XPU_LAST] + begin - from;                                              \
      position[XPU_ROW_AXIS] += column / row, position[XPU_LAST] = column % row;                             \
      XPU_CARRY;                                                                                             \
      continue;                                                                                              \
    }                                                                                                        \
  }
#define XPU_STEPS_OF_ROW(take)                                                                               \
  xpu_int stop = begin + length;                                                                             \
  XPU_BEFORE_STEPS                                                                                           \
  if (!XPU_PACKS_INTERIOR) {                                                                                 \
    XPU_PACKED_STEPS                                                                                         \
  }                                                                                                          \
  for (xpu_int count = XPU_LEAD; begin < stop; count = 0) {                                                  \
    if (XPU_HAS_WHOLE_COPY && !count && (!XPU_HAS_INTERIOR_COPY || begin >= retry)) {                        \
      xpu_int findings[XPU_FINDINGS + 1];                                                                    \
      const xpu_int from = begin, last = begin + xpu_survey(stop - begin - 1, begin, index XPU_INPUTS);      \
      if (XPU_PACKS_INTERIOR) {                                                                              \
        const xpu_int stop = last + 1;                                                                       \
        XPU_PACKED_STEPS                                                                                     \
      }                                                                                                      \
      if (XPU_SMALL && XPU_RARELY(streams))                                                                  \
        XPU_WHOLE_STEPS(take, 1, xpu_whole_body)                                                             \
      else                                                                                                   \
        XPU_WHOLE_STEPS(take, !XPU_SMALL && streams, xpu_whole_body)                                         \
      if (XPU_HAS_INTERIOR_COPY)                                                                             \
        setbacks = begin == from ? setbacks + 1 : 0, retry = begin + setbacks / 4 * XPU_WIDTH;               \
    }                                                                                                        \
    if (begin == stop) break;                                                                                \
    if (!count) count = XPU_WIDTH == 1 || stop - begin > XPU_WIDTH ? XPU_WIDTH : stop - begin;               \
    {                                                                                                        \
      const xpu_bool streaming = !XPU_SMALL && streams, hasty = 0;                                           \
      take(count, xpu_body);                                                                                 \
    }                                                                                                        \
    XPU_ADVANCE(count);                                                                                      \
  }                                                                                                          \
  XPU_AFTER_STEPS
/* Whole rows follow each other with little work in between, which counts where they are short. */
#define XPU_HAS_ROWS (XPU_RANK > 1 && !XPU_FLAT)
#define XPU_ROWS_AHEAD(row)                                                                                  \
  xpu_update_min(counts[XPU_ROW_AXIS] - position[XPU_ROW_AXIS],                                              \
                 xpu_update_min(end - begin, XPU_LONGEST_STEPS) / row)
#define XPU_WHOLE_STEPS(take, streamed, body)                                                                \
  for (const xpu_bool streaming = streamed, hasty = 1; begin <= last - (XPU_WIDTH - 1);                      \
       XPU_ADVANCE(XPU_WIDTH), XPU_KEEP_ONE_INDEX)                                                           \
  take(XPU_WIDTH, body)
/* GCC would give each row of a stencil a pointer of its own, which is a tenth slower than one index for all.
 */
#define XPU_KEEP_ONE_INDEX                                                                                   \
  ({                                                                                                         \
    if (XPU_IN_LANES && XPU_SMALL && !XPU_HAS_INTERIOR_COPY && (XPU_HAS_ROWS || XPU_LOOP) &&                 \
        !__builtin_constant_p(row))                                                                          \
      XPU_HIDE_INTEGER(index[XPU_LAST]);                                                                     \
  })
#define XPU_IS_LARGE                                                                                         \
  (XPU_LOOP ? (double)end * cx->iterations >= XPU_STREAMS_FROM : cx->iterations >= XPU_STREAMS_FROM)
#define XPU_IS_STREAMING ((XPU_MAY_STREAM && streaming_launch) || XPU_HAS_FAR_ARRAY)
#define XPU_CARRY                                                                                            \
  XPU_EACH_AXIS if (axis && position[axis] == counts[axis]) position[axis] = 0, position[axis - 1]++
#define XPU_ADVANCE(count) (begin += count, index[XPU_LAST] += count * step)

#define XPU_OR_END(succeeds)                                                                                 \
  if (XPU_RARELY(!(succeeds) || (XPU_IN_LANES && XPU_CAN_FAULT && cx->fault.site))) return 0
