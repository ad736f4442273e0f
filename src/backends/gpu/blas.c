/* Matrix products by the maker's BLAS, on xpu's own memory and in the device's stream. A device gets its
 * handle for the first product, and keeps it. */
#include "backends/gpu/gpu.h"

static bool check(const gpu_device *device, gpu_blas_status status, const char *action, xpu_error *error) {
  return status == 0 ||
         xpu_fail(error, "%s could not %s (error %u)", device->vendor->blas_library.title, action, status);
}

static gpu_operation operation_of(const gpu_vendor *vendor, xpu_matrix matrix) {
  return matrix.transposed ? vendor->blas_constants.transposed : vendor->blas_constants.as_it_is;
}

static bool multiply(gpu_device *device, const xpu_product *p, xpu_error *error) {
  const gpu_vendor *vendor = device->vendor;
  const gpu_blas *blas = &vendor->blas;
  if (!device->blas) {
    gpu_blas_handle handle;
    if (!check(device, blas->create(&handle), "start", error)) return false;
    if (!check(device, blas->set_stream(handle, device->stream), "use xpu's stream", error))
      return blas->destroy(handle), false;
    device->blas = handle;
  }
#define GEMM(function)                                                                                       \
  blas->function(device->blas, operation_of(vendor, p->a), operation_of(vendor, p->b), p->rows, p->columns,  \
                 p->depth, xpu_blas_constant(p->type, true), p->a.data, p->a.leading, p->b.data,             \
                 p->b.leading, xpu_blas_constant(p->type, false), p->c.data, p->c.leading)
  gpu_blas_status status = p->type == XPU_BLAS_F32   ? GEMM(sgemm)
                           : p->type == XPU_BLAS_F64 ? GEMM(dgemm)
                           : p->type == XPU_BLAS_C64 ? GEMM(cgemm)
                                                     : GEMM(zgemm);
#undef GEMM
  return check(device, status, "multiply the matrices", error);
}

/* The library loads a complex number whole, where xpu aligns it only as its parts. A stray load would be the
 * end of the context. */
static bool is_aligned(const xpu_product *p) {
  const uintptr_t bits = (uintptr_t)p->a.data | (uintptr_t)p->b.data | (uintptr_t)p->c.data;
  return bits % (p->type == XPU_BLAS_C128 ? 16 : p->type == XPU_BLAS_C64 ? 8 : 1) == 0;
}

bool gpu_multiply(xpu_device *base, const xpu_product *product, bool *done, xpu_error *error) {
  *done = is_aligned(product) && gpu_load_blas(((gpu_device *)base)->vendor, error);
  if (!*done) return true;
  gpu_device *device = gpu_enter(base, error);
  return device && gpu_leave(device, multiply(device, product, error));
}
