/* Notices references to a row or struct that an assignment has overwritten since they were taken, because
 * copying from one could duplicate what was to be moved. Where a place is both overwritten and copied from,
 * each reference to it has a cell: the reference, and whether it is outdated. */
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"

static const xpu_type tracker = {.kind = XPU_STRUCT};

bool pe_is_within(const pe_place *place, const pe_place *whole) {
  while (place && place != whole) place = place->parent;
  return place;
}

bool pe_is_other_view(evaluator *e, const pe_place *a, const pe_place *b) {
  return a->access.array != b->access.array && pe_share_memory(e, a->access.array, b->access.array);
}

static bool is_tracked(evaluator *e, const pe_place *place) {
  for (int k = 0; k < e->places.count && place->copied; k++) {
    const pe_place *whole = e->places.at[k];
    if (whole->overwritten && (pe_is_within(place, whole) || pe_is_other_view(e, place, whole))) return true;
  }
  return false;
}

static int count_tracked(evaluator *e) {
  int count = 0;
  for (int k = 0; k < e->places.count; k++) count += is_tracked(e, e->places.at[k]);
  return count;
}

static void note_use(evaluator *e, bool *use) {
  if (*use) return;
  int before = count_tracked(e);
  *use = true;
  e->learned |= count_tracked(e) != before;
}

value pe_track(evaluator *e, value place) {
  if (is_tracked(e, place.what))
    place.id =
        pe_new_object(e, V_OBJECT,
                      (pe_object){.type = &tracker, .items = PE_VALUES(e, place, pe_boolean(e, false))})
            .id;
  return place;
}

void pe_outdate_references(evaluator *e, value target, value source) {
  note_use(e, &pe_place_of(target)->overwritten);
  ir_inst *changes = source.what == target.what ? pe_op1(e, IR_NOT, pe_same_indices(e, source, target))
                                                : ir_bool(e->now.kernel, true);
  for (value cell = {.kind = V_OBJECT}; cell.id < e->now.heap.objects.count; cell.id++) {
    const pe_object *object = pe_object_of(e, cell);
    if (object->type != &tracker) continue;
    value reference = object->items.at[0];
    ir_inst *hit = pe_is_within(reference.what, target.what)
                       ? pe_op(e, IR_AND, changes, pe_same_indices(e, target, reference))
                       : ir_bool(e->now.kernel, pe_is_other_view(e, reference.what, target.what));
    pe_change(e, cell)->items.at[1].inst = pe_op(e, IR_OR, object->items.at[1].inst, hit);
  }
}

void pe_check_up_to_date(evaluator *e, value source) {
  if (source.kind != V_PLACE || !pe_in_array(source.what) ||
      (!pe_place_of(source)->open_axes && pe_place_of(source)->type->read_as))
    return;
  note_use(e, &pe_place_of(source)->copied);
  if (source.id)
    pe_check(e, pe_op1(e, IR_NOT, pe_object_of(e, source)->items.at[1].inst),
             PE_FORMAT(e,
                       "this part of '%s' was overwritten after it was picked; copy it first, as in "
                       "`local t = Body(a[i])`, or swap in one assignment",
                       pe_place_of(source)->access.name),
             NULL);
}
