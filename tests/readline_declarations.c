/* Compiles only if everything that xpu declares of readline agrees with the library's headers. */
#include "lua/readline_api.h"

#include <stdio.h>

#include <readline/history.h>
#include <readline/readline.h>

#define X(symbol, type) _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), type), #symbol);
READLINE_SYMBOLS(X)
