/* The entry points of a CPU kernel, which follow the launch's own loop. */

#define XPU_PREFIXES ((xpu_partials *)(cx->scratch + XPU_SCRATCH_BYTES))
#define XPU_PREFIX_BYTES                                                                                     \
  (XPU_SCANS * XPU_LONGEST_SCAN / (XPU_RANK > 1 ? 1 : XPU_WIDTH) * sizeof(xpu_partials))

#if XPU_LANES > 1
#define XPU_END_STREAMING                                                                                    \
  if (XPU_TEAM_LOOPS || cx->iterations >= XPU_STREAMS_FROM) xpu_end_streaming()
#else
#define XPU_END_STREAMING
#endif

static void XPU_SYMBOL(xpu_context *cx, xpu_int begin, xpu_int end, xpu_slot *partial) {
  xpu_run(cx, cx->block, (const xpu_axis *)cx->block, 0, begin, end, partial, XPU_PREFIXES);
  if (XPU_TEAMS && cx->fault.site) cx->fault.iteration = cx->team;
  XPU_END_STREAMING;
}

#if XPU_SCANS
#define XPU_TAKE_PREFIX(count, body)                                                                         \
  {                                                                                                          \
    xpu_partials total = carried;                                                                            \
    XPU_OPEN(count)                                                                                          \
    XPU_OR_END(XPU_COMBINE(&total, prefixes++));                                                             \
    XPU_OR_END(xpu_store(cx, block, XPU_MASK begin, index, &total XPU_INPUTS));                              \
  }

XPU_INLINE xpu_bool xpu_store_prefixes(xpu_context *cx, xpu_int begin, xpu_int end,
                                       const xpu_partials carried) {
  const char *const block = cx->block;
  const xpu_axis *const axes = (const xpu_axis *)block;
  const xpu_partials *prefixes = XPU_PREFIXES;
  XPU_READ_INPUTS;
  const xpu_bool streaming_launch = XPU_IS_LARGE;
  XPU_EACH_STEP(XPU_TAKE_PREFIX)
  return 1;
}

static void xpu_store_stretch(xpu_context *cx, xpu_int begin, xpu_int end, const xpu_slot *before) {
  xpu_store_prefixes(cx, begin, end, xpu_spread(xpu_unpack(before)));
  XPU_END_STREAMING;
}
#endif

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
#if XPU_LANES > 1
/* Moves `k` on by whole vectors. It stops before one in which a result does not fit. */
#define XPU_MERGE_VECTORS(descriptor, rank, size, T, t, update, identity, site, least, greatest, load,       \
                          store)                                                                             \
  for (char *const lowest = xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank);                     \
       k + XPU_LANES <= end; k += XPU_LANES) {                                                               \
    char *address = lowest + (k - start) * sizeof(T);                                                        \
    const xpu_vi bits = XPU_IN_MEMORY(xpu_int, copies + k);                                                  \
    const xpu_vb used = ~xpu_eq_vi(bits, xpu_splat_vi(xpu_slot_##t(identity).i));                            \
    const __auto_type old = load(used, address, 0);                                                          \
    const xpu_v##t merged = xpu_merge_##update(t, __builtin_convertvector(old, xpu_v##t), (xpu_v##t)bits);   \
    const xpu_vb fits =                                                                                      \
        xpu_le_vi(xpu_splat_vi(least), (xpu_vi)merged) & xpu_le_vi((xpu_vi)merged, xpu_splat_vi(greatest));  \
    if (site && xpu_any(used & ~fits)) break;                                                                \
    store(used, address, 0, __builtin_convertvector(merged, __typeof__(old)));                               \
  }
#else
#define XPU_MERGE_VECTORS(...)
#endif

/* A copy overruns into the next, which is cleared after it. */
#ifdef __AVX512F__
#define XPU_CLEARED 8
#else
#define XPU_CLEARED 4 /* GCC would clear more than a register slot by slot */
#endif
typedef xpu_int xpu_line __attribute__((vector_size(8 * XPU_CLEARED), aligned(8)));
#define XPU_CLEAR_LINES(number, descriptor, rank, size, T, t, update, identity, ...)                         \
  XPU_NEXT_COPY(descriptor, rank, size, T);                                                                  \
  for (xpu_int k = start; k < stop; k += XPU_CLEARED)                                                        \
    XPU_AT(xpu_line, copies + k) = (xpu_line){0} + xpu_slot_##t(identity).i;
static void xpu_clear_copies(xpu_context *cx) {
  const char *const block = cx->block;
  xpu_slot *const copies = xpu_private(cx);
  XPU_EACH_COPY(XPU_CLEAR_LINES)
}

#define XPU_MERGE_SHARE(number, descriptor, rank, size, T, t, update, identity, site, least, greatest, load, \
                        store)                                                                               \
  {                                                                                                          \
    XPU_NEXT_COPY(descriptor, rank, size, T);                                                                \
    const xpu_int slots = stop - start;                                                                      \
    xpu_int k = start + slots * share / shares, end = start + slots * (share + 1) / shares;                  \
    XPU_MERGE_VECTORS(descriptor, rank, size, T, t, update, identity, site, least, greatest, load, store)    \
    for (; k < end; k++)                                                                                     \
      XPU_MERGE_SLOT(xpu_private_update, descriptor, rank, size, T, t, update, identity, site, least,        \
                     greatest)                                                                               \
  }
static void xpu_merge_copies(xpu_context *XPU_RESTRICT cx, const char *XPU_RESTRICT block, int share,
                             int shares) {
  const xpu_slot *const copies = xpu_private(cx);
  XPU_EACH_COPY(XPU_MERGE_SHARE)
}
#endif

const xpu_cpu_entry xpu_entry = {
    .run_stretch = XPU_SYMBOL,
#if XPU_REDUCES
    .combine_slots = xpu_combine_slots,
    .finish_slots = xpu_finish_slots,
#endif
#if XPU_SCANS
    .store_stretch = xpu_store_stretch,
#endif
#if XPU_PRIVATES
    .private_slots = xpu_private_slots,
    .clear_private = xpu_clear_copies,
    .merge_private = xpu_merge_copies,
    .in_place_shares = XPU_IN_PLACE_SHARES,
#endif
    .width = XPU_WIDTH,
    .streams_from = XPU_STREAMS_FROM,
    .tiled_rank = XPU_TILED * XPU_RANK,
    .tiled_by = XPU_TILED_BY,
    .shared_bytes = XPU_SHARED_BYTES,
    .scratch_bytes = XPU_SCRATCH_BYTES + XPU_PREFIX_BYTES + XPU_BATCH_BYTES,
};
