/* Hands a matrix product to the BLAS of its device. A row-major matrix is the transpose of the column-major
 * one in the same memory, so c = a b goes to BLAS as c' = b' a'. A vector is a matrix of one row. */
#include "core/profile.h"
#include "lua/library.h"

#include <limits.h>

enum { RESULT = 1, LEFT, RIGHT };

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

static xpu_blas_type blas_type_of(const xpu_type *type) {
  if (type->read_as) return type->fields->type->kind == XPU_F32 ? XPU_BLAS_C64 : XPU_BLAS_C128;
  return type->kind == XPU_F32 ? XPU_BLAS_F32 : XPU_BLAS_F64;
}

static bool run(xpu_device *device, const xpu_product *product, int64_t bytes, bool *done, xpu_error *error) {
  int64_t start = xpu_span_start();
  if (!device->backend->multiply(device, product, done, error)) return false;
  if (*done) xpu_span_end(start, XPU_LAUNCHING, "matmul", device, bytes);
  return true;
}

/* multiply(result, left, right), which have one float or complex type and one device, agree in shape, and are
 * not empty. Returns false if the device has no BLAS, or if that cannot take them. */
static int multiply(lua_State *L) {
  const xpu_array *result = xpu_check_array(L, RESULT), *left = xpu_check_array(L, LEFT),
                  *right = xpu_check_array(L, RIGHT);
  xpu_device *device = result->memory->device;
  xpu_product product = {.type = blas_type_of(result->type),
                         .rows = (int)columns_of(result).extent,
                         .columns = (int)rows_of(result).extent,
                         .depth = (int)columns_of(left).extent,
                         .a = matrix_of(right),
                         .b = matrix_of(left),
                         .c = matrix_of(result)};
  int64_t elements = xpu_array_count(result) + xpu_array_count(left) + xpu_array_count(right);
  bool done = false;
  xpu_error error;
  if (device->backend->multiply && product.a.leading && product.b.leading && !product.c.transposed &&
      !(xpu_claim_operand(left, false, &error) && xpu_claim_operand(right, false, &error) &&
        xpu_claim_operand(result, true, &error) &&
        run(device, &product, elements * (int64_t)result->type->size, &done, &error) &&
        xpu_memory_after_launch(left->memory, &error) && xpu_memory_after_launch(right->memory, &error)))
    xpu_raise(L, &error);
  lua_pushboolean(L, done);
  return 1;
}

const luaL_Reg xpu_product_functions[] = {{"suits_blas", suits_blas}, {"multiply", multiply}, {NULL, NULL}};
