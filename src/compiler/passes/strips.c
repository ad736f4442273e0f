/* Has each iteration of a transposition take a strip of rows:
 *
 *   parallel_for({ n, m }, function(i, j) b[i][j] = a[j][i] end)
 *
 * gets an inner loop over a few `i`. Lanes then each walk along a row of `a`, which the emitter reads in
 * tiles. So a line of the cache is used up at once, as it must be where the rows all compete for a few of its
 * sets. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

#include <stddef.h>

enum { LARGEST_BODY = 32 };

typedef struct surveyor {
  const ir_kernel *kernel;
  ir_table courses;
  int axis, size;
  bool fits;
  /* A load and a store whose neighbours lie along the last axis, and along `axis`. */
  const ir_inst *along[2], *down[2];
} surveyor;

static void survey(void *context, ir_inst *inst) {
  surveyor *s = context;
  s->size++;
  s->fits &= !ir_needs_order(inst) && inst->op != IR_LOOP && inst->op != IR_ACCUMULATE;
  if (inst->op != IR_LOAD && inst->op != IR_STORE) return;
  const ir_course course = ir_course_of(&s->courses, inst);
  const unsigned row = 1U << s->axis, column = 1U << (s->kernel->loop.rank - 1);
  const bool stores = inst->op == IR_STORE;
  if (~course.moves & (row | column)) return;
  if ((course.address_leaps & (row | column)) == row) s->along[stores] = inst;
  if ((course.address_leaps & (row | column)) == column) s->down[stores] = inst;
}

static ir_inst *member_of_axis(ir_kernel *kernel, int axis, size_t member) {
  return ir_floating(kernel, IR_PARAM, IR_INT, axis * (int64_t)sizeof(xpu_axis) + (int64_t)member, XPU_I64);
}

static void add_loop(ir_kernel *kernel, int axis) {
  ir_region *body = &kernel->loop.body->body, old = *body;
  *body = (ir_region){0};
  ir_builder b = {kernel, body, old.first->site};
  ir_inst *index = ir_floating(kernel, IR_INDEX, IR_INT, axis, 0), *one = ir_int(kernel, 1),
          *first = member_of_axis(kernel, axis, offsetof(xpu_axis, first)),
          *rows = member_of_axis(kernel, axis, offsetof(xpu_axis, step)), *strip = ir_int(kernel, IR_STRIP),
          *before = ir_binary(&b, IR_MUL, ir_binary(&b, IR_SUB, index, first), strip),
          *top = ir_binary(&b, IR_ADD, first, before),
          *height = ir_binary(&b, IR_MIN, strip, ir_binary(&b, IR_SUB, rows, before)),
          *bottom = ir_binary(&b, IR_ADD, top, ir_binary(&b, IR_SUB, height, one));
  ir_inst *loop = ir_emit(&b, IR_LOOP, IR_VOID, 1, &top);
  loop->integer = 1;
  b.region = &loop->body;
  ir_inst *row =
      ir_emit(&b, IR_INDUCTION, IR_INT, 4, (ir_inst *[]){ir_add_phi(kernel, loop, IR_INT), top, bottom, one});
  ir_table copies = IR_TABLE(kernel->arena, ir_inst *);
  *ir_copy_of(&copies, index) = row;
  ir_copy_as_block(&b, &copies, old);
  ir_inst *next = ir_binary(&b, IR_ADD, row, one), *is_last = ir_binary(&b, IR_LE, bottom, row);
  ir_emit(&(ir_builder){kernel, &ir_emit(&b, IR_IF, IR_VOID, 1, &is_last)->body, b.site}, IR_RETURN, IR_VOID,
          0, NULL);
  ir_emit(&b, IR_JUMP, IR_VOID, 1, &next)->target = loop;
}

/* The emitter has tiles for plain numbers that are read forwards, and they pay for all but the shortest. */
static bool is_read_in_tiles(surveyor *s, const ir_inst *load) {
  const ir_inst *index = load->args.at[load->args.count - 1];
  const ir_array *array = &s->kernel->arrays.at[load->access->array];
  return !array->written && array->exclusive && xpu_is_scalar(array->element) &&
         array->element->size >= sizeof(float) &&
         (index->op != IR_SUB || !ir_course_of(&s->courses, index->args.at[1]).moves);
}

static ir_strips try_axis(ir_kernel *kernel, ir_table courses, int axis) {
  surveyor s = {.kernel = kernel, .courses = courses, .axis = axis, .fits = kernel->loop.unit_step[axis]};
  ir_walk(kernel->loop.body->body, survey, &s);
  const bool exchanges = s.down[1] != NULL;
  const ir_inst *const *tiled = exchanges ? s.along : s.down, *const *plain = exchanges ? s.down : s.along;
  if (!tiled[0] || !s.fits || s.size > LARGEST_BODY) return (ir_strips){0};
  ir_strips strips = {.axis = axis,
                      .exchanges = exchanges,
                      .suits_large =
                          axis == kernel->loop.rank - 2 && !plain[0] && is_read_in_tiles(&s, tiled[0])};
  const ir_array *array = &kernel->arrays.at[s.down[exchanges]->access->array];
  if (array->rank > 1) {
    const size_t dim = sizeof(xpu_slot) + (size_t)(array->rank - 2) * sizeof(xpu_dim);
    strips.stride_at = array->offset + (int64_t)(dim + offsetof(xpu_dim, stride)), strips.unit = 1;
  } else { /* its rows are probably as long as the range along them */
    strips.stride_at = member_of_axis(kernel, axis, offsetof(xpu_axis, count))->integer;
    strips.unit = (int)array->element->size;
  }
  return strips;
}

ir_strips ir_take_strips(ir_kernel *kernel) {
  const int last = kernel->loop.rank - 1;
  ir_strips strips = {0};
  if (!last || kernel->loop.combine || kernel->teams || !kernel->loop.unit_step[last]) return strips;
  const ir_table courses = ir_find_courses(kernel);
  for (int axis = last - 1; axis >= 0 && !strips.stride_at; axis--) strips = try_axis(kernel, courses, axis);
  if (!strips.stride_at) return strips;
  if (strips.exchanges) ir_exchange_axes(kernel, last - strips.axis);
  add_loop(kernel, strips.axis);
  ir_simplify(kernel, true);
  return strips;
}
