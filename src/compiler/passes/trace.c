/* Shows and checks the IR between passes, for work on the compiler. */
#include "compiler/passes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ir_trace(const ir_kernel *kernel, const char *after) {
  const char *mode = getenv("XPU_DUMP_IR");
  if (!mode) return;
  if (strcmp(mode, "verify") != 0) fprintf(stderr, "---- after %s ----\n%s", after, ir_print(kernel));
  const char *flaw = ir_verify(kernel);
  if (!flaw) return;
  xpu_fail(kernel->arena->error, "internal error: the IR is malformed after %s: %s", after, flaw);
  longjmp(*kernel->arena->escape, 1);
}
