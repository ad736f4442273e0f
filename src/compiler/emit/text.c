/* Lines, identifiers and numbers as C text. Nothing that the user wrote can become code on its way through
 * here, and nothing depends on the locale. */
#include "compiler/emit/emitter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_parts(emitter *e, xpu_text *out, const char *text, const char *separator) {
  int parts = strpbrk(text, PART PART_NUMBER) ? e->plan->parts : 1;
  for (int part = 0; part < parts; part++) {
    if (part) xpu_text_add(out, separator, strlen(separator));
    for (const char *at = text; *at;) {
      size_t plain = strcspn(at, PART PART_NUMBER);
      xpu_text_add(out, at, plain);
      at += plain;
      if (*at == *PART_NUMBER) xpu_text_printf(out, "%d", part);
      if (*at == *PART && parts > 1) xpu_text_printf(out, "%c", 'a' + part);
      if (*at) at++;
    }
  }
}

const char *emit_parts(emitter *e, const char *text, const char *separator) {
  xpu_text joined = {.arena = e->arena};
  add_parts(e, &joined, text, separator);
  return joined.data;
}

void emit_line(emitter *e, const char *format, ...) {
  enum { DEEPEST_INDENT = 24 };
  va_list arguments;
  va_start(arguments, format);
  const char *text = xpu_arena_vformat(e->arena, format, arguments);
  va_end(arguments);
  if (text[0] == '}') e->depth--;
  int indent = 2 * (e->depth < DEEPEST_INDENT ? e->depth : DEEPEST_INDENT);
  add_parts(e, &e->statements, EMIT_FORMAT(e, "%*s%s\n", indent, "", text), "");
  if (text[strlen(text) - 1] == '{') e->depth++;
}

void emit_redefine(emitter *e, const char *name, const char *format, ...) {
  if (e->plan != e->plans) xpu_text_printf(&e->source, "#undef %.*s\n", (int)strcspn(name, "("), name);
  xpu_text_printf(&e->source, "#define %s ", name);
  va_list arguments;
  va_start(arguments, format);
  xpu_text_vprintf(&e->source, format, arguments);
  va_end(arguments);
  xpu_text_printf(&e->source, "\n");
}

void emit_declare(emitter *e, const char *type, const char *name) {
  if (!e->repeating) xpu_text_printf(&e->declarations, "  %s %s;\n", type, emit_parts(e, name, ", "));
}

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static char *keeping(emitter *e, const char *text, const char *punctuation) {
  char *copy = EMIT_FORMAT(e, "%s", text);
  for (char *at = copy; *at; at++)
    if (!is_letter(*at) && !is_digit(*at) && !strchr(punctuation, *at)) *at = '_';
  return copy;
}

const char *emit_harmless(emitter *e, const char *text) { return keeping(e, text, " ./+-:[]()"); }

const char *emit_identifier(emitter *e, const char *text, const char *otherwise) {
  if (!text || !*text) return otherwise;
  bool reserved =
      !is_letter(text[0]) || !strncmp(text, "xpu", 3) || !strncmp(text, "XPU", 3) || !strncmp(text, "M_", 2);
  return keeping(e, EMIT_FORMAT(e, "%s%.40s", reserved ? otherwise : "", text), "");
}

const char *emit_integer(emitter *e, int64_t value) {
  if (value == INT64_MIN) return "XPU_LEAST";
  return EMIT_FORMAT(e, value < 0 ? "(%lld%s)" : "%lld%s", (long long)value, e->dialect->long_suffix);
}

/* The fewest digits that read back as the same double, with "." for whatever the locale puts there. */
static const char *decimal(emitter *e, double number) {
  const char *digits;
  int precision = 15;
  do digits = EMIT_FORMAT(e, "%.*g", precision, number);
  while (strtod(digits, NULL) != number && ++precision <= 17);
  size_t whole = strspn(digits, "-0123456789");
  const char *rest = digits + whole + strcspn(digits + whole, "e0123456789");
  return EMIT_FORMAT(e, "%.*s.%s%s", (int)whole, digits, is_digit(*rest) ? "" : "0", rest);
}

const char *emit_constant(emitter *e, const ir_inst *constant) {
  if (constant->type == IR_BOOL) return constant->integer ? "1" : "0";
  if (constant->type == IR_INT) return emit_integer(e, constant->integer);
  xpu_slot bits = {.f = constant->number};
  const char *text = isfinite(bits.f) ? decimal(e, bits.f)
                                      : EMIT_FORMAT(e, "xpu_from_bits(0x%llxU)", (unsigned long long)bits.i);
  if (bits.i == INT64_MIN) text = "XPU_NEGATIVE_ZERO";
  if (constant->type == IR_F32) return EMIT_FORMAT(e, "(float)%s", text);
  return text[0] == '-' ? EMIT_FORMAT(e, "(%s)", text) : text;
}
