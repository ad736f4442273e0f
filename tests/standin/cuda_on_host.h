/* CUDA and HIP for the host's compiler: as much of what NVRTC and hipRTC predefine as xpu's kernels use. Only
 * one thread runs at a time, until it reaches a barrier or a shuffle, so plain updates are atomic. It
 * includes no system header, which would double the time of each build. */
#define __global__ __attribute__((visibility("default")))
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("standin_shared")))

struct standin_triple {
  unsigned x, y, z;
};

extern "C" {
extern standin_triple threadIdx, blockIdx, blockDim, gridDim;
extern unsigned warpSize;
bool standin_barrier(bool vote);
unsigned long long standin_shuffle(unsigned long long mask, unsigned long long value, unsigned lane);
extern char __start_standin_shared[] __attribute__((visibility("hidden")));
extern char __stop_standin_shared[] __attribute__((visibility("hidden")));

/* clang-format off */
#define STANDIN_1(name) double name(double); float name##f(float);
#define STANDIN_2(name) double name(double, double); float name##f(float, float);
STANDIN_1(sqrt) STANDIN_1(fabs) STANDIN_1(floor) STANDIN_1(ceil) STANDIN_1(trunc) STANDIN_1(rint)
STANDIN_1(exp) STANDIN_1(exp2) STANDIN_1(expm1) STANDIN_1(log) STANDIN_1(log2) STANDIN_1(log10)
STANDIN_1(log1p) STANDIN_1(cbrt) STANDIN_1(sin) STANDIN_1(cos) STANDIN_1(tan) STANDIN_1(asin)
STANDIN_1(acos) STANDIN_1(atan) STANDIN_1(sinh) STANDIN_1(cosh) STANDIN_1(tanh) STANDIN_1(asinh)
STANDIN_1(acosh) STANDIN_1(atanh) STANDIN_1(erf) STANDIN_1(erfc) STANDIN_1(tgamma) STANDIN_1(lgamma)
STANDIN_1(round) STANDIN_2(pow) STANDIN_2(atan2) STANDIN_2(hypot) STANDIN_2(copysign) STANDIN_2(fmod)
STANDIN_2(fmin) STANDIN_2(fmax)
    /* clang-format on */
    double fma(double, double, double);
float fmaf(float, float, float);
void sincos(double, double *, double *);
void sincosf(float, float *, float *);
void *memcpy(void *, const void *, __SIZE_TYPE__);
}

template <class To, class From> static inline To standin_bits(From from) {
  To to = 0;
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}
#define __longlong_as_double standin_bits<double, long long>
#define __double_as_longlong standin_bits<long long, double>
#define __int_as_float standin_bits<float, int>
#define __float_as_int standin_bits<int, float>

static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

static inline void *__cvta_global_to_generic(__SIZE_TYPE__ address) { return (void *)address; }
#define __builtin_assume(condition) ((void)0)

static inline void __syncthreads() { standin_barrier(false); }
static inline int __syncthreads_or(int vote) { return standin_barrier(vote); }
static inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
template <class T> static inline T standin_shuffle_value(unsigned long long mask, T value, unsigned lane) {
  return standin_bits<T>(standin_shuffle(mask, standin_bits<unsigned long long>(value), lane % warpSize));
}
/* A lane with no neighbour that far away keeps its own value. */
static inline unsigned standin_lane_at(int distance) {
  unsigned lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
  return lane + distance < warpSize ? lane + distance : lane;
}
#ifdef __HIP__
#define __shfl(value, lane) standin_shuffle_value(~0ull >> (64 - warpSize), value, lane)
#define __shfl_down(value, distance) __shfl(value, standin_lane_at(distance))
#define __shfl_up(value, distance) __shfl(value, standin_lane_at(-(int)(distance)))
#else
#define __shfl_sync standin_shuffle_value
#define __shfl_down_sync(mask, value, distance) __shfl_sync(mask, value, standin_lane_at(distance))
#define __shfl_up_sync(mask, value, distance) __shfl_sync(mask, value, standin_lane_at(-(int)(distance)))
#endif
/* It reads only global memory, which starts at protocol.h's DEVICE_BASE. */
template <class T> static inline T __ldg(const T *from) {
  if ((__UINTPTR_TYPE__)from >> 45 != 1) __builtin_trap();
  return *from;
}

#define STANDIN_ATOMIC(name, updated)                                                                        \
  template <class T, class V> static inline T name(T *at, V operand) {                                       \
    T old = *(volatile T *)at, value = operand;                                                              \
    *(volatile T *)at = updated;                                                                             \
    return old;                                                                                              \
  }
STANDIN_ATOMIC(atomicAdd, old + value)
STANDIN_ATOMIC(atomicMin, value < old ? value : old)
STANDIN_ATOMIC(atomicMax, value > old ? value : old)
STANDIN_ATOMIC(atomicAnd, (old & value))
STANDIN_ATOMIC(atomicOr, old | value)
STANDIN_ATOMIC(atomicXor, old ^ value)
STANDIN_ATOMIC(atomicExch, value)

template <class T> static inline T atomicCAS(T *at, T expected, T value) {
  T old = *(volatile T *)at;
  if (old == expected) *(volatile T *)at = value;
  return old;
}

/* ---- Calling a kernel with packed parameters ---- */

template <class T> static inline const T &standin_next(const char *&at) {
  at += -(__UINTPTR_TYPE__)at % alignof(T) + sizeof(T);
  return *(const T *)(at - sizeof(T));
}

template <class... T> struct standin_call {
  /* Braces evaluate their contents in order. */
  standin_call(void (*kernel)(T...), const T &...values) { kernel(values...); }
};
template <class... T> static inline void standin_unpack(void (*kernel)(T...), const char *at) {
  standin_call<T...>{kernel, standin_next<T>(at)...};
}

template <int N> struct standin_layout { unsigned count, size[N], alignment[N]; };
template <int N, class... T> static constexpr standin_layout<N> standin_layout_of(void (*)(T...)) {
  return {sizeof...(T), {sizeof(T)...}, {alignof(T)...}};
}

/* Each block finds rubbish in its shared memory, of which there is always some. */
__shared__ char standin_some_shared __attribute__((used));
#define STANDIN_EXPORT(kernel, N)                                                                            \
  extern "C" __global__ const standin_layout<N> standin_parameters = standin_layout_of<N>(kernel);           \
  extern "C" __global__ void standin_run_thread(const char *packed) { standin_unpack(kernel, packed); }      \
  extern "C" __global__ void standin_start_block() {                                                         \
    __builtin_memset(__start_standin_shared, 0xa5, __stop_standin_shared - __start_standin_shared);          \
  }
