/* Lengthens the rows of a team's shared arrays by one element where neighbouring GPU threads go down a
 * column. Rows of a round length would put that column in one bank of shared memory, which serves a thread at
 * a time. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

enum { BANK_BYTES = 4, ROUND_ROW_BYTES = 32, ALIGNMENT = 64, DEEPEST_INDEX = 4 };

typedef struct surveyor {
  const ir_kernel *kernel;
  int last_axis; /* of the team's loop that is being read */
  bool *by_columns, *handed_out;
} surveyor;

static bool differs_between_threads(const surveyor *s, const ir_inst *value, int depth) {
  if (value->op == IR_INDEX) return value->integer == s->last_axis;
  for (int k = 0; depth && ir_is(value, IR_PURE) && k < value->args.count; k++)
    if (differs_between_threads(s, value->args.at[k], depth - 1)) return true;
  return false;
}

static void note_access(void *context, ir_inst *inst) {
  surveyor *s = context;
  if (!inst->access) return;
  const int array = inst->access->array, rank = s->kernel->arrays.at[array].rank;
  if (inst->op == IR_ADDRESS)
    s->handed_out[array] = true;
  else if (rank > 1 && differs_between_threads(s, inst->args.at[rank - 2], DEEPEST_INDEX))
    s->by_columns[array] |= !differs_between_threads(s, inst->args.at[rank - 1], DEEPEST_INDEX);
}

/* The arrays that follow it move up. */
static void lengthen_rows(ir_kernel *kernel, ir_array *array, int64_t most_bytes) {
  xpu_dim *dims = XPU_COPY(kernel->arena, array->shared, array->rank), *rows = &dims[array->rank - 2];
  if (rows->stride % ROUND_ROW_BYTES) return;
  rows->stride += array->element->size > BANK_BYTES ? (int64_t)array->element->size : BANK_BYTES;
  for (xpu_dim *dim = rows; dim > dims; dim--) dim[-1].stride = dim->stride * dim->extent;
  const int64_t more = (dims->stride - array->shared->stride) * dims->extent;
  const int64_t growth = (more + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (kernel->shared_bytes + growth > most_bytes) return;
  array->shared = dims;
  kernel->shared_bytes += growth;
  for (ir_array *other = kernel->arrays.at; other < kernel->arrays.at + kernel->arrays.count; other++)
    if (other->shared && other->offset > array->offset) other->offset += growth;
}

void ir_spread_over_banks(ir_kernel *kernel, int64_t most_bytes) {
  const int count = kernel->arrays.count;
  surveyor s = {kernel, -1, XPU_NEW(kernel->arena, bool, count), XPU_NEW(kernel->arena, bool, count)};
  IR_EACH_FUNCTION (function, kernel) {
    const ir_loop *loop = ir_loop_of(kernel, function);
    s.last_axis = loop && loop != &kernel->loop ? loop->rank - 1 : -1;
    ir_walk(function->body, note_access, &s);
  }
  for (int k = 0; k < count; k++)
    if (kernel->arrays.at[k].shared && s.by_columns[k] && !s.handed_out[k])
      lengthen_rows(kernel, &kernel->arrays.at[k], most_bytes);
}
