/* Atomic updates of every element type on a GPU. Each leaves exactly what the plain update would: the
 * hardware's own instruction is used where it does so, and compare-and-swap elsewhere. CUDA C++. */

enum xpu_atomic_kind {
  xpu_atomic_add,
  xpu_atomic_min,
  xpu_atomic_max,
  xpu_atomic_band,
  xpu_atomic_bor,
  xpu_atomic_bxor,
  xpu_atomic_exchange
};

template <class T> constexpr bool xpu_is_float = T(0.5) != 0;

/* The word that the hardware updates for a T. */
template <int size> struct xpu_word_of { typedef unsigned type; };
template <> struct xpu_word_of<8> { typedef xpu_gpu_bits type; };

template <class To, class From> XPU_INLINE To xpu_same_bits(From from) {
  To to = 0;
  memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

template <class T, class Change> XPU_INLINE T xpu_swap_loop(T *element, Change change) {
  typedef typename xpu_word_of<sizeof(T)>::type word;
  const unsigned offset = sizeof(T) < sizeof(word) ? (xpu_gpu_bits)element % sizeof(word) : 0;
  const word mask = ~(word)0 >> 8 * (sizeof(word) - sizeof(T)) << 8 * offset;
  word *at = (word *)((char *)element - offset);
  for (word seen = *(volatile word *)at;;) {
    T old = xpu_same_bits<T>(seen >> 8 * offset);
    word wanted = (seen & ~mask) | xpu_same_bits<word>((T)change(old)) << 8 * offset;
    if (wanted == seen) return old;
    word found = atomicCAS(at, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

template <xpu_atomic_kind kind, class T, class Value, class Change>
XPU_INLINE T xpu_update_atomically(T *element, Value value, Change change) {
  typedef typename xpu_word_of<sizeof(T)>::type word;
  if constexpr (sizeof(T) == sizeof(word)) {
    word *at = (word *)element, bits = xpu_same_bits<word>((T)value);
    if constexpr (kind == xpu_atomic_exchange) {
      return xpu_same_bits<T>(atomicExch(at, bits));
    } else if constexpr (xpu_is_float<T>) {
      /* The addition of singles flushes subnormal numbers, which only a tiny operand would notice. */
      bool same = sizeof(T) == 8 || ((T)value == value && (value > 0x1p-100f || value < -0x1p-100f));
      if (kind == xpu_atomic_add && same) return atomicAdd(element, (T)value);
    } else {
      if (kind == xpu_atomic_add) return (T)atomicAdd(at, bits);
      if (kind == xpu_atomic_band) return (T)atomicAnd(at, bits);
      if (kind == xpu_atomic_bor) return (T)atomicOr(at, bits);
      if (kind == xpu_atomic_bxor) return (T)atomicXor(at, bits);
      if ((T)value == value)
        return kind == xpu_atomic_min ? atomicMin(element, (T)value) : atomicMax(element, (T)value);
    }
  }
  return xpu_swap_loop(element, change);
}

/* Shared memory adds only 32 bits at a time without a loop. With no result wanted, the halves of a sum may be
 * added one after the other. */
template <xpu_atomic_kind kind, class T, class Value, class Change>
XPU_INLINE void xpu_update_shared(T *element, Value value, Change change) {
  XPU_ASSUME_SHARED(element);
  if constexpr (kind == xpu_atomic_add && !xpu_is_float<T>) {
    unsigned *halves = (unsigned *)element, low = (unsigned)value,
             high = (unsigned)((xpu_gpu_bits)value >> 32);
    high += atomicAdd(&halves[0], low) + low < low;
    if (high) atomicAdd(&halves[1], high);
  } else {
    xpu_update_atomically<kind>(element, value, change);
  }
}

#define XPU_UPDATE_BY(function, update, T, address, value)                                                   \
  function<xpu_atomic_##update>((T *)(address), value, [&](T old) { return xpu_update_##update(old, value); })
#define xpu_atomic(...) XPU_UPDATE_BY(xpu_update_atomically, __VA_ARGS__)
#define xpu_private_update(...) XPU_UPDATE_BY(xpu_update_shared, __VA_ARGS__)
#define xpu_atomic_cas(T, address, expected, value)                                                          \
  xpu_swap_loop((T *)(address), [&](T old) { return old == (expected) ? (T)(value) : old; })
