/* A stand-in for cuBLAS, or with STANDIN_HIP for hipBLAS. It reaches the matrices through the stand-in driver
 * and the handle's stream, so it fails on any other memory, and sees stale values in the wrong stream. As in
 * the makers' headers, a complex number is aligned to its size. */
#include <complex.h>
#include <cuda.h>
#include <stdbool.h>
#include <stdlib.h>

#ifdef STANDIN_HIP
#define NAME(name, suffix) hipblas##name
#define DOWNLOAD hipMemcpyDtoHAsync
#define UPLOAD hipMemcpyHtoDAsync
#define WAIT hipStreamSynchronize
CUresult DOWNLOAD(void *, CUdeviceptr, size_t, CUstream), UPLOAD(CUdeviceptr, void *, size_t, CUstream),
    WAIT(CUstream);
enum { AS_IT_IS = 111 };
#else
#define NAME(name, suffix) cublas##name##suffix
#define DOWNLOAD cuMemcpyDtoHAsync
#define UPLOAD cuMemcpyHtoDAsync
#define WAIT cuStreamSynchronize
enum { AS_IT_IS = 0 };
#endif

enum { TRANSPOSED = AS_IT_IS + 1, SUCCEEDED = 0, FAILED = 3 };

int NAME(Create, _v2)(CUstream **handle) {
  return (*handle = calloc(1, sizeof(CUstream))) ? SUCCEEDED : FAILED;
}

int NAME(Destroy, _v2)(CUstream *handle) { return free(handle), SUCCEEDED; }

int NAME(SetStream, _v2)(CUstream *handle, CUstream stream) { return *handle = stream, SUCCEEDED; }

typedef struct matrix {
  const void *address;
  int operation, rows, columns, leading;
  size_t size;
  void *copy;
} matrix;

static size_t place(const matrix *m, int row, int column) {
  return m->operation == TRANSPOSED ? (size_t)row * m->leading + column : (size_t)column * m->leading + row;
}

static bool fetch(matrix *m, size_t element, CUstream stream) {
  if ((m->operation != AS_IT_IS && m->operation != TRANSPOSED) ||
      m->leading < (m->operation == TRANSPOSED ? m->columns : m->rows))
    return false;
  m->size = (place(m, m->rows - 1, m->columns - 1) + 1) * element;
  m->copy = malloc(m->size);
  return m->copy && !DOWNLOAD(m->copy, (CUdeviceptr)m->address, m->size, stream) && !WAIT(stream);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define GEMM(name, T)                                                                                        \
  int NAME(name, _v2)(CUstream * handle, int first, int second, int m, int n, int k, const T *alpha,         \
                      const T *left, int lda, const T *right, int ldb, const T *beta, T *result, int ldc) {  \
    matrix a = {left, first, m, k, lda, 0, NULL}, b = {right, second, k, n, ldb, 0, NULL};                   \
    matrix c = {result, AS_IT_IS, m, n, ldc, 0, NULL};                                                       \
    size_t addresses = (size_t)alpha | (size_t)beta | (size_t)left | (size_t)right | (size_t)result;         \
    bool fine = addresses % sizeof(T) == 0 && fetch(&a, sizeof(T), *handle) &&                               \
                fetch(&b, sizeof(T), *handle) && fetch(&c, sizeof(T), *handle);                              \
    for (int i = 0; fine && i < m; i++)                                                                      \
      for (int j = 0; j < n; j++) {                                                                          \
        T sum = 0, *entry = (T *)c.copy + place(&c, i, j);                                                   \
        for (int l = 0; l < k; l++) sum += ((T *)a.copy)[place(&a, i, l)] * ((T *)b.copy)[place(&b, l, j)];  \
        *entry = *alpha * sum + (*beta == 0 ? 0 : *beta * *entry);                                           \
      }                                                                                                      \
    fine = fine && !UPLOAD((CUdeviceptr)result, c.copy, c.size, *handle) && !WAIT(*handle);                  \
    free(a.copy), free(b.copy), free(c.copy);                                                                \
    return fine ? SUCCEEDED : FAILED;                                                                        \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

GEMM(Sgemm, float)
GEMM(Dgemm, double)
GEMM(Cgemm, float complex)
GEMM(Zgemm, double complex)
