/* Fills errors. It allocates nothing, so it works when memory has run out; a long message is cut short. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static void describe(xpu_error *error, bool out_of_memory, const char *format, va_list arguments) {
  error->out_of_memory = out_of_memory;
  error->located = false;
  vsnprintf(error->message, sizeof error->message, format, arguments);
}

bool xpu_fail(xpu_error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(error, false, format, arguments);
  va_end(arguments);
  return false;
}

bool xpu_fail_memory(xpu_error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(error, true, format, arguments);
  va_end(arguments);
  return false;
}
