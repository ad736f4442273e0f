/* The vector types, of XPU_LANES elements each. A vector's suffix is "v" and that of its scalar. The header
 * of the instruction set comes next, and adds the mask type, xpu_vb.
 *
 * A kernel that works mostly in single precision fills a register with floats. Its vectors of 8-byte elements
 * then have XPU_PIECES of 2, each a register. */

#define XPU_VECTOR_OF(T, count) T __attribute__((vector_size((count) * sizeof(T))))
#define XPU_VECTOR(T) XPU_VECTOR_OF(T, XPU_LANES)
typedef XPU_VECTOR(xpu_int) xpu_vi;
typedef XPU_VECTOR(xpu_uint) xpu_vu;
typedef XPU_VECTOR(double) xpu_vd;
typedef XPU_VECTOR(float) xpu_vf;
typedef XPU_VECTOR(int) xpu_v32;

typedef XPU_VECTOR_OF(xpu_int, XPU_LANES / XPU_PIECES) xpu_piece_vi;
typedef XPU_VECTOR_OF(double, XPU_LANES / XPU_PIECES) xpu_piece_vd;
typedef xpu_vf xpu_piece_vf;
#define XPU_PIECES_OF(t) (int)(sizeof(xpu_##t) / sizeof(xpu_piece_##t))
/* Runs a statement for each `piece` of the type, in which XPU_PIECE is that of a variable. */
#if XPU_PIECES == 1
#define XPU_EACH_PIECE(t, ...)                                                                               \
  {                                                                                                          \
    enum { piece };                                                                                          \
    __VA_ARGS__;                                                                                             \
  }
#define XPU_PIECE(t, x) x
#else
#define XPU_EACH_PIECE(t, ...)                                                                               \
  _Pragma("GCC unroll 2") for (int piece = 0; piece < XPU_PIECES_OF(t); piece++) { __VA_ARGS__; }
#define XPU_PIECE(t, x) ((xpu_piece_##t *)&x)[piece]
#endif

/* f(lane, ...) for each lane, between commas. */
#define XPU_LIST_2(f, ...) f(0, __VA_ARGS__), f(1, __VA_ARGS__)
#define XPU_LIST_4(f, ...) XPU_LIST_2(f, __VA_ARGS__), f(2, __VA_ARGS__), f(3, __VA_ARGS__)
#define XPU_LIST_8(f, ...)                                                                                   \
  XPU_LIST_4(f, __VA_ARGS__), f(4, __VA_ARGS__), f(5, __VA_ARGS__), f(6, __VA_ARGS__), f(7, __VA_ARGS__)
#define XPU_LIST_16(f, ...)                                                                                  \
  XPU_LIST_8(f, __VA_ARGS__), f(8, __VA_ARGS__), f(9, __VA_ARGS__), f(10, __VA_ARGS__), f(11, __VA_ARGS__),  \
      f(12, __VA_ARGS__), f(13, __VA_ARGS__), f(14, __VA_ARGS__), f(15, __VA_ARGS__)
#define XPU_LIST_OF(lanes) XPU_LIST_##lanes
#define XPU_LIST_FOR(lanes) XPU_LIST_OF(lanes)
#define XPU_LANE_LIST XPU_LIST_FOR(XPU_LANES)

#define XPU_THE_SAME(lane, x) x
#define XPU_THE_LANE(lane, ...) lane
#define XPU_IOTA ((xpu_vi){XPU_LANE_LIST(XPU_THE_LANE, )})

/* GCC would build a vector of two registers in memory, lane by lane and in every step of a loop. */
#define XPU_VECTOR_BASICS(t)                                                                                 \
  XPU_INLINE xpu_v##t xpu_splat_v##t(xpu_##t x) {                                                            \
    if (XPU_PIECES_OF(v##t) == 1) return (xpu_v##t){XPU_LANE_LIST(XPU_THE_SAME, x)};                         \
    xpu_v##t all;                                                                                            \
    XPU_EACH_PIECE(v##t, XPU_PIECE(v##t, all) = x - (xpu_piece_v##t){0})                                     \
    return all;                                                                                              \
  }                                                                                                          \
  XPU_INLINE xpu_##t xpu_lane_v##t(xpu_v##t x, int lane) { return x[lane]; }                                 \
  XPU_INLINE xpu_v##t xpu_with_lane_v##t(xpu_v##t x, int lane, xpu_##t value) { return x[lane] = value, x; }
XPU_VECTOR_BASICS(i)
XPU_VECTOR_BASICS(d)
XPU_VECTOR_BASICS(f)

/* A whole number within 2^51 of zero, added to 1.5 * 2^52, is in the low bits of the sum. */
#define xpu_vd_of_small(x) ((xpu_vd)((x) + (xpu_vi)xpu_splat_vd(0x1.8p52)) - 0x1.8p52)
#define xpu_small_of_vd(x) ((xpu_vi)((x) + 0x1.8p52) - (xpu_vi)xpu_splat_vd(0x1.8p52))

#define XPU_EACH_LANE(mask)                                                                                  \
  for (unsigned xpu_rest = xpu_bits(mask), lane; xpu_rest && (lane = __builtin_ctz(xpu_rest), 1);            \
       xpu_rest &= xpu_rest - 1)
/* Inside XPU_EACH_LANE: the lane's number among those of all parts. */
#define XPU_LANE(part) ((xpu_int)lane + (part)*XPU_LANES)

#define xpu_any(mask) (xpu_bits(mask) != 0)
#define xpu_all(mask) (xpu_bits(mask) == (1u << XPU_LANES) - 1)

/* One instruction from a vector to a vector. The two compilers name their builtins differently, and change
 * the names between versions, but they share the assembler's. */
#define XPU_INSTRUCTION(name, t, text)                                                                       \
  XPU_INLINE xpu_##t xpu_##name##_##t(xpu_##t x) {                                                           \
    xpu_##t result;                                                                                          \
    XPU_EACH_PIECE(t, __asm__(text " %1, %0" : "=v"(XPU_PIECE(t, result)) : "v"(XPU_PIECE(t, x))))           \
    return result;                                                                                           \
  }

/*  X(kind, C type, suffix of the scalar that it is read as) */
/* clang-format off */
#define XPU_EACH_KIND(X) \
  X(f64, double, d) X(f32, float, f) X(i64, xpu_int, i) X(i32, int, i) X(i16, short, i) X(i8, signed char, i) \
  X(u32, unsigned, i) X(u16, unsigned short, i) X(u8, unsigned char, i)
/* clang-format on */
#define xpu_load_bool xpu_load_u8
#define xpu_store_bool xpu_store_u8
#define xpu_load_strided_bool xpu_load_strided_u8
#define xpu_store_strided_bool xpu_store_strided_u8
#define xpu_load_near_bool xpu_load_near_u8
#define xpu_store_near_bool xpu_store_near_u8
#define xpu_gather_bool xpu_gather_u8
#define xpu_scatter_bool xpu_scatter_u8

/* A whole vector of T in memory, at any address. */
#define XPU_IN_MEMORY(T, address)                                                                            \
  (((struct __attribute__((packed, may_alias)) { XPU_VECTOR(T) whole; } *)(address))->whole)
