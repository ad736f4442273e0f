/* Element types: scalars, structs and fixed arrays, laid out as C lays them out. */
#ifndef XPU_BASE_TYPE_H
#define XPU_BASE_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define XPU_MAX_RANK 8

/*  X(kind, name in Lua, C type, least value, greatest value); the limits are those of integers. */
#define XPU_SCALARS(X)                                                                                       \
  X(XPU_F64, "f64", double, 0, 0)                                                                            \
  X(XPU_F32, "f32", float, 0, 0)                                                                             \
  X(XPU_I64, "i64", int64_t, INT64_MIN, INT64_MAX)                                                           \
  X(XPU_I32, "i32", int32_t, INT32_MIN, INT32_MAX)                                                           \
  X(XPU_I16, "i16", int16_t, INT16_MIN, INT16_MAX)                                                           \
  X(XPU_I8, "i8", int8_t, INT8_MIN, INT8_MAX)                                                                \
  X(XPU_U32, "u32", uint32_t, 0, UINT32_MAX)                                                                 \
  X(XPU_U16, "u16", uint16_t, 0, UINT16_MAX)                                                                 \
  X(XPU_U8, "u8", uint8_t, 0, UINT8_MAX)                                                                     \
  X(XPU_BOOL, "bool", uint8_t, 0, 1)

typedef enum xpu_kind {
#define X(kind, ...) kind,
  XPU_SCALARS(X)
#undef X
      XPU_STRUCT,
  XPU_FIXED_ARRAY
} xpu_kind;

typedef struct xpu_field {
  const char *name;
  const struct xpu_type *type;
  size_t offset;
} xpu_field;

/* Types are immutable and compared by address. A struct type owns the fixed arrays among its fields. */
typedef struct xpu_type {
  xpu_kind kind;
  const char *name; /* for messages */
  size_t size, alignment;
  int64_t least, greatest;        /* integers */
  int64_t count;                  /* fields of a struct, elements of a fixed array */
  const xpu_field *fields;        /* struct */
  const struct xpu_type *element; /* fixed array */
  /* Set for structs that behave as numbers do (the complex types). Reading one yields an immutable copy of
   * this type, with the same field names, and storing a number sets the first field and clears the rest. */
  const struct xpu_type *read_as;
} xpu_type;

/* Indexed by kind. */
extern const xpu_type xpu_scalars[XPU_STRUCT];

static inline bool xpu_is_scalar(const xpu_type *type) { return type->kind < XPU_STRUCT; }
static inline bool xpu_is_float(const xpu_type *type) { return type->kind <= XPU_F32; }
/* Of a scalar: whether it holds fewer integers than Lua has. Booleans do. */
static inline bool xpu_is_narrow(xpu_kind kind) { return kind > XPU_I64; }

/* NULL if the struct has no such field. */
const xpu_field *xpu_type_field(const xpu_type *type, const char *name, size_t length);

#endif
