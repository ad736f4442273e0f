/* The packed copy of one loop's body (emit/packed.c): its operations, and its steps. Its vectors are a
 * register full of XPU_PACKED_ELEMENT, with XPU_PACKING lanes in place of each usual one. */

#define xpu_packed XPU_OF_LOOP(xpu_packed)
#define xpu_packed_body XPU_OF_LOOP(xpu_packed_body)
#define xpu_packed_combine XPU_OF_LOOP(xpu_packed_combine)

#define XPU_PACKED_LANES (XPU_LANES * XPU_PACKING)
#define XPU_PACKED_OF(T) XPU_VECTOR_OF(T, XPU_PACKED_LANES)
typedef XPU_PACKED_OF(XPU_PACKED_ELEMENT) xpu_packed;

#define XPU_PACKED_SPLAT(x) ((xpu_packed){0} + (XPU_PACKED_ELEMENT)(x))
#define XPU_CHOOSE(mask, yes, no) (((xpu_packed)(mask) & (yes)) | (~(xpu_packed)(mask) & (no)))
#define XPU_SINGLES(x) ((XPU_PACKED_OF(float))(x))
#define XPU_PACKED_ANY(mask) xpu_any(xpu_vb_of_vi((xpu_vi)(mask)))

/* Whether an index is within a dimension in the first lane and in the last. */
#define XPU_PACKED_INSIDE(dim, first, stride)                                                                \
  ((xpu_uint)(first) - (dim).lower < (xpu_uint)(dim).extent &&                                               \
   (xpu_uint)(first) + (XPU_PACKED_LANES - 1) * (stride) - (dim).lower < (xpu_uint)(dim).extent)

#define XPU_PACKED_AT(T, address)                                                                            \
  (((struct __attribute__((packed, may_alias)) { XPU_PACKED_OF(T) whole; } *)(address))->whole)
#define XPU_PACKED_LOAD(T, address) __builtin_convertvector(XPU_PACKED_AT(T, address), xpu_packed)
#ifdef __AVX2__
/* GCC 12 would widen half a vector at a time, or one lane at a time. */
#define XPU_PACKED_WIDEN(instruction, T, address)                                                            \
  ({                                                                                                         \
    xpu_packed xpu_wide;                                                                                     \
    __asm__(instruction " %1, %0" : "=v"(xpu_wide) : "m"(XPU_PACKED_AT(T, address)));                        \
    xpu_wide;                                                                                                \
  })
#define XPU_PACKED_EXTREME(instruction, a, b, beats)                                                         \
  ({                                                                                                         \
    xpu_packed xpu_best;                                                                                     \
    __asm__(instruction XPU_PACKED_SUFFIX " %2, %1, %0" : "=v"(xpu_best) : "v"(a), "v"(b));                  \
    xpu_best;                                                                                                \
  })
#else
#define XPU_PACKED_EXTREME(instruction, a, b, beats) XPU_CHOOSE(b beats a, b, a)
#define XPU_PACKED_WIDEN(instruction, T, address) XPU_PACKED_LOAD(T, address)
#endif
/* GCC 12 narrows well only by half. */
#define XPU_PACKED_STORE(T, address, x)                                                                      \
  XPU_PACKED_AT(T, address) =                                                                                \
      sizeof(XPU_PACKED_ELEMENT) == 4 * sizeof(T)                                                            \
          ? __builtin_convertvector(__builtin_convertvector(x, XPU_PACKED_OF(short)), XPU_PACKED_OF(T))      \
          : __builtin_convertvector(x, XPU_PACKED_OF(T))

/* ---- The first steps of each run, which the copy takes for as long as it can: see cpu_steps.h ---- */

#define XPU_PACKED_STEP(out)                                                                                 \
  (begin <= stop - XPU_PACKED_LANES && xpu_packed_body(cx, block, begin, index, out XPU_INPUTS) &&           \
   (XPU_ADVANCE(XPU_PACKED_LANES), 1))
#define XPU_PACKED_COMBINE(out, next)                                                                        \
  xpu_packed_combine(cx, block, out, (xpu_packed[]){(xpu_packed)(next)}, 0)
/* Steps are combined with each other first, which shortens the chain through `so_far`. */
#define XPU_TWO_STEPS(out)                                                                                   \
  (XPU_PACKED_STEP(out) && (!XPU_PACKED_STEP(&second) || XPU_PACKED_COMBINE(out, second)))
#define XPU_FOUR_STEPS(out) (XPU_TWO_STEPS(out) && (!XPU_TWO_STEPS(&third) || XPU_PACKED_COMBINE(out, third)))
#define XPU_FOLD_WORDS(distance)                                                                             \
  if (distance < XPU_LANES)                                                                                  \
  XPU_PACKED_COMBINE(&so_far, xpu_shift_vi((xpu_vi)so_far, (xpu_vi)so_far, distance % XPU_LANES))

#undef XPU_PACKED_LOCATE
#if XPU_ACCUMULATORS < 2
#define XPU_PACKED_LOCATE
#else
/* If `best` beats the total, takes the steps from `start` again, up to the first lane that has its value. */
#define XPU_PACKED_LOCATE                                                                                    \
  xpu_partial trial = total;                                                                                 \
  best.v1 = start;                                                                                           \
  xpu_combine(cx, block, &trial, &best);                                                                     \
  if (trial.v1 == start) {                                                                                   \
    const xpu_int taken = begin - start;                                                                     \
    XPU_ADVANCE(-taken);                                                                                     \
    while (XPU_PACKED_STEP(&first)) {                                                                        \
      const __auto_type values = XPU_PACKED_TOTAL(first);                                                    \
      const xpu_vi found = (xpu_vi)((values == (__typeof__(values[0]))best.v0) | (values != values));        \
      if (!XPU_PACKED_ANY(found)) continue;                                                                  \
      const int word = __builtin_ctz(xpu_bits(xpu_vb_of_vi(found))),                                         \
                lane = word * XPU_PACKING + __builtin_ctzll(found[word]) * XPU_PACKING / 64;                 \
      best = (xpu_partial){values[lane], begin - XPU_PACKED_LANES + lane};                                   \
      break;                                                                                                 \
    }                                                                                                        \
    const xpu_int left = start + taken - begin;                                                              \
    XPU_ADVANCE(left);                                                                                       \
  }
#endif

#undef XPU_PACKED_STEPS
#if !XPU_REDUCES
#define XPU_PACKED_STEPS                                                                                     \
  while (XPU_PACKED_STEP(0)) continue;
#else
#define XPU_PACKED_STEPS                                                                                     \
  const xpu_int start = begin;                                                                               \
  xpu_packed so_far, first, second, third;                                                                   \
  if (XPU_PACKED_STEP(&so_far)) {                                                                            \
    while (XPU_FOUR_STEPS(&first)) XPU_PACKED_COMBINE(&so_far, first);                                       \
    XPU_FOLD_WORDS(1);                                                                                       \
    XPU_FOLD_WORDS(2);                                                                                       \
    XPU_FOLD_WORDS(4);                                                                                       \
    _Pragma("GCC unroll 3") for (int bits = 64 / XPU_PACKING; bits < 64; bits *= 2)                          \
        XPU_PACKED_COMBINE(&so_far, (xpu_vu)so_far << bits);                                                 \
    xpu_partial best = {XPU_PACKED_TOTAL(so_far)[XPU_PACKED_LANES - 1]};                                     \
    XPU_PACKED_LOCATE                                                                                        \
    xpu_combine(cx, block, &total, &best);                                                                   \
  }
#endif
