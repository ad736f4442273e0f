/* Memory that is freed all at once, and the growing lists and texts that live in it.
 *
 * Allocation never returns NULL: when memory runs out, the arena fills `error` and jumps to `escape`.
 * Its owner sets both before each use, so the compiler handles no allocation failure itself. */
#ifndef XPU_BASE_ARENA_H
#define XPU_BASE_ARENA_H

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

typedef struct xpu_arena {
  struct xpu_arena_chunk *chunks;
  char *next, *end;
  size_t total; /* bytes taken from the system */
  jmp_buf *escape;
  xpu_error *error;
} xpu_arena;

/* Zeroed memory, aligned for any scalar. */
void *xpu_arena_alloc(xpu_arena *arena, size_t size) __attribute__((returns_nonnull));
void *xpu_arena_copy(xpu_arena *arena, const void *from, size_t size) __attribute__((returns_nonnull));
char *xpu_arena_format(xpu_arena *arena, const char *format, ...) XPU_PRINTF(2);
char *xpu_arena_vformat(xpu_arena *arena, const char *format, va_list arguments);
/* Frees everything and leaves an empty arena. */
void xpu_arena_free(xpu_arena *arena);

#define XPU_NEW(arena, type, count) ((type *)xpu_arena_alloc((arena), sizeof(type) * (size_t)(count)))
#define XPU_COPY(arena, from, count) xpu_arena_copy((arena), (from), sizeof *(from) * (size_t)(count))
#define XPU_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

/* A growing list. A zeroed one is empty. */
#define XPU_LIST(type)                                                                                       \
  struct {                                                                                                   \
    type *at;                                                                                                \
    int count, capacity;                                                                                     \
  }
#define XPU_PUSH(arena, list, ...)                                                                           \
  ((list).at = xpu_arena_grow((arena), (list).at, sizeof *(list).at, (list).count, &(list).capacity),        \
   (list).at[(list).count] = (__VA_ARGS__), (void)(list).count++)
void *xpu_arena_grow(xpu_arena *arena, void *items, size_t size, int count, int *capacity);

/* A growing string, always terminated once something was added. Start it as {.arena = arena}. */
typedef struct xpu_text {
  xpu_arena *arena;
  char *data;
  size_t length, capacity;
} xpu_text;

void xpu_text_add(xpu_text *text, const char *bytes, size_t length);
void xpu_text_printf(xpu_text *text, const char *format, ...) XPU_PRINTF(2);
void xpu_text_vprintf(xpu_text *text, const char *format, va_list arguments);

#endif
