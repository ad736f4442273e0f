/* Matrix products on the CPU, by OpenBLAS or the CBLAS library that XPU_BLAS names. It is loaded for the
 * first product, and stays for the life of the process. */
#include "backends/cpu/blas_api.h"
#include "backends/cpu/parts.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define X(type, definition, real) typedef definition type;
BLAS_TYPES(X)
#undef X

#define X(name, real, value) name = (value),
enum { BLAS_CONSTANTS(X) };
#undef X

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define X(name, parameters) void(*name) parameters;
  BLAS_FUNCTIONS(X)
#undef X
} blas;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool usable;
static xpu_error failure; /* has a message if the user asked for a library that cannot serve */

static void load(void) {
  const char *chosen = getenv("XPU_BLAS");
  if (chosen && !*chosen) chosen = NULL;
  if (chosen && strcmp(chosen, "none") == 0) return;
  void *library = dlopen(chosen ? chosen : "libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  usable = library != NULL;
#define X(name, parameters) usable = usable && (*(void **)&blas.name = dlsym(library, "cblas_" #name));
  BLAS_FUNCTIONS(X)
#undef X
  if (!usable && chosen) xpu_fail(&failure, "XPU_BLAS must be \"none\" or a CBLAS library: %s", dlerror());
}

static blas_transpose form_of(xpu_matrix matrix) {
  return matrix.transposed ? BLAS_TRANSPOSED : BLAS_AS_IT_IS;
}

/* Real routines take their scalars by value, and complex ones by address. */
#define CALL_FOR_TYPE(routine, CALL)                                                                         \
  switch (p->type) {                                                                                         \
  case XPU_BLAS_F32: CALL(blas.s##routine, 1, 0); break;                                                     \
  case XPU_BLAS_F64: CALL(blas.d##routine, 1, 0); break;                                                     \
  default:                                                                                                   \
    CALL((p->type == XPU_BLAS_C64 ? blas.c##routine : blas.z##routine), xpu_blas_constant(p->type, true),    \
         xpu_blas_constant(p->type, false));                                                                 \
  }

#define GEMM(function, one, zero)                                                                            \
  function(BLAS_COLUMN_MAJOR, form_of(p->a), form_of(p->b), p->rows, p->columns, p->depth, one, p->a.data,   \
           p->a.leading, p->b.data, p->b.leading, zero, p->c.data, p->c.leading)

#define GEMV(function, one, zero)                                                                            \
  function(BLAS_COLUMN_MAJOR, form_of(p->a), p->a.transposed ? p->depth : p->rows,                           \
           p->a.transposed ? p->rows : p->depth, one, p->a.data, p->a.leading, p->b.data,                    \
           p->b.transposed ? p->b.leading : 1, zero, p->c.data, 1)

static void multiply_matrices(const xpu_product *p) { CALL_FOR_TYPE(gemm, GEMM) }

static void multiply_vector(const xpu_product *p) {
  static const size_t sizes[] = {4, 8, 8, 16};
  /* Some versions scale what is there by 0, which keeps a NaN. */
  memset(p->c.data, 0, (size_t)p->rows * sizes[p->type]);
  CALL_FOR_TYPE(gemv, GEMV)
}

bool xpu_cpu_multiply(xpu_device *device, const xpu_product *product, bool *done, xpu_error *error) {
  (void)device;
  pthread_once(&once, load);
  *done = usable;
  if (usable) (product->columns == 1 ? multiply_vector : multiply_matrices)(product);
  return !*failure.message || xpu_fail(error, "%s", failure.message);
}

void xpu_cpu_survey_blas(xpu_report *report, void *context) {
  pthread_once(&once, load);
  Dl_info library;
  const char *text =
      "for a quicker xpu.matmul, install OpenBLAS (on Debian: apt-get install libopenblas0) or "
      "name a library in XPU_BLAS";
  if (usable && dladdr(*(void **)&blas.dgemm, &library)) text = library.dli_fname;
  report(context, "BLAS", usable, *failure.message ? failure.message : text);
}
