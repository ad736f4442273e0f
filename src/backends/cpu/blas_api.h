/* What xpu uses of CBLAS, declared by hand so that building needs no BLAS. These lists are the only
 * declarations; tests/blas_declarations.c holds them against OpenBLAS's header. */
#ifndef XPU_BACKENDS_CPU_BLAS_API_H
#define XPU_BACKENDS_CPU_BLAS_API_H

/* clang-format off */
/*  X(type, what it is, CBLAS's) */
#define BLAS_TYPES(X) \
  X(blas_int, int, blasint) \
  X(blas_order, unsigned, enum CBLAS_ORDER) \
  X(blas_transpose, unsigned, enum CBLAS_TRANSPOSE)

/*  X(name, CBLAS's, its value) */
#define BLAS_CONSTANTS(X) \
  X(BLAS_COLUMN_MAJOR, CblasColMajor, 102) \
  X(BLAS_AS_IT_IS, CblasNoTrans, 111) \
  X(BLAS_TRANSPOSED, CblasTrans, 112)

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types. */
#define BLAS_GEMM(scalar, element) \
  (blas_order, blas_transpose, blas_transpose, blas_int, blas_int, blas_int, scalar, const element *, blas_int, \
   const element *, blas_int, scalar, element *, blas_int)
#define BLAS_GEMV(scalar, element) \
  (blas_order, blas_transpose, blas_int, blas_int, scalar, const element *, blas_int, const element *, blas_int, \
   scalar, element *, blas_int)
/* NOLINTEND(bugprone-macro-parentheses) */

/*  X(name, parameters); its symbol starts with cblas_, and it returns nothing. */
#define BLAS_FUNCTIONS(X) \
  X(sgemm, BLAS_GEMM(float, float)) \
  X(dgemm, BLAS_GEMM(double, double)) \
  X(cgemm, BLAS_GEMM(const void *, void)) \
  X(zgemm, BLAS_GEMM(const void *, void)) \
  X(sgemv, BLAS_GEMV(float, float)) \
  X(dgemv, BLAS_GEMV(double, double)) \
  X(cgemv, BLAS_GEMV(const void *, void)) \
  X(zgemv, BLAS_GEMV(const void *, void))
/* clang-format on */

#endif
