/* Square tiles of elements, for emit/tiles.c. A tile is read as a vector from each lane's row and transposed,
 * and then holds a vector for each column. It follows lanes_memory.h. */

typedef struct xpu_expanse {
  const char *start, *end;
} xpu_expanse;

/* All that lies between an array's elements may be read too. */
XPU_INLINE xpu_expanse xpu_expanse_of(const char *descriptor, int rank, int size) {
  const char *start = xpu_origin(descriptor, rank) + xpu_lowest(descriptor, rank);
  return (xpu_expanse){start, start + xpu_span(descriptor, rank, size)};
}

XPU_INLINE xpu_bool xpu_holds(xpu_expanse bytes, const char *row, xpu_int size) {
  return (xpu_uint)bytes.start <= (xpu_uint)row && (xpu_uint)row <= (xpu_uint)bytes.end - size;
}

/* From the one at `first` up to number `last`. A short stride cannot wrap round. */
XPU_INLINE xpu_bool xpu_holds_rows(xpu_expanse bytes, const char *first, int last, xpu_int stride,
                                   xpu_int size) {
  return xpu_abs_i(stride) >> 56 == 0 && xpu_holds(bytes, first, size) &&
         xpu_holds(bytes, first + last * stride, size);
}

/* Gathers what the array has of the rows of the live lanes, each `size` bytes long. */
XPU_OUT_OF_LINE void xpu_copy_rows(char *to, unsigned live, const char *first, xpu_int stride,
                                   xpu_expanse array, xpu_int size) {
  __builtin_memset(to, 0, XPU_LANES * size);
  for (xpu_int at = (xpu_int)first - (xpu_int)array.start; live; live >>= 1, at += stride, to += size) {
    const xpu_int from = xpu_update_max(at, 0), end = xpu_update_min(at + size, array.end - array.start);
    if (live & 1 && from < end) __builtin_memcpy(to + (from - at), array.start + from, end - from);
  }
}

/* As XPU_LANE_LIST, which a macro that it expands may not use again. */
#define XPU_FOUR_ROWS(first, f, ...)                                                                         \
  f(first, __VA_ARGS__);                                                                                     \
  f((first + 1), __VA_ARGS__);                                                                               \
  f((first + 2), __VA_ARGS__);                                                                               \
  f((first + 3), __VA_ARGS__)
#if XPU_LANES == 4
#define XPU_EACH_ROW(...)                                                                                    \
  { XPU_FOUR_ROWS(0, __VA_ARGS__); }
#else
#define XPU_EACH_ROW(...)                                                                                    \
  {                                                                                                          \
    XPU_FOUR_ROWS(0, __VA_ARGS__);                                                                           \
    XPU_FOUR_ROWS(4, __VA_ARGS__);                                                                           \
  }
#endif
#define XPU_IN_COLUMN(number, ...)                                                                           \
  {                                                                                                          \
    enum { column = number };                                                                                \
    __VA_ARGS__                                                                                              \
  }
#define XPU_EACH_COLUMN(...) XPU_EACH_ROW(XPU_IN_COLUMN, __VA_ARGS__);

#define XPU_LOWER_HALF(lane, d) (lane & d ? XPU_LANES + lane - d : lane)
#define XPU_UPPER_HALF(lane, d) (lane & d ? XPU_LANES + lane : (lane + d) % XPU_LANES)
#ifdef __clang__
#define XPU_HALF(indices, ...) XPU_SHUFFLE(indices, __VA_ARGS__)
#else
#define XPU_HALF(indices, a, b, ...) __builtin_shuffle(a, b, (indices){XPU_LANE_LIST(__VA_ARGS__)})
#endif
#define XPU_EXCHANGE(k, indices, distance)                                                                   \
  {                                                                                                          \
    if (distance && !(k & distance)) {                                                                       \
      const __auto_type a = tile[k];                                                                         \
      const __auto_type b = tile[k ^ distance];                                                              \
      tile[k] = XPU_HALF(indices, a, b, XPU_LOWER_HALF, distance);                                           \
      tile[k ^ distance] = XPU_HALF(indices, a, b, XPU_UPPER_HALF, distance);                                \
    }                                                                                                        \
  }
#define XPU_READ_ROW(lane, kind)                                                                             \
  __builtin_prefetch(XPU_STRIDED(lane) + 512), tile[lane] = xpu_load_##kind(XPU_ALL, XPU_STRIDED(lane), 0)
#define XPU_READ_ROW_UP_TO(lane, kind)                                                                       \
  tile[lane] = xpu_load_##kind(XPU_ALL, first + xpu_update_min(lane, last) * stride, 0)
/* Rows after the last live lane's may lie beyond the array, and then that one is read in their place. */
#define XPU_TILES(kind, T, t)                                                                                \
  XPU_INLINE void xpu_load_tile_##kind(xpu_v##t *tile, xpu_vb mask, const char *first, xpu_int stride,       \
                                       xpu_expanse array) {                                                  \
    T spare[XPU_LANES][XPU_LANES];                                                                           \
    if (XPU_RARELY(!xpu_holds_rows(array, first, XPU_LANES - 1, stride, sizeof *spare))) {                   \
      const int last = 31 - __builtin_clz(xpu_bits(mask) | 1);                                               \
      if (XPU_RARELY(!xpu_holds_rows(array, first, last, stride, sizeof *spare))) {                          \
        xpu_copy_rows((char *)spare, xpu_bits(mask), first, stride, array, sizeof *spare);                   \
        first = (const char *)spare, stride = sizeof *spare;                                                 \
      }                                                                                                      \
      XPU_LANE_LIST(XPU_READ_ROW_UP_TO, kind);                                                               \
    } else {                                                                                                 \
      XPU_LANE_LIST(XPU_READ_ROW, kind);                                                                     \
    }                                                                                                        \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, (4 % XPU_LANES));                                            \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, 2);                                                          \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, 1);                                                          \
  }
