/* Runs the loop of emit/batches.c for a batch of iterations. In each round, all that are still in the loop
 * take the same number of passes, and then close ranks. So what they share, such as a counter, stays a
 * scalar. The results are those of running each step on its own, which is quicker if its lanes finish
 * together.
 *
 * The lists give a value's number, its suffix, and its field in the helper's results. */

enum { XPU_COLUMN = XPU_BATCH + 72, XPU_LONGEST_ROUND = 1 << 12, XPU_LONGEST_REST = 32 };

typedef struct __attribute__((aligned(64))) xpu_batch {
  xpu_int values[XPU_ARGUMENTS][XPU_COLUMN], places[XPU_COLUMN]; /* of those that wait, in order */
  xpu_int finished[XPU_OUTCOMES + 1][XPU_COLUMN];                /* in this round: outcomes, then places */
  xpu_int outcomes[XPU_OUTCOMES][XPU_COLUMN];                    /* by place */
  xpu_int first, waiting;
  xpu_slot shared[XPU_ARGUMENTS];
} xpu_batch;

#define XPU_PART_OF(column, part) XPU_IN_MEMORY(xpu_int, column + at + part * XPU_LANES)
#define XPU_WAITING(k, t, part) xpu_unslot_v##t(XPU_PART_OF(batch->values[k], part))

/* Stores the live lanes side by side, and anything in the rest of a vector after them. */
XPU_INLINE void xpu_close_ranks(xpu_int *to, xpu_vb mask, xpu_vi x) {
#ifdef __AVX512F__
  XPU_EACH_PIECE(vi, xpu_piece_vi closed; __asm__("vpcompressq %1, %0%{%2%}%{z%}"
                                                  : "=v"(closed)
                                                  : "v"(XPU_PIECE(vi, x)), "Yk"(XPU_PIECE_MASK));
                 __builtin_memcpy(to + (piece ? __builtin_popcount(mask & 0xff) : 0), &closed, sizeof closed))
#else
#define XPU_CLOSE_UP(lane, bits) to[__builtin_popcount(bits & ((1u << lane) - 1))] = x[lane]
  XPU_LANE_LIST(XPU_CLOSE_UP, xpu_bits(mask));
#endif
}

#define XPU_JOIN_VALUE(k, ...) xpu_close_ranks(batch->values[k] + at, mask, values[k]);
XPU_INLINE void xpu_join_batch(xpu_batch *batch, xpu_vb mask, xpu_int iteration, int part,
                               const xpu_vi *values) {
  const xpu_int at = batch->waiting;
  xpu_close_ranks(batch->places + at, mask, xpu_ramp(iteration - batch->first, 1, part));
  XPU_EACH_STATE(XPU_JOIN_VALUE)
  XPU_EACH_CONSTANT(XPU_JOIN_VALUE)
  batch->waiting = at + __builtin_popcount(xpu_bits(mask));
}

#define XPU_READ_OUTCOME(k, t, field)                                                                        \
  out[part].field = xpu_unslot_v##t(XPU_PART_OF(batch->outcomes[k], part));
XPU_INLINE void xpu_read_outcome(const xpu_batch *batch, xpu_int iteration, int part,
                                 XPU_HELPER_RESULTS *out) {
  const xpu_int at = iteration - batch->first;
  XPU_EACH_OUTCOME(XPU_READ_OUTCOME)
}

