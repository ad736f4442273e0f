/* Lua's arithmetic on scalars, array descriptors and partial results, for every dialect. A type's suffix is
 * b, i, d or f. Nothing here can trap, whatever the operands. */

typedef unsigned XPU_LONG xpu_uint;
typedef xpu_bool xpu_b;
typedef xpu_int xpu_i;
typedef double xpu_d;
typedef float xpu_f;

#define XPU_GREATEST ((xpu_int)0x7fffffffffffffff)
#define XPU_LEAST (-XPU_GREATEST - 1)
#if defined(__clang__) && !defined(__cplusplus) && !defined(__OPENCL_C_VERSION__)
/* Clang 14 takes both zeros for one constant when it turns a comparison and a choice into a minimum. */
#define XPU_NEGATIVE_ZERO                                                                                    \
  ({                                                                                                         \
    xpu_int xpu_sign = XPU_LEAST;                                                                            \
    __asm__("" : "+r"(xpu_sign));                                                                            \
    xpu_from_bits(xpu_sign);                                                                                 \
  })
#else
#define XPU_NEGATIVE_ZERO (-0.0)
#endif
#define XPU_AT(T, address) (*(T *)(address))
#define XPU_WRAP(a, operator, b) ((xpu_int)((xpu_uint)(a) operator(xpu_uint)(b)))

#define xpu_update_add(old, value) ((old) + (value))
#define xpu_update_min(old, value) ((value) < (old) ? (value) : (old))
#define xpu_update_max(old, value) ((old) < (value) ? (value) : (old))
#define xpu_update_band(old, value) ((old) & (value))
#define xpu_update_bor(old, value) ((old) | (value))
#define xpu_update_bxor(old, value) ((old) ^ (value))
#define xpu_update_exchange(old, value) (value)

#define xpu_not_b(x) (!(x))
#define xpu_not_i(x) (~(x))

XPU_INLINE xpu_int xpu_abs_i(xpu_int x) { return x < 0 ? XPU_WRAP(0, -, x) : x; }

/* The processor traps on a divisor of 0, and on -1 with the least integer. */
XPU_INLINE xpu_int xpu_rem_i(xpu_int a, xpu_int b) { return (xpu_uint)b + 1 <= 1 ? 0 : a % b; }

XPU_INLINE xpu_int xpu_mod_i(xpu_int a, xpu_int b) {
  xpu_int rest = xpu_rem_i(a, b);
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

/* The same, if `a` is less than a period outside 0..b-1. */
XPU_INLINE xpu_int xpu_turn_once(xpu_int a, xpu_int b) {
  return XPU_WRAP(a, +, (b & -(xpu_int)(a < 0)) - (b & -(xpu_int)(b <= a)));
}

XPU_INLINE xpu_int xpu_near_mod_i(xpu_int a, xpu_int b) {
  xpu_int near = xpu_turn_once(a, b);
  return 0 <= near && near < b ? near : xpu_mod_i(a, b);
}

XPU_INLINE xpu_int xpu_idiv_i(xpu_int a, xpu_int b) {
  if ((xpu_uint)b + 1 <= 1) return XPU_WRAP(0, -, a);
  return a / b - (a % b != 0 && (a ^ b) < 0);
}

/* A conversion may come before its check. Out of range it would be undefined, and Clang drops what follows.
 */
#define XPU_FLOAT_FUNCTIONS(t, f)                                                                            \
  XPU_INLINE xpu_int xpu_i_of_##t(xpu_##t x) {                                                               \
    return (xpu_int)(x < -(xpu_##t)XPU_LEAST && (xpu_##t)XPU_LEAST <= x ? x : 0);                            \
  }                                                                                                          \
  XPU_INLINE xpu_##t xpu_abs_##t(xpu_##t x) { return XPU_LIBM(fabs##f)(x); }                                 \
  XPU_INLINE xpu_##t xpu_sqrt_##t(xpu_##t x) { return XPU_LIBM(sqrt##f)(x); }                                \
  XPU_INLINE xpu_##t xpu_floor_##t(xpu_##t x) { return XPU_LIBM(floor##f)(x); }                              \
  XPU_INLINE xpu_##t xpu_ceil_##t(xpu_##t x) { return XPU_LIBM(ceil##f)(x); }                                \
  XPU_INLINE xpu_##t xpu_rem_##t(xpu_##t a, xpu_##t b) { return XPU_LIBM(fmod##f)(a, b); }                   \
  XPU_INLINE xpu_##t xpu_mod_##t(xpu_##t a, xpu_##t b) {                                                     \
    xpu_##t rest = xpu_rem_##t(a, b);                                                                        \
    return (rest > 0 ? b < 0 : rest < 0 && b > 0) ? rest + b : rest;                                         \
  }
XPU_FLOAT_FUNCTIONS(d, )
XPU_FLOAT_FUNCTIONS(f, f)

#define XPU_SLOT_FUNCTIONS(t, member)                                                                        \
  XPU_INLINE xpu_slot xpu_slot_##t(xpu_##t value) {                                                          \
    xpu_slot slot;                                                                                           \
    slot.member = value;                                                                                     \
    return slot;                                                                                             \
  }                                                                                                          \
  XPU_INLINE xpu_##t xpu_unslot_##t(xpu_slot slot) { return (xpu_##t)slot.member; }
