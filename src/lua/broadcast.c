/* Broadcasts the operands of a loop of the array library, makes its result, and runs it.
 *
 * Dimensions are counted back from the last, which is 0. A broadcast view repeats elements by a stride of 0;
 * it is only read, and never reaches the user. */
#include "lua/alignment.h"

/* The elements of a result that is made for a job that may not run. A longer job gains nothing by trying. */
enum { MOST_AT_STAKE = 1 << 22 };

/* Rows that leave most lanes idle, or in which complex numbers mostly move one by one; and the most elements
 * that one thread takes column by column instead. */
enum { SHORT_ROW = 4, SHORT_COMPLEX_ROW = 15, MOST_BY_COLUMNS = 1 << 15 };

/* The bytes of a narrow element, and the fewest such in a result that pay for a copy of an operand. */
enum { NARROW = 2, LEAST_FOR_COPIES = 2048 };

/* The booleans that are tried first, how much longer each try is than the one before, and how much longer the
 * array must be. */
enum { FIRST_TRY = 1 << 10, GROWTH = 32, LEAST_SAVING = 8 };

/* The arrays with which a reduction or a scan starts, and whose booleans it takes as numbers. */
enum { MOST_COMBINED = 2 };

/* ---- The result ---- */

/* The first operand that is not stretched along a dimension. */
static const xpu_array *source_of(lua_State *L, const xpu_alignment *all, int back) {
  const xpu_argument *source = NULL;
  for (const xpu_argument *operand = all->operands; operand < all->end; operand++) {
    if (!operand->array || back >= operand->array->rank) continue;
    xpu_int extent = xpu_dim_at(operand->array, back).extent;
    xpu_int so_far = source ? xpu_dim_at(source->array, back).extent : 1;
    if (!source || (so_far == 1 && extent != 1))
      source = operand;
    else if (extent != 1 && extent != so_far)
      xpu_raisef(L, "%s cannot broadcast %s with %s: the extents %lld and %lld differ, and neither is 1",
                 all->job->loop->operation, xpu_describe_operand(L, source->index),
                 xpu_describe_operand(L, operand->index), so_far, extent);
  }
  return source ? source->array : NULL;
}

/* Whether it has the extents of `like`, and is row-major without gaps. */
static inline bool is_flat(const xpu_array *array, const xpu_array *like) {
  return xpu_same_extents(array, like) && xpu_array_spacing(array) == (int64_t)array->type->size;
}

/* Returns the first operand that is an array. */
static const xpu_argument *find_shape(lua_State *L, xpu_alignment *all) {
  const xpu_argument *first = NULL;
  all->shape.rank = 0;
  all->flat = true;
  for (const xpu_argument *operand = all->operands; operand < all->end; operand++) {
    if (!operand->array) continue;
    xpu_check_live(L, operand->array->memory);
    if (!first) first = operand;
    all->flat = all->flat && is_flat(operand->array, first->array);
    if (!all->flat && all->job->loop->same_shape && !xpu_same_extents(first->array, operand->array))
      xpu_raisef(L, "%s needs arrays of one shape, but got %s and %s", all->job->loop->operation,
                 xpu_describe_operand(L, first->index), xpu_describe_operand(L, operand->index));
    if (operand->array->device != first->array->device)
      xpu_check_same_device(L, all->job->loop->operation, first->index, operand->index);
    if (operand->array->rank > all->shape.rank) all->shape.rank = operand->array->rank;
  }
  if (!first) xpu_raisef(L, "%s needs at least one array", all->job->loop->operation);
  all->shape.device = first->array->device;
  for (int back = 0; back < all->shape.rank; back++)
    all->shape.dims[all->shape.rank - 1 - back] =
        xpu_dim_at(all->flat ? first->array : source_of(L, all, back), back);
  return first;
}

static void replace_with_copy(lua_State *L, xpu_argument *operand) {
  operand->array = xpu_push_converted(L, operand->array, operand->array->type, operand->array->device);
  lua_replace(L, operand->index);
}

/* An operand that the result overlaps is copied first, unless each element lies on its own result. */
static void take_given_result(lua_State *L, xpu_alignment *all) {
  const int index = all->job->arguments->index;
  const xpu_array *result = xpu_check_array(L, index);
  const char *operation = all->job->loop->operation;
  bool fits = result->rank >= all->shape.rank;
  for (int back = 0; fits && back < all->shape.rank; back++)
    fits = xpu_dim_at(&all->shape, back).extent == 1 ||
           xpu_dim_at(&all->shape, back).extent == xpu_dim_at(result, back).extent;
  if (!fits)
    xpu_raisef(L, "%s cannot put a result of shape %s into %s", operation, xpu_shape_text(L, &all->shape),
               xpu_describe_operand(L, index));
  all->flat = all->flat && is_flat(result, &all->shape);
  all->shape = *result;
  for (xpu_argument *operand = all->operands; operand < all->end; operand++) {
    const xpu_array *array = operand->array;
    if (!array) continue;
    if (array->device != result->device) xpu_check_same_device(L, operation, operand->index, index);
    if (xpu_may_overlap(array, result) && !xpu_same_elements(array, result)) replace_with_copy(L, operand);
  }
}

