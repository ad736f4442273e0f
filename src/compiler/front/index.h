/* Indexing, assignment and length, and the tables that an iteration makes (index.c, table.c). */
#ifndef XPU_COMPILER_FRONT_INDEX_H
#define XPU_COMPILER_FRONT_INDEX_H

#include "compiler/front/evaluator.h"

value pe_index(evaluator *e, value container, value key);
values pe_assign(evaluator *e, value container, value key, value item);
value pe_length(evaluator *e, value v);
value pe_raw_index(evaluator *e, value table, value key);
values pe_raw_assign(evaluator *e, value table, value key, value item);
value pe_raw_length(evaluator *e, value table);
value pe_metatable(evaluator *e, value v);
value pe_metamethod(evaluator *e, value v, const char *name);
/* The first operand's, else the second's. */
value pe_either_metamethod(evaluator *e, value a, value b, const char *name);
/* Whether a value is a union of anything but tables or structs with one metatable. */
bool pe_mixes_classes(evaluator *e, value v);
/* Before a union is indexed as a whole. */
void pe_check_not_nil(evaluator *e, value container);
bool pe_is_function(evaluator *e, value v);
bool pe_is_table(evaluator *e, value v);
/* The keys that a table, struct or fixed array may have. */
values pe_keys(evaluator *e, value v);
/* The type of a struct or fixed array, wherever it is, or NULL. */
const xpu_type *pe_record_type(evaluator *e, value v);

value pe_new_table(evaluator *e);
value pe_table_get(evaluator *e, value table, value key);
void pe_table_set(evaluator *e, value table, value key, value item);
/* Whether a store at this key may add to the table, as far as this launch's numbers tell. */
bool pe_may_grow(evaluator *e, value table, value key);
/* Whether a number is the key of one of `count` items, and of which, from 0. */
ir_inst *pe_is_item(evaluator *e, ir_inst *key, int count, ir_inst **position);
/* What reading such a list gives, if it has `item` where the key is `inside`. */
value pe_item_or_nil(evaluator *e, value key, int count, ir_inst *inside, value item);
ir_inst *pe_table_length(evaluator *e, value table);
/* Whether a key is known while compiling. Makes a whole float an integer, as Lua does. */
bool pe_is_fixed_key(evaluator *e, value *key);
/* "t.x" or "t[3]" */
const char *pe_member_name(evaluator *e, const char *container, value key);
/* Reads `table` at a key that is not fixed, given which fixed `keys` it has. */
value pe_lookup(evaluator *e, value table, value key, values keys, value otherwise);
extern const char pe_growing_table[];

#endif
