/* Access to memory in lanes, where they are not neighbours or the cache is in the way. It follows lanes.h. */

/* Lanes that are masked off are sent to a spare place. Plain loads and stores are as fast as the gather and
 * scatter instructions at best, and several times faster on many processors. */
#define XPU_ADDRESSES(mask, base, offsets, spare)                                                            \
  const xpu_vi addresses = xpu_select_vi(mask, (xpu_int)(base) + (offsets), xpu_splat_vi((xpu_int)&spare))
/* Gathers of neighbours take the same addresses out of the vector, and add a constant `beside` of their own.
 */
static const xpu_int xpu_spare[32];
#define XPU_READ_AT(lane, T) XPU_AT(const T, addresses[lane] + beside)
#define XPU_WRITE_AT(lane, T) XPU_AT(T, addresses[lane]) = (T)x[lane]

/* The value of an expression that names the `lane`. */
#define XPU_IN_LANE(number, ...)                                                                             \
  ({                                                                                                         \
    enum { lane = number };                                                                                  \
    __VA_ARGS__;                                                                                             \
  })

/* Each lane of the result is the one of `x` that `from` names. AVX2 can only move the halves of 8-byte lanes.
 */
#if XPU_HAS_FMA && XPU_PIECES == 1
XPU_INLINE xpu_vi xpu_permute_vi(xpu_vi x, xpu_vi from) {
  if (XPU_LANES == 8)
    __asm__("vpermq %0, %1, %0" : "+v"(x) : "v"(from));
  else
    __asm__("vpermd %0, %1, %0" : "+v"(x) : "v"((from << 1 | from << 33) + (1LL << 32)));
  return x;
}
#define xpu_permute_vd(x, from) ((xpu_vd)xpu_permute_vi((xpu_vi)(x), from))
#endif
#if XPU_HAS_FMA
XPU_INLINE xpu_vf xpu_permute_vf(xpu_vf x, xpu_vi from) {
  if (XPU_LANES == 4)
    __asm__("vpermilps %1, %0, %0" : "+v"(x) : "v"(xpu_low_halves(from)));
  else
    __asm__("vpermps %0, %1, %0" : "+v"(x) : "v"(xpu_low_halves(from)));
  return x;
}
#endif

/* Private copies are small, so 32 bits say where in one a lane points, and one move takes two lanes out of a
 * vector. Lanes that are masked off apply the identity, `spacing` apart from the offset `idle` on, since
 * updates of one place would wait for each other. */
#define XPU_OFFSETS(mask, offsets, idle)                                                                     \
  const union {                                                                                              \
    xpu_v32 each;                                                                                            \
    XPU_VECTOR_OF(xpu_uint, XPU_LANES / 2) pairs;                                                            \
  } xpu_at = {xpu_low_halves(xpu_select_vi(mask, offsets, idle))};                                           \
  xpu_uint xpu_pair
#define XPU_OFFSET_OF(lane)                                                                                  \
  ({                                                                                                         \
    if (lane % 2 == 0) {                                                                                     \
      xpu_pair = xpu_at.pairs[lane / 2];                                                                     \
      XPU_HIDE_INTEGER(xpu_pair);                                                                            \
    }                                                                                                        \
    (unsigned)(xpu_pair >> lane % 2 * 32);                                                                   \
  })
#define XPU_UPDATE_AT(lane, update, T, start)                                                                \
  xpu_private_update(update, T, start + XPU_OFFSET_OF(lane), xpu_values[lane])
