/* Fills, copies and converts views on any devices, without compiling anything.
 *
 * Host memory is walked by all threads. A device does what it can in long runs without gaps; the rest goes
 * by way of the host. */
#include "core/order.h"
#include "core/profile.h"
#include "core/runs.h"

/* Shorter runs are moved faster through the host than by one call of the device each. */
enum { DEVICE_RUN_BYTES = 16 << 10 };

/* ---- Runs on a device ---- */

static bool is_dense(const xpu_walk *walk) {
  int64_t size = (int64_t)walk->to->type->size;
  return walk->axes->to == size && walk->axes->from == size;
}

/* One side is on the host. */
static bool transfer_run(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  xpu_memory *target = walk->to->memory, *source = walk->from->memory;
  int64_t together = is_dense(walk) ? count : 1;
  size_t size = (size_t)together * walk->to->type->size;
  for (; count > 0; count -= together, to += (size_t)walk->axes->to, from += (size_t)walk->axes->from)
    if (xpu_is_on_host(target) ? !xpu_memory_download(source, from, xpu_address(target, to), size, error)
                               : !xpu_memory_upload(target, to, xpu_address(source, from), size, error))
      return false;
  return true;
}

static bool device_fill_run(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  xpu_memory *target = walk->to->memory;
  return target->device->backend->fill(target->device, target->data + to, xpu_address(NULL, from),
                                       walk->to->type->size, (size_t)count, error);
}

static bool device_copy_run(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  xpu_memory *target = walk->to->memory;
  return target->device->backend->copy(target->device, target->data + to, walk->from->memory->data + from,
                                       (size_t)count * walk->to->type->size, error);
}

/* ---- Choosing the route ---- */

static bool suits_device(const xpu_walk *walk) {
  int64_t size = (int64_t)walk->to->type->size;
  return walk->axes->to == size && (walk->rank == 1 || walk->axes->extent * size >= DEVICE_RUN_BYTES);
}

/* Converts `from` into a packed array of `type` on `device`, and that into `to`. */
static bool by_way_of(xpu_device *device, const xpu_type *type, const xpu_array *to, const xpu_array *from,
                      xpu_error *error) {
  xpu_memory memory;
  xpu_array between = xpu_array_over(NULL, type, from);
  between.memory = &memory;
  bool done = xpu_memory_allocate(&memory, device, (size_t)xpu_array_count(from) * type->size, error) &&
              xpu_array_convert(&between, from, error) && xpu_array_convert(to, &between, error);
  xpu_memory_free(&memory);
  return done;
}

static bool copy_on_device(const xpu_walk *walk, xpu_error *error) {
  xpu_memory *to = walk->to->memory, *from = walk->from->memory;
  return xpu_memory_before_launch(from, false, error) && xpu_memory_before_launch(to, true, error) &&
         xpu_walk_serial(walk, device_copy_run, error) && xpu_memory_after_launch(from, error) &&
         xpu_memory_after_launch(to, error);
}

bool xpu_array_copy(const xpu_array *to, const xpu_array *from, xpu_error *error) {
  if (xpu_array_count(to) == 0 || xpu_same_elements(to, from)) return true;
  if (!xpu_array_await(from, false, error) || !xpu_array_await(to, true, error)) return false;
  bool to_host = xpu_is_on_host(to->memory), from_host = xpu_is_on_host(from->memory);
  /* A device's pool hands out memory in the order of its own work, which a stream does not keep. */
  if (xpu_may_overlap(to, from))
    return by_way_of(to_host || to->memory->device->parent ? xpu_host_device() : to->memory->device, to->type,
                     to, from, error);

  xpu_walk walk;
  xpu_walk_plan(&walk, to, from, to_host && !from_host ? from : to);
  if (to_host != from_host) return xpu_walk_serial(&walk, transfer_run, error);
  if (!to_host && (to->memory->device != from->memory->device || !is_dense(&walk) || !suits_device(&walk)))
    return by_way_of(xpu_host_device(), to->type, to, from, error);
  int64_t start = to->memory && from->memory ? xpu_span_start() : 0;
  bool done = to_host ? xpu_copy_on_host(&walk) : copy_on_device(&walk, error);
  if (start)
    xpu_span_end(start, XPU_COPYING, "within the device", to->memory->device,
                 xpu_array_count(to) * (int64_t)to->type->size);
  return done;
}

bool xpu_array_fill(const xpu_array *array, const void *element, xpu_error *error) {
  if (!xpu_array_await(array, true, error)) return false;
  xpu_array repeated = xpu_array_over(element, array->type, array);
  for (int axis = 0; axis < array->rank; axis++) repeated.dims[axis].stride = 0;
  xpu_walk walk;
  xpu_walk_plan(&walk, array, &repeated, array);
  if (xpu_is_on_host(array->memory)) return xpu_copy_on_host(&walk);
  if (!suits_device(&walk)) return xpu_walk_serial(&walk, transfer_run, error);
  return xpu_memory_before_launch(array->memory, true, error) &&
         xpu_walk_serial(&walk, device_fill_run, error) && xpu_memory_after_launch(array->memory, error);
}

bool xpu_array_convert(const xpu_array *to, const xpu_array *from, xpu_error *error) {
  if (to->type == from->type) return xpu_array_copy(to, from, error);
  bool possible = to->type->read_as ? xpu_is_scalar(from->type) || from->type->read_as
                                    : xpu_is_scalar(from->type) && xpu_is_scalar(to->type);
  if (!possible)
    return xpu_fail(error, "cannot convert \"%s\" to \"%s\"%s", from->type->name, to->type->name,
                    from->type->kind == to->type->kind ? ": each call of xpu.struct makes a new type" : "");
  if (!xpu_array_await(from, false, error) || !xpu_array_await(to, true, error)) return false;
  /* Transposing first moves whole vectors in both steps. */
  if (!xpu_is_on_host(from->memory) || xpu_transposed_dimension(from))
    return by_way_of(xpu_host_device(), from->type, to, from, error);
  if (!xpu_is_on_host(to->memory) || xpu_may_overlap(to, from))
    return by_way_of(xpu_host_device(), to->type, to, from, error);
  xpu_walk walk;
  xpu_walk_plan(&walk, to, from, to);
  return xpu_convert_on_host(&walk, error);
}
