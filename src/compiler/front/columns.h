/* Lists that hold small records by value (columns.c). */
#ifndef XPU_COMPILER_FRONT_COLUMNS_H
#define XPU_COMPILER_FRONT_COLUMNS_H

#include "compiler/front/evaluator.h"

/* Learns from a store into `list` at a key that is not fixed. */
void pe_note_replacement(evaluator *e, const pe_object *list, value item);
/* Whether tables like this one take the place of others in such stores. */
bool pe_gets_replaced(evaluator *e, const pe_object *table);
/* Whether some choice of `item` would go to columns. */
bool pe_goes_by_value(evaluator *e, value item);
/* What the list holds for `item`: a V_SLOT, whose record must then go to pe_set_columns, or the item itself.
 */
value pe_slot_for(evaluator *e, value list, value item);
void pe_set_columns(evaluator *e, value list, value key, value slot, value record);
/* Sends records to columns that got their shape only after a list took them. Comes before paths part. */
void pe_settle_lists(evaluator *e);
/* `item`, which the list holds at `key`, with a record for each V_SLOT. */
value pe_from_columns(evaluator *e, value list, value key, value item);
/* Comes before a table is changed, or told from its copies. */
void pe_need_identity(evaluator *e, value table);

#endif
