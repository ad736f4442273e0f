/* The scalar types, and the fields of structs by name. */
#include "base/type.h"

#include <string.h>

const xpu_type xpu_scalars[XPU_STRUCT] = {
#define X(id, label, c_type, low, high)                                                                      \
  {.kind = (id),                                                                                             \
   .name = (label),                                                                                          \
   .size = sizeof(c_type),                                                                                   \
   .alignment = _Alignof(c_type),                                                                            \
   .least = (low),                                                                                           \
   .greatest = (high)},
    XPU_SCALARS(X)
#undef X
};

const xpu_field *xpu_type_field(const xpu_type *type, const char *name, size_t length) {
  for (const xpu_field *field = type->fields; field < type->fields + type->count; field++)
    if (strlen(field->name) == length && memcmp(field->name, name, length) == 0) return field;
  return NULL;
}
