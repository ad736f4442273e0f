/* Assignments to arrays. A row or struct is a reference, so the first store of `a[i], a[j] = a[j], a[i]`
 * would overwrite what the second copies. As on the host, consecutive stores therefore copy what their
 * sources held before the first: a struct is read at once and written later, and rows are copied side by
 * side. */
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"
#include "compiler/front/struct.h"

enum {
  MOST_WAITING = 32, /* as many stores as the host remembers */
  LONGEST_COPY = 512 /* of a row that goes by way of registers */
};

typedef struct pe_store {
  value target, source;
  value converted; /* V_NONE for a row, which is read as it is written */
  ir_inst *first;  /* the index of such a source's first element */
  const ir_site *site;
} pe_store;

static void store_converted(evaluator *e, value place, value converted) {
  if (e->now.dead) return;
  if (pe_is_scalar(place.what)) {
    ir_inst *scalar = converted.inst;
    bool rounds_anyway = scalar->op == IR_ROUND_F32 && pe_place_of(place)->type->kind == XPU_F32;
    pe_access(e, IR_STORE, IR_VOID, place, 1, rounds_anyway ? scalar->args.at : &scalar);
    return;
  }
  values keys = pe_keys(e, converted), members = pe_load_items(e, pe_object_of(e, converted));
  for (int k = 0; k < keys.count; k++) store_converted(e, pe_place_step(e, place, keys.at[k]), members.at[k]);
}

/* Reads a row into local tables, so that it can be stored over itself. */
static value read_whole(evaluator *e, value v) {
  static const char reason[] = "this row is assigned from another view of the same memory, and is too long "
                               "to copy first; use a second array";
  if (v.kind != V_PLACE) return v;
  if (!pe_place_of(v)->open_axes) return pe_convert(e, pe_place_of(v)->type, v, pe_place_of(v)->access.name);
  ir_inst *first, *count;
  pe_place_bounds(e, v, &first, &count);
  pe_need_constant(e, count, reason);
  if (!pe_is_constant(count) || count->integer > LONGEST_COPY) pe_refuse(e, "%s", reason);
  values items = {0};
  for (int k = 0; k < count->integer; k++)
    XPU_PUSH(e->arena, items,
             read_whole(e, pe_index(e, v, pe_scalar(pe_op(e, IR_ADD, first, pe_int(e, k))))));
  return pe_new_object(e, V_OBJECT, (pe_object){.items = items});
}

static ir_inst *check_row_source(evaluator *e, value row, value list) {
  ir_inst *first, *count;
  pe_place_bounds(e, row, &first, &count);
  return pe_check_list(e, list, count, pe_place_of(row)->access.name);
}

static pe_store prepare(evaluator *e, value target, value source) {
  const pe_place *to = target.what;
  pe_store store = {.target = target, .source = source, .site = e->now.b.site};
  if (to->open_axes) {
    pe_check_up_to_date(e, source);
    store.first = check_row_source(e, target, source);
  } else {
    store.converted = pe_convert(e, to->type, source, to->access.name);
  }
  return store;
}

static void perform(evaluator *e, const pe_store *stores, int count);
static values store_now(evaluator *e, value target, value source);

static value element_at(evaluator *e, value row, ir_inst *position) {
  ir_inst *first, *length;
  pe_place_bounds(e, row, &first, &length);
  return pe_place_step(e, row, pe_scalar(pe_op(e, IR_ADD, first, position)));
}

static void copy_elements(evaluator *e, const pe_store *rows, int count, ir_inst *position) {
  pe_store *elements = XPU_NEW(e->arena, pe_store, count);
  for (int k = 0; k < count && !e->now.dead; k++) {
    e->now.b.site = rows[k].site;
    value item = pe_index(e, rows[k].source, pe_scalar(pe_op(e, IR_ADD, rows[k].first, position)));
    value element = element_at(e, rows[k].target, position);
    if (e->now.dead) return;
    if (count == 1)
      store_now(e, element, item);
    else
      elements[k] = prepare(e, element, item);
  }
  if (count > 1) perform(e, elements, count);
}

/* Several rows come only from other rows, and have one length. */
static void copy_rows(evaluator *e, const pe_store *rows, int count) {
  const bool in_registers = rows->source.kind == V_OBJECT && !pe_object_of(e, rows->source)->local;
  ir_inst *length = in_registers ? pe_table_length(e, rows->source) : NULL, *first, *extent;
  if (length && pe_is_constant(length)) {
    pe_place_bounds(e, rows->target, &first, &extent);
    pe_need_constant(e, first, NULL); /* so that the prover sees `m[k] = { m[k][1] + x }` accumulate */
    for (int k = 0; k < length->integer; k++) copy_elements(e, rows, 1, pe_int(e, k));
    return;
  }
  pe_counting each = pe_begin_count(e, pe_extent(e, rows->target.what, 0));
  copy_elements(e, rows, count, each.index);
  pe_end_count(e, &each);
}