#if XPU_HAS_FMA && XPU_PIECES == 1
/* Else the compiler loads each lane by itself, and runs out of registers. */
#define XPU_KEEP_WHOLE(x) __asm__("" : "+v"(x))
#else
#define XPU_KEEP_WHOLE(x) (void)0
#endif
#define xpu_private_update_lanes(mask, update, t, identity, start, offsets, idle, spacing, values)           \
  {                                                                                                          \
    xpu_v##t xpu_values = xpu_select_v##t(mask, values, xpu_splat_v##t(identity));                           \
    if (!XPU_IS_INTEGER(xpu_##t)) XPU_KEEP_WHOLE(xpu_values);                                                \
    XPU_OFFSETS(mask, offsets, idle + (XPU_IOTA & 7) * (spacing));                                           \
    XPU_LANE_LIST(XPU_UPDATE_AT, update, xpu_##t, start);                                                    \
  }

/* The same for sums, with `seconds` added to the slots that follow. */
#define XPU_ZIPPED_LANE(lane, odd) (lane % 2 * XPU_LANES + lane / 2 * 2 + odd)
#define XPU_ADD_PAIR_AT(lane, start)                                                                         \
  (((struct __attribute__((packed, may_alias)) { xpu_two both; } *)(start + XPU_OFFSET_OF(lane)))->both +=   \
   xpu_zipped.each[lane % 2][lane / 2])
#define xpu_private_update_pairs(mask, update, t, identity, start, offsets, idle, spacing, firsts, seconds)  \
  {                                                                                                          \
    typedef XPU_VECTOR_OF(xpu_##t, 2) xpu_two;                                                               \
    const xpu_v##t xpu_a = xpu_select_v##t(mask, firsts, xpu_splat_v##t(identity)),                          \
                   xpu_b = xpu_select_v##t(mask, seconds, xpu_splat_v##t(identity));                         \
    const union {                                                                                            \
      xpu_v##t whole[2];                                                                                     \
      xpu_two each[2][XPU_LANES / 2];                                                                        \
    } xpu_zipped = {{XPU_SHUFFLE(xpu_vi, xpu_a, xpu_b, XPU_ZIPPED_LANE, 0),                                  \
                     XPU_SHUFFLE(xpu_vi, xpu_a, xpu_b, XPU_ZIPPED_LANE, 1)}};                                \
    XPU_OFFSETS(mask, offsets, idle + (XPU_IOTA & 6) * (spacing));                                           \
    XPU_LANE_LIST(XPU_ADD_PAIR_AT, start);                                                                   \
  }

#define xpu_merge_add(t, old, value) ((old) + (value))
#define xpu_merge_min(t, old, value) xpu_min_v##t(old, value)
#define xpu_merge_max(t, old, value) xpu_max_v##t(old, value)
#define xpu_merge_band(t, old, value) ((old) & (value))
#define xpu_merge_bor(t, old, value) ((old) | (value))
#define xpu_merge_bxor(t, old, value) ((old) ^ (value))

/* The same for lanes that are neighbours. */
#define xpu_private_update_row(mask, update, t, kind, first, part, values)                                   \
  xpu_store_##kind(mask, first, part, xpu_merge_##update(t, xpu_load_##kind(mask, first, part), values))

/* What all live lanes add to one place. The identity comes first, so an extreme leaves out NaN. */
#define XPU_OPPOSITE_LANE(lane, distance) (lane ^ distance % XPU_LANES)
#define XPU_FOLD_ACROSS(update, t, distance)                                                                 \
  if (distance < XPU_LANES)                                                                                  \
  xpu_total = xpu_merge_##update(t, xpu_total,                                                               \
                                 XPU_SHUFFLE(xpu_vi, xpu_total, xpu_total, XPU_OPPOSITE_LANE, distance))
#define xpu_fold(mask, update, t, identity, values)                                                          \
  ({                                                                                                         \
    const xpu_v##t xpu_none = xpu_splat_v##t(identity);                                                      \
    xpu_v##t xpu_total = xpu_merge_##update(t, xpu_none, xpu_select_v##t(mask, values, xpu_none));           \
    XPU_FOLD_ACROSS(update, t, 8);                                                                           \
    XPU_FOLD_ACROSS(update, t, 4);                                                                           \
    XPU_FOLD_ACROSS(update, t, 2);                                                                           \
    XPU_FOLD_ACROSS(update, t, 1);                                                                           \
    xpu_total[0];                                                                                            \
  })

/* One atomic addition for all live lanes. Each gets the value that it would have found in its turn. */
#define XPU_ADD_EARLIER(distance)                                                                            \
  xpu_sums += xpu_shift_vi(xpu_sums, xpu_splat_vi(0), distance % XPU_LANES) * (distance < XPU_LANES)
#define xpu_take_tickets(mask, T, address, values)                                                           \
  ({                                                                                                         \
    const xpu_vi xpu_own = xpu_select_vi(mask, values, xpu_splat_vi(0));                                     \
    xpu_vi xpu_sums = xpu_own;                                                                               \
    XPU_ADD_EARLIER(1), XPU_ADD_EARLIER(2), XPU_ADD_EARLIER(4), XPU_ADD_EARLIER(8);                          \
    xpu_sums - xpu_own +                                                                                     \
        (xpu_int)(xpu_any(mask) ? xpu_atomic(add, T, address, xpu_sums[XPU_LANES - 1]) : 0);                 \
  })

XPU_INLINE xpu_int xpu_greatest(xpu_vb mask, xpu_int so_far, xpu_vi x) {
  const xpu_int own = xpu_fold(mask, max, i, XPU_LEAST, x);
  return xpu_update_max(so_far, own);
}

/* Whether there are live lanes, and they are where a contiguous vector from the first lane would have
 * them.
 */
XPU_INLINE xpu_bool xpu_adjoin(xpu_vb mask, xpu_vi offsets, xpu_int size) {
  return xpu_any(mask) && !xpu_any(mask & ~xpu_eq_vi(offsets, xpu_ramp(offsets[0], size, 0)));
}

/* If GCC saw that these are multiples of one stride, it would get each address from the one before, in a
 * chain. */
XPU_INLINE xpu_int xpu_multiple(xpu_int stride, int times) {
  xpu_int product = stride * times;
  if (times > 1 && !__builtin_constant_p(stride)) XPU_HIDE_INTEGER(product);
  return product;
}
#define XPU_STRIDED(lane) (first + xpu_multiple(stride, lane / 4 * 4) + xpu_multiple(stride, lane % 4))
#define XPU_READ_STRIDED(lane, T) XPU_AT(const T, XPU_STRIDED(lane))
#define XPU_WRITE_STRIDED(lane, T) XPU_AT(T, XPU_STRIDED(lane)) = (T)x[lane]
/* Lanes that go backwards through memory still move whole vectors. */
#define XPU_IS_BACKWARDS(T, t)                                                                               \
  (XPU_PIECES_OF(v##t) == 1 && __builtin_constant_p(stride) && stride == -(xpu_int)sizeof(T))
#define XPU_MIRRORED_LANE(lane, ...) XPU_LANES - 1 - lane
#define XPU_MIRROR(t, x) XPU_SHUFFLE(XPU_INDICES_##t, x, x, XPU_MIRRORED_LANE, )
#define XPU_SCATTERED_MEMORY(kind, T, t)                                                                     \
  XPU_INLINE xpu_v##t xpu_gather_##kind(xpu_vb mask, const char *base, xpu_vi offsets, int beside) {         \
    XPU_ADDRESSES(mask, base - beside, offsets, xpu_spare[16]);                                              \
    return (xpu_v##t){XPU_LANE_LIST(XPU_READ_AT, T)};                                                        \
  }                                                                                                          \
  XPU_INLINE void xpu_scatter_##kind(xpu_vb mask, char *base, xpu_vi offsets, xpu_v##t x) {                  \
    T spare;                                                                                                 \
    XPU_ADDRESSES(mask, base, offsets, spare);                                                               \
    XPU_LANE_LIST(XPU_WRITE_AT, T);                                                                          \
  }                                                                                                          \
  XPU_OUT_OF_LINE __attribute__((pure))                                                                      \
  xpu_v##t xpu_load_some_##kind(xpu_vb mask, const char *base, xpu_vi offsets) {                             \
    return xpu_gather_##kind(mask, base, offsets, 0);                                                        \
  }                                                                                                          \
  XPU_OUT_OF_LINE void xpu_store_some_##kind(xpu_vb mask, char *base, xpu_vi offsets, xpu_v##t x) {          \
    xpu_scatter_##kind(mask, base, offsets, x);                                                              \
  }                                                                                                          \
  XPU_INLINE xpu_v##t xpu_load_near_##kind(xpu_vb mask, const char *base, xpu_vi offsets) {                  \
    if (XPU_RARELY(!xpu_adjoin(mask, offsets, sizeof(T)))) return xpu_load_some_##kind(mask, base, offsets); \
    return xpu_load_##kind(mask, base + offsets[0], 0);                                                      \
  }                                                                                                          \
  XPU_INLINE void xpu_store_near_##kind(xpu_vb mask, char *base, xpu_vi offsets, xpu_v##t x) {               \
    if (XPU_RARELY(!xpu_adjoin(mask, offsets, sizeof(T))))                                                   \
      xpu_store_some_##kind(mask, base, offsets, x);                                                         \
    else                                                                                                     \
      xpu_store_##kind(mask, base + offsets[0], 0, x);                                                       \
  }                                                                                                          \
  XPU_INLINE xpu_v##t xpu_load_strided_##kind(xpu_vb mask, const char *first, xpu_int stride, int part) {    \
    first += part * XPU_LANES * stride;                                                                      \
    if (XPU_RARELY(!xpu_all(mask))) return xpu_load_some_##kind(mask, first, XPU_IOTA * stride);             \
    if (XPU_IS_BACKWARDS(T, t))                                                                              \
      return XPU_MIRROR(t, xpu_load_##kind(XPU_ALL, first + (XPU_LANES - 1) * stride, 0));                   \
    return (xpu_v##t){XPU_LANE_LIST(XPU_READ_STRIDED, T)};                                                   \
  }                                                                                                          \
  XPU_INLINE void xpu_store_strided_##kind(xpu_vb mask, char *first, xpu_int stride, int part, xpu_v##t x) { \
    first += part * XPU_LANES * stride;                                                                      \
    if (XPU_RARELY(!xpu_all(mask)))                                                                          \
      xpu_store_some_##kind(mask, first, XPU_IOTA *stride, x);                                               \
    else if (XPU_IS_BACKWARDS(T, t))                                                                         \
      xpu_store_##kind(XPU_ALL, first + (XPU_LANES - 1) * stride, 0, XPU_MIRROR(t, x));                      \
    else                                                                                                     \
      XPU_LANE_LIST(XPU_WRITE_STRIDED, T);                                                                   \
  }
