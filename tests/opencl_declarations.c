/* Compiles only if everything that xpu declares of OpenCL agrees with Khronos's CL/cl.h. */
#include "backends/opencl/api.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define X(type, definition)                                                                                  \
  _Static_assert(__builtin_types_compatible_p(type, definition), #type " is " #definition);
OPENCL_TYPES(X)
#undef X

#define X(name, value) _Static_assert(CL_##name == (value), "CL_" #name " is " #value);
OPENCL_CONSTANTS(X)
#undef X

#define X(result, name, parameters)                                                                          \
  _Static_assert(__builtin_types_compatible_p(__typeof__(cl##name), result parameters),                      \
                 "the type of cl" #name);
OPENCL_FUNCTIONS(X)