XPU_SLOT_FUNCTIONS(b, i)
XPU_SLOT_FUNCTIONS(i, i)
XPU_SLOT_FUNCTIONS(d, f)
XPU_SLOT_FUNCTIONS(f, f)

XPU_INLINE double xpu_from_bits(xpu_uint bits) { return xpu_slot_i((xpu_int)bits).f; }

XPU_INLINE const XPU_IN_BLOCK xpu_dim *xpu_dims(const XPU_IN_BLOCK char *descriptor) {
  return (const XPU_IN_BLOCK xpu_dim *)(descriptor + sizeof(xpu_int));
}

/* Where the element with all indices at 0 would be. */
XPU_INLINE xpu_uint xpu_origin_bits(const XPU_IN_BLOCK char *descriptor, int rank) {
  xpu_uint address = XPU_AT(const XPU_IN_BLOCK xpu_uint, descriptor);
  for (int k = 0; k < rank; k++)
    address -= (xpu_uint)xpu_dims(descriptor)[k].lower * xpu_dims(descriptor)[k].stride;
  return address;
}
#define xpu_origin(...) ((char *)xpu_origin_bits(__VA_ARGS__))

/* From the origin to the element with the lowest address. */
XPU_INLINE xpu_int xpu_lowest(const XPU_IN_BLOCK char *descriptor, int rank) {
  xpu_uint offset = 0;
  for (const XPU_IN_BLOCK xpu_dim *dim = xpu_dims(descriptor); rank-- > 0; dim++)
    offset += ((xpu_uint)dim->lower + (dim->stride < 0 ? dim->extent - 1 : 0)) * dim->stride;
  return (xpu_int)offset;
}

/* The bytes from there to the end of the array, if its elements have so many each. */
XPU_INLINE xpu_int xpu_span(const XPU_IN_BLOCK char *descriptor, int rank, xpu_int bytes) {
  for (const XPU_IN_BLOCK xpu_dim *dim = xpu_dims(descriptor); rank-- > 0; dim++) {
    if (dim->extent == 0) return 0;
    bytes += (dim->extent - 1) * xpu_abs_i(dim->stride);
  }
  return bytes;
}

#define XPU_FIELD(k, t, identity) xpu_##t v##k;
#define XPU_FIELD_IDENTITY(k, t, identity) partial.v##k = identity;
#define XPU_FIELD_PACK(k, t, identity) slots[k] = xpu_slot_##t(partial->v##k);
#define XPU_FIELD_UNPACK(k, t, identity) partial.v##k = xpu_unslot_##t(slots[k]);

/* Each loop of a kernel has its own types and functions under the same names. */
#define XPU_JOINED(name, number) name##_##number
#define XPU_NUMBERED(name, number) XPU_JOINED(name, number)
#define XPU_OF_LOOP(name) XPU_NUMBERED(name, XPU_LOOP)
#define xpu_partial XPU_OF_LOOP(xpu_partial)
#define xpu_identity XPU_OF_LOOP(xpu_identity)
#define xpu_pack XPU_OF_LOOP(xpu_pack)
#define xpu_unpack XPU_OF_LOOP(xpu_unpack)
#define xpu_body XPU_OF_LOOP(xpu_body)
#define xpu_combine XPU_OF_LOOP(xpu_combine)
#define xpu_finish XPU_OF_LOOP(xpu_finish)
#define xpu_store XPU_OF_LOOP(xpu_store)
#define xpu_team_loop XPU_OF_LOOP(xpu_team_loop)
