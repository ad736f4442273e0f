/* Fills a new array on the host from operands that are transposes. The result is row-major, as any other is.
 *
 * It is worked out in the operands' order and then transposed, so that whole vectors move in both steps. For
 * wide elements, in one transpose or beyond the cache, one step is quicker where a layout suits the
 * compiler's tiles.
 *
 * Only a shortcut runs out of order, and that draws no random numbers. So the order could show only in a
 * fault. If there is one, or no room for a second copy, the job runs again in row-major order. */
#include "lua/alignment.h"

/* A result is transposed as a whole if it has so many elements, and they are narrow or stay in the cache. The
 * compiler reads squares of TILE by TILE elements. */
enum { LEAST_REPACKED = 256, NARROW = 4, CACHED_BYTES = 256 << 10, TILE = 8 };
/* The rows of a band. Many use up more of each line that is fetched, unless they compete for the cache. */
enum { BAND = 128, COLLIDING_BAND = 16 };

static bool is_stretched(const xpu_alignment *all, const xpu_argument *operand) {
  return !operand->array || xpu_array_count(operand->array) < xpu_array_count(&all->shape);
}

const xpu_array *xpu_find_transpose(const xpu_alignment *all) {
  if (all->shape.rank == 1 || !all->shape.device->backend->host_memory ||
      xpu_array_count(&all->shape) < LEAST_REPACKED)
    return NULL;
  const xpu_array *found = NULL;
  for (const xpu_argument *operand = all->operands; operand < all->end; operand++) {
    if (is_stretched(all, operand)) continue;
    if (!xpu_transposed_dimension(operand->array)) return NULL;
    found = operand->array;
  }
  return found;
}

/* Makes a dimension the last of the order. */
static void move_inwards(int *order, int rank, int back) {
  for (int k = 0; k < rank - 1; k++)
    if (order[k] == back) order[k] = order[k + 1], order[k + 1] = back;
}

/* A lane that goes down a band of a transposed matrix walks along memory, and the compiler reads such lanes
 * in tiles. A repeated row is not turned. */
static bool lay_out_in_bands(xpu_alignment *all) {
  xpu_job *job = all->job;
  xpu_lay_out(all, NULL);
  if (job->rank != 2 || all->shape.type->read_as || job->extents[0] < TILE || job->extents[1] < TILE ||
      job->count > XPU_MOST_IN_SHORTCUT)
    return false;
  for (xpu_argument *operand = all->operands; operand < all->end; operand++) {
    if (!operand->array || operand->rank != 2 || operand->dims->stride == 0) continue;
    xpu_swap_dims(operand->dims, 0, 1);
    job->special |= 1U << (operand - job->arguments);
  }
  job->band = xpu_rows_collide(job->arguments->dims->stride) ? COLLIDING_BAND : BAND;
  job->cost = job->extents[0] < job->band ? job->extents[0] : job->band;
  job->extents[0] = (job->extents[0] - 1) / job->band + 1;
  return true;
}

/* Makes the two dimensions that cross the last of the range, which the compiler then takes in tiles. Lanes
 * run along that of most arrays, and step through the rows of the other. */
static bool lay_out_across(xpu_alignment *all, const xpu_array *result, const xpu_array *guide,
                           int transposes) {
  int order[XPU_MAX_RANK], crossing = xpu_transposed_dimension(guide);
  if (xpu_rows_collide(transposes > 1 ? xpu_stride_at(result, crossing) : xpu_stride_at(guide, 0)))
    return false;
  xpu_order_dimensions(result->rank, guide, order);
  move_inwards(order, result->rank, 0);
  if (transposes > 1) move_inwards(order, result->rank, crossing);
  xpu_lay_out(all, order);
  return true;
}

bool xpu_fill_from_transposes(lua_State *L, xpu_alignment *all, xpu_array *result, const xpu_array *guide) {
  int transposes = 0;
  for (const xpu_argument *operand = all->operands; operand < all->end; operand++)
    transposes += !is_stretched(all, operand);
  const bool is_cached = result->memory->size <= CACHED_BYTES;
  const bool repacks = result->type->size <= NARROW || (transposes > 1 && is_cached) ||
                       !(lay_out_in_bands(all) || lay_out_across(all, result, guide, transposes));
  if (repacks) {
    int order[XPU_MAX_RANK];
    xpu_order_dimensions(result->rank, guide, order);
    xpu_pack_like(result, guide);
    xpu_lay_out(all, order);
  }
  all->job->quiet = true;
  xpu_error ignored;
  if (xpu_take_shortcut(L, all->job) == 0 && (!repacks || xpu_repack(result, &ignored))) return true;
  all->job->quiet = false;
  lua_settop(L, all->job->arguments->index);
  xpu_pack_like(result, NULL);
  return false;
}
