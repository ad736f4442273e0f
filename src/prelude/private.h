/* Accumulated arrays: the check of a narrow integer, and private copies.
 *
 * A copy has a slot for each place where its scalar could be in the bytes that the array spans, so that
 * narrow integers add up in 64 bits. Merging skips the slots that still hold the identity, and so touches
 * only what the kernel did. The large arrays of a launch may go without copies, and so not cost the small
 * ones theirs. XPU_EACH_PRIVATE gives a copy's number, the array's descriptor, rank and element size, the
 * scalar's type, the slot's suffix, the update and its identity, the site and limits of the check, and the
 * functions that load and store the scalar in lanes. */

XPU_INLINE xpu_bool xpu_fits(xpu_context *cx, xpu_int iteration, xpu_int site, xpu_int value, xpu_int least,
                             xpu_int greatest) {
  if (least <= value && value <= greatest) return 1;
  xpu_report(cx, iteration, site, xpu_slot_i(value), xpu_slot_i(least), xpu_slot_i(greatest));
  return 0;
}

#if XPU_PRIVATES
/* The bytes between the elements of a row, if it has eight; else 0. */
XPU_INLINE xpu_int xpu_spacing(const char *descriptor, int rank) {
  const xpu_dim *row = xpu_dims(descriptor) + rank - 1;
  return row->extent >= 8 ? xpu_abs_i(row->stride) : 0;
}

/* The bytes that an array spans if those are `below` the bound for copies, or else 0. */
XPU_INLINE xpu_int xpu_copied_span(xpu_int below, const char *descriptor, int rank, xpu_int size) {
  const xpu_int span = xpu_span(descriptor, rank, size);
  return span < below ? span : 0;
}

#define XPU_SLOTS_OF(below, descriptor, rank, size, T)                                                       \
  (xpu_copied_span(below, descriptor, rank, size) / (xpu_int)sizeof(T))
#define XPU_PLUS_SLOTS(number, descriptor, rank, size, T, ...) +XPU_SLOTS_OF(below, descriptor, rank, size, T)
XPU_INLINE xpu_int xpu_private_slots(const char *block, xpu_int below) {
  return XPU_EACH_PRIVATE(XPU_PLUS_SLOTS);
}

/* Where the copy that begins at `slot` has the element with the lowest address. */
XPU_INLINE char *xpu_private_start(xpu_context *cx, xpu_int slot, const char *descriptor, int rank) {
  if (xpu_in_place(cx)) return xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank);
  return (char *)((xpu_uint)xpu_private(cx) + slot * sizeof(xpu_slot));
}

/* Runs `X` for each copy, whose slots are from `start` up to `stop`. */
#define XPU_EACH_COPY(X)                                                                                     \
  xpu_int start, stop = 0;                                                                                   \
  XPU_EACH_PRIVATE(X)
#define XPU_NEXT_COPY(...) start = stop, stop += XPU_SLOTS_OF(xpu_copied_below(cx), __VA_ARGS__)
#define XPU_EACH_SLOT(...)                                                                                   \
  XPU_NEXT_COPY(__VA_ARGS__);                                                                                \
  for (xpu_int k = start + first; k < stop; k += step)

#define XPU_CLEAR(number, descriptor, rank, size, T, t, update, identity, ...)                               \
  XPU_EACH_SLOT(descriptor, rank, size, T) xpu_private(cx)[k] = xpu_slot_##t(identity);
XPU_INLINE void xpu_clear_private(xpu_context *cx, const char *block, xpu_int first,
                                  xpu_int step){XPU_EACH_COPY(XPU_CLEAR)}

/* Applies slot `k` to its place by `apply`, which is called as xpu_atomic is. */
#define XPU_MERGE_SLOT(apply, descriptor, rank, size, T, t, update, identity, site, least, greatest)         \
  if (xpu_private(cx)[k].i != xpu_slot_##t(identity).i) {                                                    \
    char *address = xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank) + (k - start) * sizeof(T);   \
    xpu_##t value = xpu_unslot_##t(xpu_private(cx)[k]), old = apply(update, T, address, value);              \
    if (site) xpu_fits(cx, -1, site, (xpu_int)xpu_update_##update(old, value), least, greatest);             \
  }
#define XPU_MERGE(number, descriptor, rank, size, T, t, update, identity, site, least, greatest, load,       \
                  store)                                                                                     \
  XPU_EACH_SLOT(descriptor, rank, size, T)                                                                   \
  XPU_MERGE_SLOT(xpu_atomic, descriptor, rank, size, T, t, update, identity, site, least, greatest)
XPU_INLINE void xpu_merge_private(xpu_context *cx, const char *block, xpu_int first, xpu_int step) {
  XPU_EACH_COPY(XPU_MERGE)
}
#endif
