/* A matrix product in the terms of BLAS, for a back end to hand to its maker's library. */
#ifndef XPU_BACKENDS_PRODUCT_H
#define XPU_BACKENDS_PRODUCT_H

#include <stdbool.h>

/* In the order of BLAS's letters S, D, C and Z. */
typedef enum xpu_blas_type { XPU_BLAS_F32, XPU_BLAS_F64, XPU_BLAS_C64, XPU_BLAS_C128 } xpu_blas_type;

/* Column-major, unless it is transposed. */
typedef struct xpu_matrix {
  void *data;
  int leading; /* the elements from the start of one column to that of the next */
  bool transposed;
} xpu_matrix;

/* c = a b, where `a` is rows x depth and `b` is depth x columns. No extent is 0. `c` is not transposed,
 * overlaps neither factor, and may hold anything at first. */
typedef struct xpu_product {
  xpu_blas_type type;
  int rows, columns, depth;
  xpu_matrix a, b, c;
} xpu_product;

/* 1 and 0, each as a real or as a complex number. The makers of GPUs align a complex number to its size. */
static inline const void *xpu_blas_constant(xpu_blas_type type, bool one) {
  static _Alignas(8) const float singles[][2] = {{0, 0}, {1, 0}};
  static _Alignas(16) const double doubles[][2] = {{0, 0}, {1, 0}};
  if (type == XPU_BLAS_F32 || type == XPU_BLAS_C64) return singles[one];
  return doubles[one];
}

#endif
