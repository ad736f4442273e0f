/* Compiles only if everything that xpu declares by hand agrees with the real headers: HIP's if
 * __HIP_PLATFORM_AMD__ is defined, else CUDA's, and with WITH_BLAS those of their BLAS too. */
#include "backends/gpu/api.h"

#include <string_view>
#include <type_traits>

#define X(type, definition) typedef definition type;
GPU_TYPES(X)
#undef X

template <class T> constexpr bool is_word = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T> constexpr bool is_opaque = std::is_void_v<T> || std::is_class_v<T>;

/* Whether a caller that means `Ours` passes what a callee that means `Real` expects. */
template <class Ours, class Real> constexpr bool agrees() {
  using A = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using B = std::remove_cv_t<std::remove_pointer_t<Real>>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Real>) {
    if constexpr (is_opaque<A> || is_opaque<B>)
      return is_opaque<A> && is_opaque<B>;
    else
      return agrees<A, B>();
  } else if constexpr (std::is_same_v<Ours, gpu_address> && std::is_same_v<Real, void *>) {
    return sizeof(Ours) == sizeof(Real);
  } else {
    return std::is_same_v<Ours, Real> || (is_word<Ours> && is_word<Real> && sizeof(Ours) == sizeof(Real));
  }
}

template <class Ours, class Real> constexpr bool same_call = false;
template <class R, class... A, class S, class... B>
constexpr bool same_call<R(A...), S(B...)> = agrees<R, S>() && (agrees<A, B>() && ...);

/* Picks the function of C from among any templates of the same name. */
template <class R, class... A> auto signature_of(R (*)(A...)) -> R (*)(A...);

#define TEXT_OF(name) #name
#define CHECK_CALL(result, parameters, real)                                                                 \
  static_assert(same_call<result parameters, std::remove_pointer_t<decltype(signature_of(real))>>);
#define CHECK_VALUE(real, value) static_assert((real) == (value));

#ifdef __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#define BOTH(result, name, parameters, cuda, suffix, hip)                                                    \
  static_assert(std::string_view(TEXT_OF(hip)) == #hip);                                                     \
  CHECK_CALL(result, parameters, hip)
#define OWN(result, name, parameters, hip, suffix)                                                           \
  static_assert(std::string_view(TEXT_OF(hip)) == (HIP_VERSION_MAJOR < 6 ? #hip : #hip #suffix));            \
  CHECK_CALL(result, parameters, hip)
#define CONSTANT(name, cuda, cuda_value, hip, value) CHECK_VALUE(hip, value)
GPU_DRIVER_FUNCTIONS(BOTH, GPU_SKIP, OWN)
GPU_RTC_FUNCTIONS(BOTH, GPU_SKIP, OWN)
GPU_CONSTANTS(CONSTANT)
static_assert(hipSuccess == 0 && HIPRTC_SUCCESS == 0);
static_assert(sizeof(hipDeviceProp_t) < GPU_PROPERTIES_BYTES &&
              offsetof(hipDeviceProp_t, gcnArchName) >= 256);
#ifdef WITH_BLAS
#include <hipblas/hipblas.h>
GPU_BLAS_FUNCTIONS(BOTH)
GPU_BLAS_CONSTANTS(CONSTANT)
static_assert(HIPBLAS_STATUS_SUCCESS == 0);
#endif
#else
#include <cuda.h>
#include <nvrtc.h>

#define FUNCTION(result, name, parameters, cuda, suffix, ...)                                                \
  static_assert(std::string_view(TEXT_OF(cuda)) == #cuda #suffix);                                           \
  CHECK_CALL(result, parameters, cuda)
#define CONSTANT(name, cuda, value, ...) CHECK_VALUE(cuda, value)
GPU_DRIVER_FUNCTIONS(FUNCTION, FUNCTION, GPU_SKIP)
GPU_RTC_FUNCTIONS(FUNCTION, FUNCTION, GPU_SKIP)
GPU_CONSTANTS(CONSTANT)
GPU_CUDA_CONSTANTS(CONSTANT)
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0);
#ifdef WITH_BLAS
#include <cublas_v2.h>
GPU_BLAS_FUNCTIONS(FUNCTION)
GPU_BLAS_CONSTANTS(CONSTANT)
static_assert(CUBLAS_STATUS_SUCCESS == 0);
#endif
#endif
