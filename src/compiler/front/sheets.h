/* Members of a table that is chosen at run time from many (sheets.c). */
#ifndef XPU_COMPILER_FRONT_SHEETS_H
#define XPU_COMPILER_FRONT_SHEETS_H

#include "compiler/front/evaluator.h"

/* These do nothing, and return false, unless `tables` is a union that is worth the trouble. */
bool pe_get_from_sheet(evaluator *e, value tables, value key, value *item);
bool pe_set_in_sheet(evaluator *e, value tables, value key, value item);
/* When all code is made, points each access of a local array at the sheet that holds it. */
void pe_lay_out_sheets(evaluator *e);

#endif