static xpu_array *make_result(lua_State *L, xpu_alignment *all, const xpu_type *type) {
  all->shape.type = type;
  xpu_array *result = xpu_new_array_in(L, all->job->state, &all->shape);
  all->job->arguments->array = result;
  all->job->arguments->index = lua_gettop(L);
  return result;
}

/* Narrow elements get more lanes only where they adjoin, and a copy gathers them sooner than a kernel does.
 * An operator cannot tell that it reads one. */
static void close_gaps(lua_State *L, xpu_alignment *all) {
  const xpu_loop *loop = all->job->loop;
  if (!loop->is_operator || loop->type->size > NARROW || !all->shape.device->backend->host_memory ||
      xpu_array_count(&all->shape) < LEAST_FOR_COPIES)
    return;
  for (xpu_argument *operand = all->operands; operand < all->end; operand++) {
    const xpu_int stride = operand->array ? xpu_stride_at(operand->array, 0) : 0;
    if (stride && stride != (xpu_int)operand->array->type->size) replace_with_copy(L, operand);
  }
}

/* ---- The range and the views ---- */

/* Whether a dimension can join the axis before it. */
static bool continues(const xpu_alignment *all, int axis, int back) {
  xpu_int extent = xpu_dim_at(&all->shape, back).extent;
  for (const xpu_argument *argument = all->job->arguments; argument < all->end; argument++)
    if (argument->array &&
        xpu_stride_at(argument->array, all->backs[axis]) != xpu_stride_at(argument->array, back) * extent)
      return false;
  return true;
}

static void find_range(xpu_alignment *all, const int *order) {
  xpu_job *job = all->job;
  job->rank = 0;
  for (int k = 0; k < all->shape.rank; k++) {
    int back = order ? order[k] : all->shape.rank - 1 - k;
    xpu_int extent = xpu_dim_at(&all->shape, back).extent;
    if (extent == 1) continue;
    if (job->rank == 0 || !continues(all, job->rank - 1, back)) job->extents[job->rank++] = 1;
    job->extents[job->rank - 1] *= extent;
    all->backs[job->rank - 1] = back;
  }
  if (job->rank > 0) return;
  job->extents[job->rank++] = 1;
  all->backs[0] = 0;
}

/* Whether the job is an operator on the host's floats. It cannot fault, so no order of its elements shows. */
static bool may_reorder(const xpu_alignment *all) {
  const xpu_type *type = all->job->loop->type;
  return all->job->rank > 1 && all->job->loop->is_operator && (xpu_is_float(type) || type->read_as) &&
         all->shape.device->backend->host_memory;
}

/* The cache hides the strides of columns, but threads would share every line of it. */
static void avoid_short_rows(xpu_alignment *all) {
  xpu_job *job = all->job;
  int last = job->rank - 1, back = all->backs[last];
  xpu_int row = job->extents[last];
  if (row > (job->loop->type->read_as ? SHORT_COMPLEX_ROW : SHORT_ROW) || job->extents[last - 1] <= 2 * row ||
      xpu_array_count(&all->shape) >= MOST_BY_COLUMNS)
    return;
  job->extents[last] = job->extents[last - 1];
  job->extents[last - 1] = row;
  all->backs[last] = all->backs[last - 1];
  all->backs[last - 1] = back;
  job->cost = 1;
}

/* An operand that is stretched along the last axis does not take that index, so lanes share its element. */
static void take_view(const xpu_alignment *all, xpu_argument *argument) {
  xpu_job *job = all->job;
  bool column = job->rank > 1 && argument >= all->operands &&
                xpu_stride_at(argument->array, all->backs[job->rank - 1]) == 0;
  argument->rank = job->rank - column;
  for (int axis = 0; axis < argument->rank; axis++)
    argument->dims[axis] = (xpu_dim){1, job->extents[axis], xpu_stride_at(argument->array, all->backs[axis])};
  if (argument->rank == 1 && job->extents[0] == 1)
    argument->dims->stride = (xpu_int)argument->array->type->size;
  if (job->rank == 1 && argument->dims->stride == 0 && job->count <= XPU_MOST_IN_SHORTCUT) {
    *argument->dims = (xpu_dim){1, 1, (xpu_int)argument->array->type->size};
    job->special |= 1U << (argument - job->arguments);
  }
}

void xpu_lay_out(xpu_alignment *all, const int *order) {
  all->job->cost = all->job->special = 0;
  all->job->band = 0;
  find_range(all, order);
  if (may_reorder(all)) avoid_short_rows(all);
  for (xpu_argument *argument = all->job->arguments; argument < all->end; argument++)
    if (argument->array) take_view(all, argument);
}

