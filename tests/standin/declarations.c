/* Compiles only if everything that xpu declares by hand agrees with the real cuda.h and nvrtc.h. */
#include "backends/gpu/api.h"

#include <cuda.h>
#include <nvrtc.h>

/* From here on, xpu's names mean the real types. */
#define X(type, definition, real)                                                                            \
  typedef real type;                                                                                         \
  _Static_assert(sizeof(definition) == sizeof(real), #type " has the size of " #real);                       \
  _Static_assert(__builtin_classify_type((definition)0) == __builtin_classify_type((real)0),                 \
                 #type " is passed as " #real " is");
GPU_TYPES(X)
#undef X

#define X(name, real, value) _Static_assert((real) == (value), #real " is " #value);
GPU_CONSTANTS(X)
#undef X

_Static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0, "0 is success");

/* The headers turn some names into others by macros. `listed_` with the name that xpu looks up is defined,
 * and the same with the name that the header gives is then used. */
#define AS_THE_HEADER_HAS_IT(real) listed_##real
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define X(result, name, parameters, real, suffix)                                                            \
  enum { listed_##real##suffix = 1 };                                                                        \
  _Static_assert(AS_THE_HEADER_HAS_IT(real), "the symbol of " #real);                                        \
  _Static_assert(__builtin_types_compatible_p(__typeof__(real), result parameters), "the type of " #real);
/* NOLINTEND(bugprone-macro-parentheses) */
GPU_DRIVER_FUNCTIONS(X)
GPU_RTC_FUNCTIONS(X)