/* They are all rows, or none is. */
static void perform(evaluator *e, const pe_store *stores, int count) {
  if (!e->now.dead && pe_place_of(stores->target)->open_axes) copy_rows(e, stores, count);
  for (const pe_store *store = stores; store < stores + count && !e->now.dead; store++) {
    e->now.b.site = store->site;
    if (!pe_place_of(store->target)->open_axes) store_converted(e, store->target, store->converted);
    if (!pe_is_scalar(store->target.what)) pe_outdate_references(e, store->target, store->source);
  }
}

static values store_now(evaluator *e, value target, value source) {
  const pe_place *to = target.what;
  if (!pe_is_scalar(to)) PE_DISTRIBUTE_ALL(e, source, store_now(e, target, source));
  if (to->open_axes && source.kind == V_PLACE && pe_is_other_view(e, source.what, to)) {
    pe_check_up_to_date(e, source);
    source = read_whole(e, source);
  }
  pe_store store = prepare(e, target, source);
  perform(e, &store, 1);
  return pe_nothing;
}

void pe_place_set(evaluator *e, value place, value key, value item) {
  if (!pe_in_array(place.what)) pe_refuse_sharing(e, pe_member_name(e, pe_place_of(place)->access.name, key));
  place = pe_place_step(e, place, key);
  if (!e->now.dead) store_now(e, place, item);
}

/* ---- Consecutive stores ---- */

void pe_finish_stores(evaluator *e) {
  const ir_site *site = e->now.b.site;
  int count = e->now.waiting.count;
  e->now.waiting.count = 0;
  if (count) perform(e, e->now.waiting.at, count);
  e->now.b.site = site;
}

/* Whether `container[key]` is a row, struct or fixed array in an array. */
static bool is_whole(value container, value key) {
  const pe_place *place = container.what;
  if (container.kind != V_PLACE || !pe_in_array(place) || (key.kind != V_NUMBER && key.kind != V_STRING))
    return false;
  const xpu_field *field = place->open_axes ? NULL : pe_field_named(place->type, key);
  const xpu_type *type = field ? field->type : place->open_axes ? place->type : place->type->element;
  return place->open_axes > 1 || (type && !xpu_is_scalar(type) && !type->read_as);
}

/* Whether two places are the same memory or quite apart, whatever their indices. */
static bool never_straddle(evaluator *e, const pe_place *a, const pe_place *b) {
  if (a == b || !pe_in_array(a) || !pe_in_array(b)) return true;
  if (pe_is_other_view(e, a, b)) return !a->open_axes && !b->open_axes && a->type == b->type;
  return !pe_is_within(a, b) && !pe_is_within(b, a);
}

static bool can_join(evaluator *e, value target, value source) {
  const pe_place *to = target.what, *from = source.kind == V_PLACE ? source.what : NULL;
  /* A table may hold references to anything. */
  if (e->now.waiting.count == MOST_WAITING || (!from && !pe_record_type(e, source))) return false;
  bool as_long = !to->open_axes;
  for (const pe_store *store = e->now.waiting.at; store < e->now.waiting.at + e->now.waiting.count; store++) {
    const pe_place *written = store->target.what, *read = store->source.what;
    if (written->open_axes != to->open_axes || !never_straddle(e, written, to) ||
        (from && !never_straddle(e, written, from)) || (to->open_axes && !never_straddle(e, read, to)))
      return false;
    as_long |= written == to || written == from || read == to;
  }
  return as_long;
}

void pe_assign_soon(evaluator *e, value container, value key, value item) {
  if (e->now.dead || !is_whole(container, key)) {
    pe_finish_stores(e);
    pe_assign(e, container, key, item);
    return;
  }
  value target = pe_place_step(e, container, key);
  if (e->now.dead) return;
  const pe_place *to = target.what, *from = item.what;
  bool waits = to->open_axes
                   ? item.kind == V_PLACE && from->open_axes == to->open_axes && never_straddle(e, from, to)
                   : item.kind != V_UNION;
  if (!waits || !can_join(e, target, item)) pe_finish_stores(e);
  if (!waits) {
    store_now(e, target, item);
    return;
  }
  pe_store store = prepare(e, target, item);
  XPU_PUSH(e->arena, e->now.waiting, store);
}
