/* The arrays that each team has of its own. Their sizes are constants, and a loop of the team clears them. */
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/parallel.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/struct.h"
#include "compiler/front/team.h"

/* No device has nearly this much for a team; it keeps the arithmetic on sizes from overflowing. */
#define MAX_SHARED_BYTES ((int64_t)1 << 30)

static int64_t fixed_size(evaluator *e, ir_inst *inst) {
  static const char reason[] =
      "the size of a shared array must be fixed for the launch; use constants or captured numbers";
  return pe_known_integer(e, inst, reason);
}

static const xpu_type *element_type(evaluator *e, value v) {
  if (pe_host(v, XPU_IS_STRUCT_TYPE)) return pe_host(v, XPU_IS_STRUCT_TYPE)->which;
  return v.kind == V_STRING ? e->host->type_named(e->host, ((const pe_text *)v.what)->bytes) : NULL;
}

static bool same_array(const ir_array *a, const ir_array *b) {
  return a->element == b->element && a->rank == b->rank &&
         memcmp(a->shared, b->shared, (size_t)a->rank * sizeof(xpu_dim)) == 0;
}

/* Evaluating the same code again finds the same array. */
static value next_shared(evaluator *e, ir_array array) {
  int turn = e->now.shared_count++;
  if (turn == e->shared.count) XPU_PUSH(e->lasting, e->shared, -1);
  if (e->shared.at[turn] < 0 || !same_array(&e->arrays.at[e->shared.at[turn]], &array)) {
    array.shared = XPU_COPY(e->lasting, array.shared, array.rank);
    e->shared.at[turn] = e->arrays.count;
    XPU_PUSH(e->lasting, e->arrays, array);
  }
  return pe_array(e, e->shared.at[turn]);
}

/* The name of the local variable that the running call is about to become. */
static const char *name_of_result(evaluator *e) {
  const pe_frame *frame = e->now.frame;
  const char *name = NULL;
  for (int pc = frame->pc + 1; pc < frame->function->code_size && pc < frame->pc + 24 && !name; pc++)
    name = bc_local_name(frame->function, frame->function->code[frame->pc].a, pc);
  return name ? name : "a shared array";
}

values pe_run_shared(evaluator *e, const pe_builtin *self, values arguments) {
  pe_check_team(e, self, arguments);
  const xpu_type *type = element_type(e, arguments.at[arguments.count - 1]);
  values extents = pe_from(arguments, 1);
  extents.count -= type != NULL;
  pe_team_loop t = {.p = {.loop = XPU_NEW(e->arena, ir_loop, 1)}};
  pe_read_axes(e, &t.p,
               pe_new_object(e, V_OBJECT, (pe_object){.items = pe_values(e, extents.count, extents.at)}));
  if (e->now.dead) return pe_nothing;
  xpu_dim dims[XPU_MAX_RANK];
  ir_array array = {.name = name_of_result(e),
                    .element = type ? type : &xpu_scalars[XPU_F64],
                    .rank = t.p.loop->rank,
                    .contiguous = true,
                    .shared = dims};
  int64_t size = (int64_t)array.element->size;
  for (int k = array.rank - 1; k >= 0; k--) {
    dims[k] = (xpu_dim){fixed_size(e, t.p.axes[k].first), fixed_size(e, t.p.axes[k].count), size};
    if (fixed_size(e, t.p.axes[k].step) != 1 || dims[k].extent < 0)
      pe_refuse(e, "the bounds of an array go up in steps of 1");
    if (__builtin_mul_overflow(size, dims[k].extent, &size) || size > MAX_SHARED_BYTES)
      pe_refuse(
          e,
          "too much shared memory: '%s' is far beyond the limit of any device (%lld bytes); use an xpu array",
          array.name, (long long)MAX_SHARED_BYTES);
  }
  value shared = next_shared(e, array), row = shared;
  pe_begin_team_loop(e, &t);
  for (int k = 0; k < array.rank - 1; k++) row = pe_index(e, row, t.p.indices.at[k]);
  pe_assign(e, row, t.p.indices.at[array.rank - 1], pe_zero(e, array.element));
  pe_end_function(e, t.p.loop->body, (ir_list){0});
  pe_end_team_loop(e, &t);
  return PE_VALUES(e, shared);
}

static void refuse_if_made(evaluator *e, values all, int first) {
  for (const value *v = all.at; v < all.at + all.count; v++) {
    pe_choices choices = pe_choices_of(e, *v);
    for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++)
      for (int turn = first; choice->value.kind == V_PLACE && turn < e->now.shared_count; turn++)
        if (((const pe_place *)choice->value.what)->access.array == e->shared.at[turn])
          pe_refuse(e, "a shared array that is made in a loop cannot be kept for the next pass; make it "
                       "before the loop");
  }
}

void pe_refuse_kept_shared(evaluator *e, values roots, int first) {
  refuse_if_made(e, roots, first);
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++) {
    const pe_object *object = pe_object_of(e, v);
    if (!object->local) refuse_if_made(e, object->items, first);
    for (int k = 0; k < object->fields.count; k++)
      refuse_if_made(e, (values){&object->fields.at[k].value, 1, 0}, first);
  }
}

void pe_lay_out_shared(evaluator *e) {
  enum { ALIGNMENT = 64 };
  for (int turn = 0; turn < e->now.shared_count; turn++) {
    ir_array *array = &e->arrays.at[e->shared.at[turn]];
    array->offset = (e->now.kernel->shared_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    e->now.kernel->shared_bytes = array->offset + array->shared->extent * array->shared->stride;
  }
}
