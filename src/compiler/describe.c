/* Puts a site into words: where it is, its message with the values that a kernel reported, and its callers.
 */
#include "compiler/compile.h"

void xpu_describe_place(xpu_text *text, const ir_site *site) {
  if (site->line)
    xpu_text_printf(text, "%s:%d: ", site->file, site->line);
  else
    xpu_text_printf(text, "%s:?: ", site->file);
}

void xpu_describe_callers(xpu_text *text, const ir_site *site) {
  for (; site->caller; site = site->caller) {
    xpu_text_printf(text, "\n\tin '%s', called at ", site->function);
    xpu_describe_place(text, site->caller);
    text->length -= 2;
    text->data[text->length] = '\0';
  }
}

void xpu_describe_value(xpu_text *text, const char *format, ir_type type, xpu_slot value) {
  size_t length = strlen(format);
  if (length == 0 || format[length - 1] == 's') {
    xpu_text plain = {.arena = text->arena};
    if (ir_is_float(type))
      xpu_text_printf(&plain, "%.14g", value.f);
    else
      xpu_text_printf(&plain, type == IR_INT ? "%lld" : value.i ? "true" : "false", value.i);
    if (ir_is_float(type) && !plain.data[strspn(plain.data, "-0123456789")]) xpu_text_printf(&plain, ".0");
    xpu_text_printf(text, length ? format : "%s", plain.data);
  } else if (ir_is_float(type)) {
    xpu_text_printf(text, format, value.f);
  } else {
    xpu_text_printf(text, format, value.i);
  }
}

void xpu_describe_message(xpu_text *text, const ir_site *site, const xpu_slot *values) {
  for (int k = 0; k <= site->value_count; k++) {
    xpu_text_printf(text, "%s", site->text[k]);
    if (k < site->value_count)
      xpu_describe_value(text, site->formats ? site->formats[k] : "", site->types[k], values[k]);
  }
}
