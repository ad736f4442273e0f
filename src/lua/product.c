/* Hands a matrix product to the BLAS of its device. A row-major matrix is the transpose of the column-major
 * one in the same memory, so c = a b goes to BLAS as c' = b' a'. A vector is a matrix of one row. */
#include "core/order.h"
#include "core/profile.h"
#include "lua/library.h"

#include <limits.h>

static xpu_dim rows_of(const xpu_array *array) {
  return array->rank == 1 ? (xpu_dim){1, 1, 0} : array->dims[0];
}

static xpu_dim columns_of(const xpu_array *array) { return array->dims[array->rank - 1]; }

/* The distance between lines whose elements are adjacent, or 0 if BLAS cannot describe them so. */
static int leading_dimension(xpu_dim lines, xpu_dim along, xpu_int size) {
  xpu_int distance = lines.extent == 1 ? along.extent : lines.stride / size;
  bool fits = (along.extent == 1 || along.stride == size) &&
              (lines.extent == 1 || lines.stride % size == 0) && along.extent <= distance &&
              distance <= INT_MAX && lines.extent <= INT_MAX;
  return fits ? (int)distance : 0;
}

/* Its leading dimension is 0 if BLAS cannot take it. */
static xpu_matrix matrix_of(const xpu_array *array) {
  xpu_int size = (xpu_int)array->type->size;
  xpu_matrix matrix = {.data = xpu_address(array->memory, array->offset),
                       .leading = leading_dimension(rows_of(array), columns_of(array), size)};
  matrix.transposed = !matrix.leading;
  if (matrix.transposed) matrix.leading = leading_dimension(columns_of(array), rows_of(array), size);
  return matrix;
}

/* suits_blas(matrix): whether it can be a factor as it lies. */
static int suits_blas(lua_State *L) {
  lua_pushboolean(L, matrix_of(xpu_check_array(L, 1)).leading);
  return 1;
}

static int is_transposed(lua_State *L) {
  lua_pushboolean(L, xpu_transposed_dimension(xpu_check_array(L, 1)));
  return 1;
}

/* False if BLAS has no such type. */
static bool find_blas_type(const xpu_type *type, xpu_blas_type *found) {
  bool single = (type->read_as ? type->fields->type : type)->kind == XPU_F32;
  *found = type->read_as ? (single ? XPU_BLAS_C64 : XPU_BLAS_C128) : single ? XPU_BLAS_F32 : XPU_BLAS_F64;
  return type->read_as || xpu_is_float(type);
}

static bool suit_each_other(const xpu_array *left, const xpu_array *right) {
  return left && right && left->type == right->type && left->memory->device == right->memory->device &&
         left->rank <= 2 && right->rank <= 2 && left->rank + right->rank > 2 &&
         columns_of(left).extent == right->dims->extent && xpu_array_count(left) > 0 &&
         xpu_array_count(right) > 0 && left->device->backend->multiply;
}

/* A vector on the left or the right leaves its dimension out. */
static xpu_array *push_result(lua_State *L, const xpu_array *left, const xpu_array *right) {
  xpu_array like = *left;
  like.rank = left->rank - 1;
  if (right->rank == 2) like.dims[like.rank++] = right->dims[1];
  return xpu_new_array(L, &like);
}

static bool run(const xpu_array *result, const xpu_array *left, const xpu_array *right, xpu_blas_type type,
                bool *done, xpu_error *error) {
  xpu_device *device = result->memory->device;
  xpu_product product = {.type = type,
                         .rows = (int)columns_of(result).extent,
                         .columns = (int)rows_of(result).extent,
                         .depth = (int)columns_of(left).extent,
                         .a = matrix_of(right),
                         .b = matrix_of(left),
                         .c = matrix_of(result)};
  if (!product.a.leading || !product.b.leading || product.c.transposed) return true;
  if (!xpu_claim_operand(left, false, error) || !xpu_claim_operand(right, false, error)) return false;
  int64_t start = xpu_span_start();
  if (!device->backend->multiply(device, &product, done, error)) return false;
  int64_t elements = xpu_array_count(result) + xpu_array_count(left) + xpu_array_count(right);
  if (*done) xpu_span_end(start, XPU_LAUNCHING, "matmul", device, elements * (int64_t)result->type->size);
  return xpu_memory_after_launch(left->memory, error) && xpu_memory_after_launch(right->memory, error);
}

/* multiply(left, right): their product, or nothing unless the device has a BLAS that takes them as they are.
 */
static int multiply(lua_State *L) {
  const xpu_array *left = xpu_to_array(L, 1), *right = xpu_to_array(L, 2);
  xpu_blas_type type;
  if (!suit_each_other(left, right) || !find_blas_type(left->type, &type)) return 0;
  const xpu_array *result = push_result(L, left, right);
  xpu_check_live(L, left->memory);
  xpu_check_live(L, right->memory);
  xpu_array transposed;
  if (right->rank == 1) { /* a x is x' a' */
    transposed = *left;
    transposed.dims[0] = left->dims[1];
    transposed.dims[1] = left->dims[0];
    left = right;
    right = &transposed;
  }
  bool done = false;
  xpu_error error;
  if (!run(result, left, right, type, &done, &error)) xpu_raise(L, &error);
  if (!done) xpu_free(L, result->memory);
  return done;
}

const luaL_Reg xpu_product_functions[] = {
    {"suits_blas", suits_blas}, {"is_transposed", is_transposed}, {"multiply", multiply}, {NULL, NULL}};
