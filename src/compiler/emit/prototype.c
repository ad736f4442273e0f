/* Reads from a user's C source what it calls the structs that a function takes and returns, since a struct
 * type in Lua has no name of its own. This is no parser: it goes by words and brackets, and when it is wrong
 * the C compiler says so. */
#include "compiler/emit/prototype.h"

#include <string.h>

typedef struct token {
  const char *text;
  int length;
} token;
typedef XPU_LIST(token) tokens;

static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static tokens split(xpu_arena *arena, const char *at) {
  tokens all = {0};
  while (*(at += strspn(at, " \t\r\n"))) {
    int length = (int)strspn(at, letters);
    if (strncmp(at, "/*", 2) == 0) {
      at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : "";
    } else if (*at == '#' || strncmp(at, "//", 2) == 0) {
      at += strcspn(at, "\n");
    } else {
      XPU_PUSH(arena, all, (token){at, length ? length : 1});
      at += length ? length : 1;
    }
  }
  return all;
}

static bool is(const tokens *all, int k, const char *text) {
  return k >= 0 && k < all->count && strlen(text) == (size_t)all->at[k].length &&
         strncmp(all->at[k].text, text, strlen(text)) == 0;
}

static int nesting(const tokens *all, int k) {
  return is(all, k, "{") + is(all, k, "(") - is(all, k, "}") - is(all, k, ")");
}

/* The position of the word that names the type of argument `number`, or of the result for -1; else -1. */
static int find_type(const tokens *all, const char *function, int number) {
  int k = 0;
  for (int depth = 0; k < all->count && (depth || !is(all, k, function) || !is(all, k + 1, "(")); k++)
    depth += nesting(all, k);
  if (k == all->count || number < 0) return k == all->count ? -1 : k - 1;
  k += 2;
  for (int depth = 0; number > 0 && k < all->count; k++) {
    depth += nesting(all, k);
    number -= depth == 0 && is(all, k, ",");
  }
  while (is(all, k, "const") || is(all, k, "volatile") || is(all, k, "struct") || is(all, k, "XPU_GLOBAL") ||
         is(all, k, "__global"))
    k++;
  return k < all->count ? k : -1;
}

emit_struct_name emit_find_struct_name(xpu_arena *arena, const ir_extern *external, int argument) {
  tokens all = split(arena, external->source);
  int at = find_type(&all, external->name, argument);
  if (at < 0 || at >= all.count || !strchr(letters, all.at[at].text[0])) return (emit_struct_name){0};
  emit_struct_name found = {.name = xpu_arena_format(arena, "%.*s", all.at[at].length, all.at[at].text),
                            .tagged = is(&all, at - 1, "struct")};
  for (int k = 0; k < all.count; k++)
    found.defined |= is(&all, k, found.name) && ((is(&all, k - 1, "struct") && is(&all, k + 1, "{")) ||
                                                 (is(&all, k - 1, "}") && is(&all, k + 1, ";")));
  return found;
}
