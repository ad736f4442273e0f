/* Each piece passes through a buffer in the array's layout and, if the file's differs, one in that. */
#include "core/stream.h"

#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 20 };

typedef struct stream {
  FILE *input; /* NULL when writing */
  int output;
  const xpu_stored *layout;
  int64_t capacity;      /* of the buffers, in elements */
  char *native, *stored; /* one buffer, if the layouts are alike */
  xpu_error *error;
} stream;

/* Values of one type at even spacings, in both buffers. */
typedef struct column {
  size_t native, stored, native_stride, stored_stride;
  int64_t count;
} column;

static inline void move_scalars(const stream *s, column at, size_t size, bool swapped, bool is_bool) {
  for (int64_t i = 0; i < at.count; i++, at.native += at.native_stride, at.stored += at.stored_stride) {
    char *native = s->native + at.native, *stored = s->stored + at.stored;
    uint64_t bits = 0;
    memcpy(&bits, s->input ? stored : native, size);
    if (swapped) bits = __builtin_bswap64(bits);
    char *value = (char *)&bits + (swapped ? sizeof bits - size : 0);
    if (is_bool) *value = (char)(*value != 0);
    memcpy(s->input ? native : stored, value, size);
  }
}

/* Moves values between the buffers. Returns the entry after those of this type. */
static const xpu_stored *move(const stream *s, const xpu_type *type, const xpu_stored *entry, column at) {
  const xpu_type *part = type;
  while (part->kind == XPU_FIXED_ARRAY) part = part->element;
  if (part->read_as) part = part->fields->type;
  size_t parts = type->size / part->size;
  const xpu_stored *next = entry + 1;
  at.stored += (size_t)entry->offset;
  for (size_t k = 0; k < parts; k++, at.native += part->size, at.stored += (size_t)entry->size / parts) {
    next = entry + 1;
    if (part->kind == XPU_STRUCT) {
      for (const xpu_field *field = part->fields; field < part->fields + part->count; field++) {
        column inner = at;
        inner.native += field->offset;
        next = move(s, field->type, next, inner);
      }
    } else if (part->size == 8) { /* a constant size turns the copies into single moves */
      move_scalars(s, at, 8, entry->swapped, false);
    } else if (part->size == 4) {
      move_scalars(s, at, 4, entry->swapped, false);
    } else {
      move_scalars(s, at, part->size, entry->swapped, part->kind == XPU_BOOL);
    }
  }
  return next;
}

static bool transfer_piece(const stream *s, const xpu_array *piece) {
  xpu_array buffer = xpu_array_over(s->native, piece->type, piece);
  column whole = {0, 0, piece->type->size, (size_t)s->layout->size, xpu_array_count(piece)};
  size_t bytes = (size_t)whole.count * whole.stored_stride;
  if (s->input && fread(s->stored, 1, bytes, s->input) != bytes)
    return xpu_fail(s->error, "%s", ferror(s->input) ? strerror(errno) : "the file is truncated");
  if (!s->input && !xpu_array_copy(&buffer, piece, s->error)) return false;
  if (s->stored != s->native) move(s, piece->type, s->layout, whole);
  if (s->input) return xpu_array_copy(piece, &buffer, s->error);
  return xpu_file_write(s->output, s->stored, bytes) || xpu_fail(s->error, "%s", strerror(errno));
}

/* The axes before `axis` have extent 1. */
static bool transfer(const stream *s, const xpu_array *view, int axis) {
  int64_t count = xpu_array_count(view);
  if (count <= s->capacity) return transfer_piece(s, view);
  int64_t rows = view->dims[axis].extent, step = s->capacity / (count / rows);
  if (step == 0) step = 1;
  xpu_array part = *view;
  for (int64_t row = 0; row < rows; row += step) {
    part.offset = view->offset + (size_t)(row * view->dims[axis].stride);
    part.dims[axis].extent = rows - row < step ? rows - row : step;
    if (!transfer(s, &part, axis + 1)) return false;
  }
  return true;
}

static bool transfer_all(stream *s, const xpu_array *array) {
  const xpu_type *type = array->type;
  if (xpu_array_count(array) == 0) return true;
  size_t stored_size = (size_t)s->layout->size, larger = stored_size > type->size ? stored_size : type->size;
  bool alike = !s->layout->swapped && (type->read_as || (xpu_is_scalar(type) && type->kind != XPU_BOOL));
  s->capacity = larger < PIECE_BYTES ? (int64_t)(PIECE_BYTES / larger) : 1;
  /* Zeroed, for the padding of structs. */
  s->native = calloc((size_t)s->capacity, type->size + (alike ? 0 : stored_size));
  if (!s->native) return xpu_fail_memory(s->error, "out of memory");
  s->stored = s->native + (alike ? 0 : (size_t)s->capacity * type->size);
  bool done = transfer(s, array, 0);
  free(s->native);
  return done;
}

bool xpu_stream_read(FILE *file, const xpu_array *to, const xpu_stored *layout, xpu_error *error) {
  return transfer_all(&(stream){.input = file, .layout = layout, .error = error}, to);
}

bool xpu_stream_write(int file, const xpu_array *from, const xpu_stored *layout, xpu_error *error) {
  return transfer_all(&(stream){.output = file, .layout = layout, .error = error}, from);
}