XPU_EACH_KIND(XPU_SCATTERED_MEMORY)

/* Whether an array's rows adjoin, and have just these columns. */
XPU_INLINE xpu_bool xpu_has_rows(const char *descriptor, int rank, xpu_int first, int columns) {
  const xpu_dim *row = xpu_dims(descriptor) + rank - 1;
  return row->lower == first && row->extent == columns && row[-1].stride == columns * row->stride;
}

/* Memory arrives late when the processor alone guesses at several rows, at reads between long sums, or at
 * records that lanes read field by field. This asks for what lanes `stride` bytes apart will need later. */
XPU_INLINE void xpu_look_ahead(xpu_bool wanted, const char *first, xpu_int stride, int part) {
  if (!wanted || (xpu_uint)stride > 512) return;
  first += part * XPU_LANES * stride + 4096;
  for (xpu_int at = 0; at < XPU_LANES * stride; at += 64) __builtin_prefetch(first + at);
}

/* How far ahead a lane that walks along a row asks for memory: in that row if it is long, or else among the
 * rows of a later step. */
XPU_INLINE xpu_int xpu_along_row(xpu_int stride) {
  return (xpu_uint)stride > 4096 ? 512 : XPU_LANES * stride + 6144;
}

/* Each pass asks for one lane's row, and so comes to every line of all of them. */
XPU_INLINE void xpu_look_along(xpu_bool wanted, const char *first, xpu_int stride, xpu_int pass, int part) {
  if (wanted)
    __builtin_prefetch(first + (part * XPU_LANES + (pass & (XPU_LANES - 1))) * stride +
                       xpu_along_row(stride));
}