#define XPU_KEEP_STATE(k, t, field)                                                                          \
  xpu_close_ranks(batch->values[k] + kept, goes_on, xpu_slot_v##t(own.field));
#define XPU_KEEP_CONSTANT(k, ...)                                                                            \
  xpu_close_ranks(batch->values[k] + kept, goes_on, XPU_PART_OF(batch->values[k], part));
#define XPU_KEEP_SHARED(k, t, field)                                                                         \
  shared[k] = xpu_slot_##t(xpu_lane_v##t(own.field, __builtin_ctz(xpu_bits(goes_on))));
#define XPU_KEEP_OUTCOME(k, t, field)                                                                        \
  xpu_close_ranks(batch->finished[k] + finished, ends, xpu_slot_v##t(own.field));
#define XPU_SORT_OUT                                                                                         \
  const XPU_HELPER_RESULTS own = out[part];                                                                  \
  const xpu_vb live = xpu_first_lanes(batch->waiting - at - part * XPU_LANES);                               \
  const xpu_vb goes_on = live & own.v0, ends = live & ~own.v0;                                               \
  const xpu_vi places = XPU_PART_OF(batch->places, part);                                                    \
  xpu_close_ranks(batch->places + kept, goes_on, places);                                                    \
  xpu_close_ranks(batch->finished[XPU_OUTCOMES] + finished, ends, places);                                   \
  XPU_EACH_STATE(XPU_KEEP_STATE)                                                                             \
  XPU_EACH_CONSTANT(XPU_KEEP_CONSTANT)                                                                       \
  XPU_EACH_OUTCOME(XPU_KEEP_OUTCOME)                                                                         \
  if (!kept && xpu_any(goes_on)) {                                                                           \
    XPU_EACH_SHARED_STATE(XPU_KEEP_SHARED)                                                                   \
  }                                                                                                          \
  kept += __builtin_popcount(xpu_bits(goes_on)), finished += __builtin_popcount(xpu_bits(ends))
#define XPU_SHARE(k, ...) batch->shared[k] = shared[k];
#define XPU_DELIVER(k, ...) batch->outcomes[k][place] = batch->finished[k][at];

/* After a fault, which moves to `lowest`, only the iterations before it go on. */
XPU_INLINE void xpu_run_round(xpu_context *cx, const char *block, xpu_batch *XPU_RESTRICT batch,
                              xpu_int passes, xpu_fault *lowest) {
  xpu_int kept = 0, finished = 0;
  xpu_slot shared[XPU_ARGUMENTS] = {0};
  for (xpu_int at = 0; at < batch->waiting; at += XPU_WIDTH) {
    xpu_vb mask[XPU_PARTS];
    XPU_HELPER_RESULTS out[XPU_PARTS];
    XPU_EACH_PART(mask[part] = xpu_first_lanes(batch->waiting - at - part * XPU_LANES))
    const xpu_bool ran = XPU_HELPER(cx, block, mask, at, out XPU_RESUMED);
    if (XPU_CAN_FAULT && XPU_RARELY(cx->fault.site)) {
      batch->waiting = cx->fault.iteration;
      cx->fault.iteration = batch->first + batch->places[batch->waiting];
      if (!lowest->site || cx->fault.iteration < lowest->iteration) *lowest = cx->fault;
      cx->fault.site = 0;
    }
    if (XPU_RARELY(!ran)) break;
    XPU_EACH_PART(XPU_SORT_OUT)
  }
  for (xpu_int at = 0; at < finished; at++) {
    const xpu_int place = batch->finished[XPU_OUTCOMES][at];
    XPU_EACH_OUTCOME(XPU_DELIVER)
  }
  XPU_EACH_SHARED_STATE(XPU_SHARE)
  batch->waiting = kept;
}

/* How many steps the waiting iterations came from. */
XPU_INLINE xpu_int xpu_steps_waiting(const xpu_batch *batch) {
  xpu_int steps = 1;
  for (xpu_int at = 0; at < batch->waiting - 1; at += XPU_LANES) {
    const xpu_vi apart = XPU_PART_OF(batch->places, 0) ^ XPU_PART_OF(batch->places + 1, 0);
    steps += __builtin_popcount(
        xpu_bits(xpu_first_lanes(batch->waiting - 1 - at) & xpu_le_vi(xpu_splat_vi(XPU_WIDTH), apart)));
  }
  return steps;
}

/* After a batch that did not pay, some stretches do without, and more each time. Threads may disagree. */
static struct { int left, next; } xpu_rest;
#define XPU_REST(field) __atomic_load_n(&xpu_rest.field, __ATOMIC_RELAXED)
#define XPU_SET_REST(field, value) __atomic_store_n(&xpu_rest.field, value, __ATOMIC_RELAXED)

XPU_INLINE xpu_batch *xpu_start_batch(void *scratch, xpu_int first, xpu_int count) {
  if (count <= 2 * XPU_WIDTH) return 0;
  const int rest = XPU_REST(left);
  if (rest > 0) return XPU_SET_REST(left, rest - 1), (xpu_batch *)0;
  xpu_batch *batch = scratch;
  batch->first = first, batch->waiting = 0;
  return batch;
}

/* Returns the lowest fault, or none. XPU_ROUND_COST and `gain` count sixteenths of a pass. */
static xpu_fault xpu_run_batch(xpu_context *cx, const char *block, xpu_batch *batch) {
  enum { SHORTEST_ROUND = XPU_ROUND_COST / 3 + 1 };
  xpu_fault lowest = cx->fault;
  cx->fault.site = 0;
  xpu_int gain = -XPU_ROUND_COST * (batch->waiting / XPU_WIDTH);
  for (xpu_int passes = SHORTEST_ROUND, before; (before = batch->waiting) && !xpu_stopped(cx);) {
    const xpu_int steps = (before + XPU_WIDTH - 1) / XPU_WIDTH;
    gain += (xpu_steps_waiting(batch) - steps) * passes * 8 - steps * XPU_ROUND_COST;
    xpu_run_round(cx, block, batch, steps > 1 ? passes : -1, &lowest);
    if (batch->waiting > before - before / 8)
      passes += passes < XPU_LONGEST_ROUND ? passes : 0;
    else if (batch->waiting < before / 2 && passes > SHORTEST_ROUND)
      passes /= 2;
  }
  const int rest = gain > 0 ? 0 : XPU_REST(next);
  XPU_SET_REST(left, rest);
  XPU_SET_REST(next, gain > 0 ? 0 : rest < XPU_LONGEST_REST ? 2 * rest + 1 : rest);
  return lowest;
}

/* For cpu_steps.h, around the steps from `begin` up to `stop`. Those before a fault still run to their end.
 */
#undef XPU_BATCH_BYTES
#undef XPU_LONGEST_STEPS
#undef XPU_BEFORE_STEPS
#undef XPU_AFTER_STEPS
#define XPU_BATCH_BYTES sizeof(xpu_batch)
#define XPU_LONGEST_STEPS XPU_BATCH
#define XPU_BEFORE_STEPS                                                                                     \
  xpu_batch *const batch = xpu_start_batch(cx->scratch + XPU_SCRATCH_BYTES, begin, length);                  \
  xpu_fault xpu_lowest_fault = {0};                                                                          \
  if (batch) {                                                                                               \
    const xpu_bool entering = 1;                                                                             \
    const xpu_int first_index = index[XPU_LAST];                                                             \
    for (xpu_int at = begin; at < stop && !cx->fault.site; at += XPU_WIDTH) {                                \
      XPU_OPEN(stop - at)                                                                                    \
      xpu_body(cx, block, mask, at, index, 0 XPU_INPUTS);                                                    \
      index[XPU_LAST] += XPU_WIDTH * step;                                                                   \
    }                                                                                                        \
    index[XPU_LAST] = first_index;                                                                           \
    xpu_lowest_fault = xpu_run_batch(cx, block, batch);                                                      \
    if (XPU_RARELY(xpu_stopped(cx))) return 0;                                                               \
    if (XPU_RARELY(xpu_lowest_fault.site)) stop = xpu_lowest_fault.iteration;                                \
  }
#define XPU_AFTER_STEPS                                                                                      \
  if (XPU_RARELY(xpu_lowest_fault.site)) return cx->fault = xpu_lowest_fault, 0;
