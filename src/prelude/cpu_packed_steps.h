/* The first steps of each run (see cpu_steps.h), which the packed copy of a body takes for as long as it can.
 * They leave `begin` and `index` where the usual lanes must go on, and add to `total` if the loop reduces. It
 * follows lanes_packed.h. */

#define xpu_packed_body XPU_OF_LOOP(xpu_packed_body)
#define xpu_packed_combine XPU_OF_LOOP(xpu_packed_combine)

#define XPU_WHOLE_STEP(out)                                                                                  \
  (!XPU_RARELY(!xpu_packed_body(cx, block, begin, index, out XPU_INPUTS)) &&                                 \
   (XPU_ADVANCE(XPU_PACKED_LANES), 1))
#define XPU_GO_TO(iteration) (index[XPU_LAST] += ((iteration)-begin) * step, begin = (iteration))
/* Where that changes nothing, the last step goes back over some iterations so as to be a whole one. */
#define XPU_PACKED_STEP(out)                                                                                 \
  ((!XPU_RARELY(begin > stop - XPU_PACKED_LANES) ||                                                          \
    (XPU_PACKED_REPEATS && start < begin && begin < stop && (XPU_GO_TO(stop - XPU_PACKED_LANES), 1))) &&     \
   XPU_WHOLE_STEP(out))
#define XPU_PACKED_COMBINE(out, next)                                                                        \
  xpu_packed_combine(cx, block, out, (xpu_packed[]){(xpu_packed)(next)}, 0)
/* Steps are combined with each other first, which shortens the chain through `so_far`. */
#define XPU_TWO_STEPS(out)                                                                                   \
  (XPU_WHOLE_STEP(out) && (!XPU_WHOLE_STEP(&second) || XPU_PACKED_COMBINE(out, second)))
#define XPU_FOUR_STEPS(out) (XPU_TWO_STEPS(out) && (!XPU_TWO_STEPS(&third) || XPU_PACKED_COMBINE(out, third)))
#define XPU_FOLD_WORDS(distance)                                                                             \
  if (distance < XPU_LANES)                                                                                  \
  XPU_PACKED_COMBINE(&so_far, xpu_shift_vi((xpu_vi)so_far, (xpu_vi)so_far, distance % XPU_LANES))

/* The first lane in which two vectors of totals are equal, or else 64. */
#ifdef __AVX512F__
#define XPU_FIRST_EQUAL(a, b)                                                                                \
  ({                                                                                                         \
    xpu_uint xpu_equal;                                                                                      \
    __asm__(XPU_PACKED_EQUAL " %2, %1, %0" : "=k"(xpu_equal) : "v"(a), "v"(b));                              \
    xpu_equal ? __builtin_ctzll(xpu_equal) : 64;                                                             \
  })
#elif defined(__AVX2__)
#define XPU_FIRST_EQUAL(a, b)                                                                                \
  ({                                                                                                         \
    const unsigned xpu_equal = __builtin_ia32_pmovmskb256((XPU_VECTOR_OF(char, 32))(a == b));                \
    xpu_equal ? 8 * __builtin_ctz(xpu_equal) / XPU_PACKED_BITS : 64;                                         \
  })
#else
#define XPU_FIRST_EQUAL(a, b)                                                                                \
  ({                                                                                                         \
    const xpu_vi xpu_equal = (xpu_vi)(a == b);                                                               \
    const int xpu_word = __builtin_ctz(xpu_bits(xpu_vb_of_vi(xpu_equal)) | 1 << XPU_LANES);                  \
    xpu_word < XPU_LANES ? (64 * xpu_word + __builtin_ctzll(xpu_equal[xpu_word])) / XPU_PACKED_BITS : 64;    \
  })
#endif

/* A search notes its progress after each leg, so that it need not go back to the start. */
#define XPU_LEG (32 * XPU_PACKED_LANES)
#define XPU_LEGS (XPU_LONGEST_RUN / XPU_LEG)
#undef XPU_PACKED_LOCATE
#undef XPU_PACKED_MARK
#if XPU_ACCUMULATORS < 2
#define XPU_PACKED_LOCATE
#define XPU_PACKED_MARK
#else
/* Each of the `marks` is `so_far` as it was at most four steps before the end of a leg. */
#define XPU_PACKED_MARK marks[legs = xpu_update_min((xpu_uint)(begin - start) / XPU_LEG, XPU_LEGS)] = so_far
/* If `best` beats the total, takes the steps again from the last mark that lacks its value, up to the first
 * lane that has it. NaN equals nothing, so the usual lanes must find that. */
