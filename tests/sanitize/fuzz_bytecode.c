/* A libFuzzer target: any bytes as the dump of a function. */
#include "compiler/front/bytecode.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  xpu_arena arena = {0}; /* libFuzzer stops at its own limit, before memory runs out */
  const bc_function *function = bc_read(&arena, bytes, size);
  if (function) bc_local_name(function, 0, 0);
  xpu_arena_free(&arena);
  return 0;
}
