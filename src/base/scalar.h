/* Scalars between their bytes and slots, and the one rule for which values an element type can hold. */
#ifndef XPU_BASE_SCALAR_H
#define XPU_BASE_SCALAR_H

#include "base/type.h"
#include "prelude/abi.h"

#include <string.h>

/* Forced inline, so that a loop over one known kind loses the switch. */
#define XPU_INLINE static inline __attribute__((always_inline))

XPU_INLINE xpu_slot xpu_scalar_load(xpu_kind kind, const void *bytes) {
  switch (kind) {
#define X(id, label, c_type, ...)                                                                            \
  case id: {                                                                                                 \
    c_type value;                                                                                            \
    memcpy(&value, bytes, sizeof value);                                                                     \
    return (id) <= XPU_F32 ? (xpu_slot){.f = (double)value} : (xpu_slot){.i = (xpu_int)value};               \
  }
    XPU_SCALARS(X)
#undef X
  default: __builtin_unreachable();
  }
}

/* Floats round. Returns false, and stores nothing, for a value that an integer kind cannot hold. */
XPU_INLINE bool xpu_scalar_store(xpu_kind kind, void *bytes, xpu_slot value, bool is_float) {
  if (kind <= XPU_F32) {
    if (!is_float) value.f = (double)value.i;
  } else {
    if (is_float && !(value.f >= -0x1p63 && value.f < 0x1p63 && (double)(xpu_int)value.f == value.f))
      return false;
    if (is_float) value.i = (xpu_int)value.f;
    if (value.i < xpu_scalars[kind].least || value.i > xpu_scalars[kind].greatest) return false;
  }
  switch (kind) {
#define X(id, label, c_type, ...)                                                                            \
  case id: {                                                                                                 \
    c_type narrow = (id) <= XPU_F32 ? (c_type)value.f : (c_type)value.i;                                     \
    memcpy(bytes, &narrow, sizeof narrow);                                                                   \
    return true;                                                                                             \
  }
    XPU_SCALARS(X)
#undef X
  default: __builtin_unreachable();
  }
}

#endif
