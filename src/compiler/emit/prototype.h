/* See prototype.c. */
#ifndef XPU_COMPILER_EMIT_PROTOTYPE_H
#define XPU_COMPILER_EMIT_PROTOTYPE_H

#include "compiler/ir.h"

typedef struct emit_struct_name {
  const char *name; /* NULL if the source does not tell */
  bool tagged;      /* it is written after `struct` */
  bool defined;     /* by the source itself */
} emit_struct_name;

/* `argument` counts from 0, and is -1 for the result. */
emit_struct_name emit_find_struct_name(xpu_arena *arena, const ir_extern *external, int argument);

#endif
