/* Chunks that grow with the arena up to a limit, handed out in order. What outgrows its place is copied, and
 * the old place stays until the arena is freed. */
#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20 };
/* The system would sooner kill the process than refuse memory that it is asked for in such small pieces. */
static const size_t LARGEST_ARENA = (size_t)4 << 30;

/* The address sanitizer is told where each allocation ends, and a gap follows it. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
enum { GAP = 0 };
#endif

struct xpu_arena_chunk {
  struct xpu_arena_chunk *previous;
  max_align_t data[];
};

static void add_chunk(xpu_arena *arena, size_t least) {
  size_t size = arena->total < LARGEST_CHUNK ? arena->total + FIRST_CHUNK : LARGEST_CHUNK;
  if (size < least) size = least;
  struct xpu_arena_chunk *chunk = arena->total < LARGEST_ARENA ? calloc(1, sizeof *chunk + size) : NULL;
  if (!chunk) {
    xpu_fail_memory(arena->error, "not enough memory to compile the kernel");
    longjmp(*arena->escape, 1);
  }
  chunk->previous = arena->chunks;
  arena->chunks = chunk;
  arena->next = (char *)chunk->data;
  arena->end = arena->next + size;
  arena->total += size;
  ASAN_POISON_MEMORY_REGION(arena->next, size);
}

void *xpu_arena_alloc(xpu_arena *arena, size_t size) {
  size_t padded = (size + GAP + 15) & ~(size_t)15;
  if (!arena->chunks || padded > (size_t)(arena->end - arena->next)) add_chunk(arena, padded);
  ASAN_UNPOISON_MEMORY_REGION(arena->next, size);
  arena->next += padded;
  return arena->next - padded;
}

void *xpu_arena_copy(xpu_arena *arena, const void *from, size_t size) {
  void *copy = xpu_arena_alloc(arena, size);
  return size ? memcpy(copy, from, size) : copy;
}

void *xpu_arena_grow(xpu_arena *arena, void *items, size_t size, int count, int *capacity) {
  if (count < *capacity) return items;
  *capacity = 2 * count + 4;
  void *larger = xpu_arena_alloc(arena, size * (size_t)*capacity);
  return count ? memcpy(larger, items, size * (size_t)count) : larger;
}

void xpu_arena_free(xpu_arena *arena) {
  while (arena->chunks) {
    struct xpu_arena_chunk *chunk = arena->chunks;
    arena->chunks = chunk->previous;
    free(chunk);
  }
  arena->next = arena->end = NULL;
  arena->total = 0;
}

char *xpu_arena_vformat(xpu_arena *arena, const char *format, va_list arguments) {
  xpu_text text = {.arena = arena};
  xpu_text_vprintf(&text, format, arguments);
  return text.data;
}

char *xpu_arena_format(xpu_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = xpu_arena_vformat(arena, format, arguments);
  va_end(arguments);
  return text;
}

/* Returns room for `length` more bytes and a terminator. */
static char *extend(xpu_text *text, size_t length) {
  if (!text->data || text->length + length >= text->capacity) {
    text->capacity = 2 * text->length + length + 1;
    char *larger = xpu_arena_alloc(text->arena, text->capacity);
    text->data = text->data ? memcpy(larger, text->data, text->length) : larger;
  }
  text->length += length;
  text->data[text->length] = '\0';
  return text->data + text->length - length;
}

void xpu_text_add(xpu_text *text, const char *bytes, size_t length) {
  memcpy(extend(text, length), bytes, length);
}

void xpu_text_vprintf(xpu_text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t length = (size_t)vsnprintf(NULL, 0, format, again);
  va_end(again);
  vsnprintf(extend(text, length), length + 1, format, arguments);
}

void xpu_text_printf(xpu_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  xpu_text_vprintf(text, format, arguments);
  va_end(arguments);
}
