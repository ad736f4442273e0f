/* Compiles only if everything that xpu declares of CBLAS agrees with OpenBLAS's cblas.h. */
#include "backends/cpu/blas_api.h"

#include <cblas.h>

/* From here on, xpu's names mean the real types. */
#define X(type, definition, real)                                                                            \
  typedef real type;                                                                                         \
  _Static_assert(__builtin_types_compatible_p(definition, real), #type " is passed as " #real " is");
BLAS_TYPES(X)
#undef X

#define X(name, real, value) _Static_assert((real) == (value), #real " is " #value);
BLAS_CONSTANTS(X)
#undef X

#define X(name, parameters)                                                                                  \
  _Static_assert(__builtin_types_compatible_p(__typeof__(cblas_##name), void parameters),                    \
                 "the type of " #name);
BLAS_FUNCTIONS(X)