/* For lanes that take `size` bytes of each row. They look so many rows down, or bytes along a band. */
enum { XPU_ROWS_DOWN = 16, XPU_ALONG_BAND = 512 };
XPU_INLINE void xpu_look_down(xpu_bool wanted, const char *first, int size) {
  if (!wanted) return;
  _Pragma("GCC unroll 9") for (int at = 0; at < size + 63; at += 64)
      __builtin_prefetch(first + xpu_update_min(at, size - 1));
}

enum { XPU_FARTHER = 12288 }; /* bytes beyond that, for a loop's only input */

/* The processor runs so far ahead in a small stencil that its loads get in the way of those requests. A few
 * idle instructions, which take less time than memory does, make it a seventh faster. */
XPU_INLINE void xpu_pace(xpu_bool wanted) {
#ifdef __AVX512F__
  if (wanted) __asm__ volatile(".rept 24; nop; .endr");
#endif
}

/* A streaming store goes round the cache, and so saves reading the line that it replaces. */
#if XPU_HAS_FMA
#define XPU_STREAM(kind, t)                                                                                  \
  XPU_INLINE void xpu_stream_##kind(xpu_bool streaming, xpu_vb mask, char *first, int part, xpu_v##t x) {    \
    if (streaming && xpu_all(mask) && (xpu_uint)first % sizeof(xpu_piece_v##t) == 0) {                       \
      xpu_piece_v##t *to = (xpu_piece_v##t *)(first + part * sizeof x);                                      \
      XPU_EACH_PIECE(v##t, __asm__("vmovntps %1, %0" : "=m"(to[piece]) : "v"(XPU_PIECE(v##t, x))))           \
    } else {                                                                                                 \
      xpu_look_ahead(streaming, first, sizeof(xpu_##t), part);                                               \
      xpu_store_##kind(mask, first, part, x);                                                                \
    }                                                                                                        \
  }
#define xpu_end_streaming() __asm__ volatile("sfence" ::: "memory")
#else
#define XPU_STREAM(kind, t)                                                                                  \
  XPU_INLINE void xpu_stream_##kind(xpu_bool streaming, xpu_vb mask, char *first, int part, xpu_v##t x) {    \
    xpu_store_##kind(mask, first, part, x);                                                                  \
  }
#define xpu_end_streaming() ((void)0)
#endif
XPU_STREAM(f64, d)
XPU_STREAM(f32, f)
XPU_STREAM(i64, i)
