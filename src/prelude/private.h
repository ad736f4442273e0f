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

#define XPU_SLOTS_OF(number, descriptor, rank, size, T, ...)                                                 \
  +(number < copies ? xpu_copied_span(below, descriptor, rank, size) / (xpu_int)sizeof(T) : 0)
XPU_INLINE xpu_int xpu_slots_of_first(const char *block, xpu_int below, int copies) {
  return XPU_EACH_PRIVATE(XPU_SLOTS_OF);
}
XPU_INLINE xpu_int xpu_private_slots(const char *block, xpu_int below) {
  return xpu_slots_of_first(block, below, XPU_PRIVATES);
}
#define XPU_FIRST_SLOT(number) xpu_slots_of_first(block, xpu_copied_below(cx), number)

/* Where a copy has the element with the lowest address. */
XPU_INLINE char *xpu_private_start(xpu_context *cx, const char *block, int number, const char *descriptor,
                                   int rank) {
  if (xpu_in_place(cx)) return xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank);
  return (char *)((xpu_uint)xpu_private(cx) + XPU_FIRST_SLOT(number) * sizeof(xpu_slot));
}

#define XPU_EACH_SLOT(number)                                                                                \
  for (xpu_int start = XPU_FIRST_SLOT(number), end = XPU_FIRST_SLOT(number + 1), k = start + first; k < end; \
       k += step)

#define XPU_CLEAR(number, descriptor, rank, size, T, t, update, identity, ...)                               \
  XPU_EACH_SLOT(number) xpu_private(cx)[k] = xpu_slot_##t(identity);
XPU_INLINE void xpu_clear_private(xpu_context *cx, const char *block, xpu_int first,
                                  xpu_int step){XPU_EACH_PRIVATE(XPU_CLEAR)}

/* Applies slot `k` to its place by `apply`, which is called as xpu_atomic is. */
#define XPU_MERGE_SLOT(apply, descriptor, rank, size, T, t, update, identity, site, least, greatest)         \
  if (xpu_private(cx)[k].i != xpu_slot_##t(identity).i) {                                                    \
    char *address = xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank) + (k - start) * sizeof(T);   \
    xpu_##t value = xpu_unslot_##t(xpu_private(cx)[k]), old = apply(update, T, address, value);              \
    if (site) xpu_fits(cx, -1, site, (xpu_int)xpu_update_##update(old, value), least, greatest);             \
  }
#define XPU_MERGE(number, descriptor, rank, size, T, t, update, identity, site, least, greatest, load,       \
                  store)                                                                                     \
  XPU_EACH_SLOT(number)                                                                                      \
  XPU_MERGE_SLOT(xpu_atomic, descriptor, rank, size, T, t, update, identity, site, least, greatest)
XPU_INLINE void xpu_merge_private(xpu_context *cx, const char *block, xpu_int first, xpu_int step) {
  XPU_EACH_PRIVATE(XPU_MERGE)
}
#endif