#define XPU_PACKED_LOCATE                                                                                    \
  xpu_partial trial = total;                                                                                 \
  best.v1 = start;                                                                                           \
  if (start) xpu_combine(cx, block, &trial, &best);                                                          \
  if (XPU_RARELY(best.v0 != best.v0)) {                                                                      \
    XPU_GO_TO(start);                                                                                        \
    best = xpu_identity();                                                                                   \
  } else if (!start || trial.v1 == start) {                                                                  \
    const xpu_int reached = begin;                                                                           \
    const __auto_type wanted =                                                                               \
        XPU_PACKED_TOTAL(so_far)[XPU_PACKED_LANES - 1] - XPU_PACKED_TOTAL((xpu_packed){0});                  \
    int lane = 64, leg = 0;                                                                                  \
    while (leg < legs && XPU_FIRST_EQUAL(XPU_PACKED_TOTAL(marks[leg]), wanted) == 64) leg++;                 \
    for (XPU_GO_TO(leg ? start + leg * XPU_LEG - 4 * XPU_PACKED_LANES : start);                              \
         lane == 64 && XPU_PACKED_STEP(&first);)                                                             \
      lane = XPU_FIRST_EQUAL(XPU_PACKED_TOTAL(first), wanted);                                               \
    lane %= XPU_PACKED_LANES;                                                                                \
    best = (xpu_partial){XPU_PACKED_TOTAL(first)[lane], begin - XPU_PACKED_LANES + lane};                    \
    XPU_GO_TO(reached);                                                                                      \
  }
#endif

#define XPU_ADD_TERM(k, t, identity) sums[k] += XPU_WORD_SUMS(terms[k] & fresh);
#define XPU_ADD_WORDS(x, distance)                                                                           \
  if (distance < XPU_LANES) x += (xpu_vu)xpu_shift_vi((xpu_vi)x, (xpu_vi)x, distance % XPU_LANES)
#define XPU_ADD_SUM(k, t, identity)                                                                          \
  XPU_ADD_WORDS(sums[k], 1);                                                                                 \
  XPU_ADD_WORDS(sums[k], 2);                                                                                 \
  XPU_ADD_WORDS(sums[k], 4);                                                                                 \
  total.v##k += sums[k][XPU_LANES - 1] - bias;

#undef XPU_PACKED_STEPS
#if !XPU_REDUCES
#define XPU_PACKED_STEPS                                                                                     \
  const xpu_int start = begin;                                                                               \
  while (XPU_PACKED_STEP(0)) continue;
#elif XPU_PACKED_SUMS
/* A last step that goes back counts only its `fresh` lanes. */
#define XPU_PACKED_STEPS                                                                                     \
  if (stop - begin >= XPU_PACKED_LANES) {                                                                    \
    static const xpu_int edge[16] = {[8 ... 15] = -1};                                                       \
    xpu_packed terms[XPU_ACCUMULATORS], fresh = XPU_PACKED_SPLAT(-1);                                        \
    xpu_vu sums[XPU_ACCUMULATORS] = {0};                                                                     \
    const xpu_int start = begin;                                                                             \
    while (begin <= stop - XPU_PACKED_LANES && XPU_WHOLE_STEP(terms)) {                                      \
      XPU_EACH_ACCUMULATOR(XPU_ADD_TERM)                                                                     \
    }                                                                                                        \
    const xpu_int reached = begin, again = begin + XPU_PACKED_LANES - stop;                                  \
    if (XPU_PACKED_REPEATS && again > 0 && begin < stop) {                                                   \
      fresh = XPU_PACKED_LOAD(XPU_PACKED_ELEMENT, (const XPU_PACKED_ELEMENT *)(edge + 8) - again);           \
      if (XPU_GO_TO(begin - again), XPU_WHOLE_STEP(terms)) {                                                 \
        XPU_EACH_ACCUMULATOR(XPU_ADD_TERM)                                                                   \
      } else {                                                                                               \
        XPU_GO_TO(reached);                                                                                  \
      }                                                                                                      \
    }                                                                                                        \
    const xpu_uint bias = (begin - start + (begin > reached ? again : 0)) * XPU_PACKED_BIAS;                 \
    XPU_EACH_ACCUMULATOR(XPU_ADD_SUM)                                                                        \
  }
#else
#define XPU_PACKED_STEPS                                                                                     \
  const xpu_int start = begin;                                                                               \
  xpu_packed so_far, first, second, third;                                                                   \
  if (XPU_PACKED_STEP(&so_far)) {                                                                            \
    xpu_packed marks[XPU_LEGS + 1];                                                                          \
    xpu_int legs = 0;                                                                                        \
    while (begin <= stop - 4 * XPU_PACKED_LANES && XPU_FOUR_STEPS(&first)) {                                 \
      XPU_PACKED_COMBINE(&so_far, first);                                                                    \
      XPU_PACKED_MARK;                                                                                       \
    }                                                                                                        \
    while (XPU_PACKED_STEP(&first)) XPU_PACKED_COMBINE(&so_far, first);                                      \
    XPU_FOLD_WORDS(1);                                                                                       \
    XPU_FOLD_WORDS(2);                                                                                       \
    XPU_FOLD_WORDS(4);                                                                                       \
    _Pragma("GCC unroll 3") for (int bits = XPU_PACKED_BITS; bits < 64; bits *= 2)                           \
        XPU_PACKED_COMBINE(&so_far, (xpu_vu)so_far << bits);                                                 \
    xpu_partial best = {XPU_PACKED_TOTAL(so_far)[XPU_PACKED_LANES - 1]};                                     \
    XPU_PACKED_LOCATE                                                                                        \
    if (start)                                                                                               \
      xpu_combine(cx, block, &total, &best);                                                                 \
    else                                                                                                     \
      total = best;                                                                                          \
  }
#endif
