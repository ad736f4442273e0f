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

/* Whether `size` bytes of every lane's row are among them. A loop is left with one comparison. */
XPU_INLINE xpu_bool xpu_holds(xpu_expanse bytes, const char *first, xpu_int stride, xpu_int size) {
  const xpu_bool is_short = xpu_abs_i(stride) >> 56 == 0; /* so the lanes do not wrap round */
  const xpu_int last = (XPU_LANES - 1) * stride,
                places = bytes.end - bytes.start - size - xpu_abs_i(last) + 1;
  return (xpu_uint)first - ((xpu_uint)bytes.start - xpu_update_min(last, 0)) <
         (xpu_uint)(places & -(is_short & places > 0));
}

/* Gathers what the array has of the rows of the live lanes, each `size` bytes long. */
XPU_OUT_OF_LINE void xpu_copy_rows(char *to, xpu_vb mask, xpu_vi rows, xpu_expanse array, xpu_int size) {
  __builtin_memset(to, 0, XPU_LANES * size);
  XPU_EACH_LANE(mask) {
    const xpu_int at = rows[lane] - (xpu_int)array.start;
    const xpu_int from = xpu_update_max(at, 0), end = xpu_update_min(at + size, array.end - array.start);
    if (from < end) __builtin_memcpy(to + lane * size + (from - at), array.start + from, end - from);
  }
}

/* Where each lane may read `size` bytes: in its row, anywhere in the array if it is idle, or else in `spare`.
 */
XPU_INLINE xpu_vi xpu_readable_rows(xpu_vb mask, xpu_vi rows, xpu_expanse array, char *spare, xpu_int size) {
  const xpu_vi start = xpu_splat_vi((xpu_int)array.start), last = xpu_splat_vi((xpu_int)array.end - size);
  rows = xpu_select_vi(mask, rows, start);
  if (!XPU_RARELY(xpu_any(xpu_lt_vi(rows, start) | xpu_lt_vi(last, rows)))) return rows;
  xpu_copy_rows(spare, mask, rows, array, size);
  return xpu_ramp((xpu_int)spare, size, 0);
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
#define XPU_FETCH_ROW(lane, ahead) __builtin_prefetch(XPU_STRIDED(lane) + ahead)
#define XPU_READ_ROW(lane, kind) tile[lane] = xpu_load_##kind(XPU_ALL, XPU_STRIDED(lane), 0)
#define XPU_GATHER_ROW(lane, kind) tile[lane] = xpu_load_##kind(XPU_ALL, (const char *)rows[lane], 0)
#define XPU_GATHER_ROWS(kind, T, offsets)                                                                    \
  T spare[XPU_LANES][XPU_LANES];                                                                             \
  const xpu_vi rows =                                                                                        \
      xpu_readable_rows(mask, (xpu_int)first + (offsets), array, (char *)spare, sizeof *spare);              \
  XPU_LANE_LIST(XPU_GATHER_ROW, kind)
#define XPU_TILES(kind, T, t)                                                                                \
  XPU_INLINE void xpu_transpose_##kind(xpu_v##t *tile) {                                                     \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, (4 % XPU_LANES));                                            \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, 2);                                                          \
    XPU_EACH_ROW(XPU_EXCHANGE, XPU_INDICES_##t, 1);                                                          \
  }                                                                                                          \
  XPU_INLINE void xpu_gather_tile_##kind(xpu_v##t *tile, xpu_vb mask, const char *first, xpu_vi offsets,     \
                                         xpu_expanse array) {                                                \
    XPU_GATHER_ROWS(kind, T, offsets);                                                                       \
    xpu_transpose_##kind(tile);                                                                              \
  }                                                                                                          \
  XPU_INLINE void xpu_load_tile_##kind(xpu_v##t *tile, xpu_vb mask, const char *first, xpu_int stride,       \
                                       xpu_expanse array, xpu_bool is_far) {                                 \
    if (XPU_RARELY(!xpu_holds(array, first, stride, XPU_LANES * sizeof(T)))) {                               \
      XPU_GATHER_ROWS(kind, T, XPU_IOTA *stride);                                                            \
    } else {                                                                                                 \
      if (is_far) XPU_LANE_LIST(XPU_FETCH_ROW, xpu_along_row(stride));                                       \
      XPU_LANE_LIST(XPU_READ_ROW, kind);                                                                     \
    }                                                                                                        \
    xpu_transpose_##kind(tile);                                                                              \
  }
