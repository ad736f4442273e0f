/* Atomic updates in OpenCL C, which has no templates: an element's type is passed as its size and
 * sign, and each address space has its own functions. All but the values are constants, and fold away. */

enum {
  xpu_by_add,
  xpu_by_min,
  xpu_by_max,
  xpu_by_band,
  xpu_by_bor,
  xpu_by_bxor,
  xpu_by_exchange,
  xpu_by_cas
};

typedef struct xpu_change {
  int by, size;
  bool is_float, is_signed;
  xpu_slot expected, value;
} xpu_change;

/* An element's value, from the low bits of a word. */
XPU_INLINE xpu_slot xpu_widen(xpu_change change, xpu_uint bits) {
  const int unused = 64 - 8 * change.size;
  if (change.is_float) return xpu_slot_d(change.size == 8 ? as_double(bits) : (double)as_float((uint)bits));
  return xpu_slot_i(change.is_signed ? (xpu_int)(bits << unused) >> unused
                                     : (xpu_int)(bits << unused >> unused));
}

#define XPU_CHOOSE(by, old, expected, value)                                                                 \
  (by == xpu_by_min                      ? xpu_update_min(old, value)                                        \
   : by == xpu_by_max                    ? xpu_update_max(old, value)                                        \
   : by == xpu_by_cas && old != expected ? old                                                               \
                                         : value)

/* The new element, in the low bits. */
XPU_INLINE xpu_uint xpu_changed(xpu_change change, xpu_slot old) {
  const xpu_slot value = change.value;
  if (change.is_float) {
    double result =
        change.by == xpu_by_add ? old.f + value.f : XPU_CHOOSE(change.by, old.f, change.expected.f, value.f);
    return change.size == 8 ? as_ulong(result) : (xpu_uint)as_uint((float)result);
  }
  switch (change.by) {
  case xpu_by_add: return XPU_WRAP(old.i, +, value.i);
  case xpu_by_band: return old.i & value.i;
  case xpu_by_bor: return old.i | value.i;
  case xpu_by_bxor: return old.i ^ value.i;
  default: return XPU_CHOOSE(change.by, old.i, change.expected.i, value.i);
  }
}

/* A narrow element is swapped with the word around it. */
#define XPU_DEFINE_ATOMIC(name, space, word, add, swap)                                                      \
  XPU_INLINE xpu_slot name(space char *element, xpu_change change) {                                         \
    const int offset = (size_t)element % sizeof(word), shift = 8 * offset;                                   \
    const word mask = ~(word)0 >> 8 * (sizeof(word) - change.size) << shift;                                 \
    volatile space word *at = (volatile space word *)(element - offset);                                     \
    if (change.by == xpu_by_add && !change.is_float && change.size == sizeof(word))                          \
      return xpu_widen(change, add(at, (word)change.value.i));                                               \
    for (word seen = *at;;) {                                                                                \
      const xpu_slot old = xpu_widen(change, seen >> shift);                                                 \
      const word wanted = (seen & ~mask) | ((word)xpu_changed(change, old) << shift & mask);                 \
      const word found = swap(at, seen, wanted);                                                             \
      if (found == seen) return old;                                                                         \
      seen = found;                                                                                          \
    }                                                                                                        \
  }
XPU_DEFINE_ATOMIC(xpu_global_32, __global, uint, atomic_add, atomic_cmpxchg)
XPU_DEFINE_ATOMIC(xpu_global_64, __global, ulong, atom_add, atom_cmpxchg)
XPU_DEFINE_ATOMIC(xpu_local_32, __local, uint, atomic_add, atomic_cmpxchg)
XPU_DEFINE_ATOMIC(xpu_local_64, __local, ulong, atom_add, atom_cmpxchg)

#define XPU_IS_FLOAT(T) ((T)0.5 != 0)
#define XPU_SLOT_FOR(T, value) (XPU_IS_FLOAT(T) ? xpu_slot_d(value) : xpu_slot_i(value))
#define XPU_ATOMICALLY(space, by, T, address, expected, value)                                               \
  ({                                                                                                         \
    const xpu_change xpu_how = {                                                                             \
        by, sizeof(T), XPU_IS_FLOAT(T), (T)-1 < 0, XPU_SLOT_FOR(T, expected), XPU_SLOT_FOR(T, value)};       \
    const xpu_slot xpu_old = sizeof(T) == 8 ? space##_64(address, xpu_how) : space##_32(address, xpu_how);   \
    XPU_IS_FLOAT(T) ? (T)xpu_old.f : (T)xpu_old.i;                                                           \
  })
#define xpu_atomic(update, T, address, value)                                                                \
  XPU_ATOMICALLY(xpu_global, xpu_by_##update, T, address, 0, value)
#define xpu_atomic_cas(T, address, expected, value)                                                          \
  XPU_ATOMICALLY(xpu_global, xpu_by_cas, T, address, expected, value)
#define xpu_shared_atomic(update, T, address, value)                                                         \
  XPU_ATOMICALLY(xpu_local, xpu_by_##update, T, address, 0, value)
#define xpu_shared_atomic_cas(T, address, expected, value)                                                   \
  XPU_ATOMICALLY(xpu_local, xpu_by_cas, T, address, expected, value)

/* The next barrier keeps the bytes until every thread has them. */
#define XPU_ONCE_INTO(variable, ...)                                                                         \
  do {                                                                                                       \
    __global char *xpu_bytes = (__global char *)cx->exchange;                                                \
    XPU_ONCE(__VA_ARGS__;                                                                                    \
             for (uint k = 0; k < sizeof(variable); k++) xpu_bytes[k] = ((char *)&(variable))[k]);           \
    for (uint k = 0; k < sizeof(variable); k++) ((char *)&(variable))[k] = xpu_bytes[k];                     \
  } while (0)

#define xpu_join XPU_OF_LOOP(xpu_join)
#define xpu_fetch XPU_OF_LOOP(xpu_fetch)
#define xpu_publish XPU_OF_LOOP(xpu_publish)
#define xpu_fold XPU_OF_LOOP(xpu_fold)