static void lay_out_flat(const xpu_alignment *all) {
  xpu_job *job = all->job;
  job->cost = 0;
  job->rank = 1;
  job->extents[0] = xpu_array_count(&all->shape);
  for (xpu_argument *argument = job->arguments; argument < all->end; argument++) {
    if (!argument->array) continue;
    argument->rank = 1;
    *argument->dims = (xpu_dim){1, job->extents[0], (xpu_int)argument->array->type->size};
  }
}

/* The indices in the range are on top of the stack. Pushes those in the shape, and says how many they are. */
static int push_indices(lua_State *L, const xpu_alignment *all) {
  const xpu_job *job = all->job;
  lua_Integer position = 0, indices[XPU_MAX_RANK] = {0};
  for (int axis = 0; axis < job->rank; axis++)
    position = position * job->extents[axis] + lua_tointeger(L, axis - job->rank) - 1;
  for (int axis = all->shape.rank - 1; axis > 0; axis--) {
    indices[axis] = position % all->shape.dims[axis].extent;
    position /= all->shape.dims[axis].extent;
  }
  indices[0] = position;
  for (int axis = 0; axis < all->shape.rank; axis++)
    lua_pushinteger(L, all->shape.dims[axis].lower + indices[axis]);
  return all->shape.rank;
}

/* Reduces ever longer starts of an array of booleans, until one has the element that decides. A GPU's
 * launches would cost more than this saves. */
static int seek(lua_State *L, xpu_alignment *all) {
  xpu_job *job = all->job;
  const xpu_int rows = job->extents[0];
  for (xpu_int tried = 1 + (FIRST_TRY - 1) / (xpu_array_count(&all->shape) / rows);; tried *= GROWTH) {
    const bool is_last = tried > rows / LEAST_SAVING || !all->shape.device->backend->host_memory;
    job->extents[0] = job->arguments->dims->extent = is_last ? rows : tried;
    const int results = xpu_run_job(L, job);
    const bool found = lua_tointeger(L, -results) != 0;
    if (!job->loop->locates) lua_pushboolean(L, found);
    if (found == job->loop->sought || is_last) return 1;
    lua_settop(L, job->arguments->index);
  }
}

int xpu_broadcast(lua_State *L, xpu_job *job) {
  const xpu_loop *loop = job->loop;
  bool stores = xpu_stores(loop);
  if (loop->unary) job->count = stores + 1;
  if (job->count - stores > XPU_MOST_OPERANDS)
    xpu_raisef(L, "%s takes at most %d operands", loop->operation, XPU_MOST_OPERANDS);
  xpu_alignment all;
  all.job = job;
  all.operands = job->arguments + stores;
  all.end = job->arguments + job->count;
  xpu_array numbers[MOST_COMBINED];
  bool combines = loop->pattern == XPU_PATTERN_REDUCE || loop->pattern == XPU_PATTERN_SCAN;
  for (int k = 0; combines && k < MOST_COMBINED && all.operands + k < all.end && all.operands[k].array; k++)
    all.operands[k].array = xpu_as_numbers(all.operands[k].array, &numbers[k]);
  const xpu_argument *leader = find_shape(L, &all);
  if (job->if_known && xpu_array_count(&all.shape) > MOST_AT_STAKE) return 0;
  xpu_array *made = NULL;
  if (stores && !loop->type && job->arguments->array)
    take_given_result(L, &all);
  else if (stores)
    made = make_result(L, &all, loop->type ? loop->type : xpu_check_type(L, job->arguments->index));
  else if (loop->needs_element && xpu_array_count(&all.shape) == 0)
    xpu_raisef(L, "%s needs at least one element, but got %s", loop->operation,
               xpu_describe_operand(L, leader->index));
  job->any_shape = made || !stores;
  int results = 0;
  const xpu_array *guide =
      made && !all.flat && loop->pattern == XPU_PATTERN_FOR ? xpu_find_transpose(&all) : NULL;
  bool is_done = guide && xpu_fill_from_transposes(L, &all, made, guide);
  bool is_unknown = guide && !is_done && job->if_known;
  if (!is_done && !is_unknown) {
    int order[XPU_MAX_RANK];
    bool follows_memory = !stores && !loop->locates && !all.flat && all.shape.rank > 1;
    if (follows_memory) xpu_order_dimensions(all.shape.rank, leader->array, order);
    if (all.flat) {
      lay_out_flat(&all);
    } else {
      close_gaps(L, &all);
      xpu_lay_out(&all, follows_memory ? order : NULL);
    }
    results = loop->sought < 0 ? xpu_run_job(L, job) : seek(L, &all);
  }
  if (loop->locates) return push_indices(L, &all);
  if (made && (is_unknown || (job->if_known && results > 0))) {
    xpu_free(L, made->memory);
    return 0;
  }
  if (stores) lua_pushvalue(L, job->arguments->index);
  return stores ? 1 : results;
}
