/* The little in which the kernel languages of CUDA and HIP differ. */

#ifdef __HIP__
#define XPU_GRID_CONSTANT
#define XPU_LAUNCH_BOUNDS __launch_bounds__(XPU_THREADS)
#define XPU_NOINLINE __attribute__((noinline))
#define XPU_SHUFFLE(value, lane) __shfl(value, lane)
#define XPU_SHUFFLE_UP(value, distance) __shfl_up(value, distance)
#define XPU_SHUFFLE_DOWN(value, distance) __shfl_down(value, distance)
#define XPU_IN_GLOBAL_MEMORY(pointer) ((char *)(XPU_GLOBAL_SPACE char *)(xpu_gpu_bits)(pointer))
#define XPU_ASSUME_SHARED(pointer) __builtin_assume(__builtin_amdgcn_is_shared(pointer))
#define XPU_LOAD_CONSTANT(T, address) (*(const XPU_CONSTANT_SPACE T *)(xpu_gpu_bits)(address))
#define XPU_GLOBAL_SPACE __attribute__((address_space(1)))
#define XPU_CONSTANT_SPACE __attribute__((address_space(4)))
/* Users' C functions do not say where they run. */
#define XPU_BEGIN_UNMARKED _Pragma("clang force_cuda_host_device begin")
#define XPU_END_UNMARKED _Pragma("clang force_cuda_host_device end")
#else
#define XPU_GRID_CONSTANT __grid_constant__
#define XPU_LAUNCH_BOUNDS __launch_bounds__(XPU_THREADS, XPU_RESIDENT)
#define XPU_NOINLINE __noinline__
#define XPU_SHUFFLE(value, lane) __shfl_sync(~0u, value, lane)
#define XPU_SHUFFLE_UP(value, distance) __shfl_up_sync(~0u, value, distance)
#define XPU_SHUFFLE_DOWN(value, distance) __shfl_down_sync(~0u, value, distance)
#define XPU_IN_GLOBAL_MEMORY(pointer) ((char *)__cvta_global_to_generic((xpu_gpu_bits)(pointer)))
#define XPU_ASSUME_SHARED(pointer) __builtin_assume(__isShared(pointer))
#define XPU_LOAD_CONSTANT(T, address) __ldg((const T *)(address))
#define XPU_BEGIN_UNMARKED
#define XPU_END_UNMARKED
#endif

/* A block may have fewer threads than XPU_THREADS. */
#define XPU_OWN_WARPS (XPU_OWN_THREADS / XPU_WARP)

/* What gpu_support.h leaves to the language. */
#define XPU_MORE_CONTEXT
#if XPU_TEAMS
__shared__ xpu_gpu_bits xpu_team_horizon;
#endif
/* Arrays are in global memory. Not knowing that, the compiler would test the address in every atomic. */
#undef xpu_origin
#define xpu_origin(...) XPU_IN_GLOBAL_MEMORY((char *)xpu_origin_bits(__VA_ARGS__))
