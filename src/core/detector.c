/* The race detector's shadow memory, its probes and their verdict. See detector.h. */
#include "core/detector.h"

#include <math.h>

/* The updates that commute, as bits. */
enum { ADD = 1, MIN = 2, MAX = 4, AND = 8, OR = 16, XOR = 32, ANY_UPDATE = 63 };
enum { PAGE_CELLS = 64 };

/* The first and last iterations that did something; 0 if none did. */
typedef struct users {
  uint32_t first, last;
} users;

/* The history of one scalar. */
typedef struct xpu_cell {
  xpu_slot original; /* before the first write */
  users readers, writers;
  int touch;         /* its place in the running probe's list, if it is there */
  uint8_t ruled_out; /* updates that some iteration contradicts */
  bool plain_read, blind_write, protected;
} xpu_cell;

/* Cells for adjacent scalars of one size. */
typedef struct xpu_page {
  uint64_t key;
  xpu_cell cells[PAGE_CELLS];
} xpu_page;

/* A scalar under one probe. */
typedef struct xpu_touch {
  xpu_cell *cell;
  char *address; /* NULL once it is freed */
  xpu_kind kind;
  bool written;
  char saved[sizeof(xpu_slot)];
  xpu_slot before, after;
} xpu_touch;

/* ---- Shadow memory ---- */

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15U;
  return bits ^ bits >> 29;
}

static xpu_page **page_slot(xpu_page **pages, size_t capacity, uint64_t key) {
  size_t at = mix(key) & (capacity - 1);
  while (pages[at] && pages[at]->key != key) at = (at + 1) & (capacity - 1);
  return &pages[at];
}

static void grow_pages(xpu_detector *detector) {
  size_t capacity = detector->page_capacity ? 2 * detector->page_capacity : 64;
  xpu_page **pages = XPU_NEW(&detector->arena, xpu_page *, capacity);
  for (size_t i = 0; i < detector->page_capacity; i++)
    if (detector->pages[i]) *page_slot(pages, capacity, detector->pages[i]->key) = detector->pages[i];
  detector->pages = pages;
  detector->page_capacity = capacity;
}

static xpu_cell *find_cell(xpu_detector *detector, const char *address, size_t size, bool create) {
  if (2 * detector->page_count >= detector->page_capacity) grow_pages(detector);
  uint64_t position = (uintptr_t)address / size, key = position / PAGE_CELLS * 16 + size;
  xpu_page **slot = page_slot(detector->pages, detector->page_capacity, key);
  if (!*slot) {
    if (!create) return NULL;
    *slot = XPU_NEW(&detector->arena, xpu_page, 1);
    (*slot)->key = key;
    detector->page_count++;
  }
  return &(*slot)->cells[position % PAGE_CELLS];
}

/* Whether one iteration reads what another writes. */
static bool is_shared(const xpu_cell *cell) {
  users r = cell->readers, w = cell->writers;
  return r.first && w.first && (r.first != r.last || w.first != w.last || r.first != w.first);
}

static bool is_contested(const xpu_cell *cell) { return cell->plain_read && is_shared(cell); }

static uint32_t another(users list, uint32_t iteration) {
  return list.first != iteration ? list.first : list.last != iteration ? list.last : 0;
}

static xpu_conflict race_on(const xpu_cell *cell, const char *address, uint32_t iteration) {
  uint32_t writer = another(cell->writers, iteration);
  return (xpu_conflict){XPU_RACE, address, writer ? writer : another(cell->readers, iteration), writer != 0};
}

static void join(users *list, uint32_t iteration) {
  if (!list->first) list->first = iteration;
  list->last = iteration;
}

/* Returns whether this is certainly a race. */
static bool record(xpu_detector *detector, xpu_cell *cell, xpu_use use, xpu_kind kind, const char *address) {
  if (use != XPU_USE_WRITE) join(&cell->readers, detector->iteration);
  if (use == XPU_USE_READ) {
    cell->plain_read = true;
  } else {
    if (!cell->writers.first) cell->original = xpu_scalar_load(kind, address);
    /* `c and flags[k]` updates a boolean without always reading it. */
    if (cell->readers.last != detector->iteration && kind != XPU_BOOL) cell->blind_write = true;
    join(&cell->writers, detector->iteration);
  }
  detector->contested |= is_contested(cell);
  return cell->blind_write && is_shared(cell);
}

/* ---- Probes ---- */

/* What a contested scalar starts as: its first and last true values, both extremes, and a small number that
 * differs from its neighbours'. */
static xpu_slot planted_value(int probe, const xpu_cell *cell, xpu_kind kind, const char *address) {
  if (probe == 1) return cell->original;
  if (probe == 2) return xpu_scalar_load(kind, address);
  xpu_int small = kind == XPU_BOOL ? 1 : (xpu_int)(mix((uintptr_t)address) % 61) + 2;
  if (kind <= XPU_F32) return (xpu_slot){.f = probe == 3 ? -INFINITY : probe == 4 ? INFINITY : (double)small};
  /* Integers stay exact as floats, since a float may be added to them. */
  int shift = kind == XPU_I64 ? 11 : 0;
  const xpu_type *type = &xpu_scalars[kind];
  return (xpu_slot){.i = probe == 3 ? type->least >> shift : probe == 4 ? type->greatest >> shift : small};
}

/* At its first touch, a scalar is set back to what the iteration found there, or to a planted value. */
static void replay(xpu_detector *detector, xpu_cell *cell, xpu_use use, xpu_kind kind, char *address) {
  if (use == XPU_USE_READ && !cell->writers.first) return;
  xpu_touches *touches = &detector->touches[detector->probe - 1];
  if (cell->touch >= touches->count || touches->at[cell->touch].cell != cell) {
    xpu_touch touch = {.cell = cell, .address = address, .kind = kind};
    memcpy(touch.saved, address, xpu_scalars[kind].size);
    touch.before = is_contested(cell) ? planted_value(detector->probe, cell, kind, address) : cell->original;
    cell->touch = touches->count;
    XPU_PUSH(&detector->arena, *touches, touch);
    if (cell->writers.first) xpu_scalar_store(kind, address, touch.before, kind <= XPU_F32);
  }
  touches->at[cell->touch].written |= use != XPU_USE_READ;
}

void xpu_begin_probe(xpu_detector *detector, int probe) {
  detector->probe = probe;
  detector->touches[probe - 1].count = 0;
}

bool xpu_end_probe(xpu_detector *detector) {
  if (!detector->probe) return false;
  const xpu_touches *touches = &detector->touches[detector->probe - 1];
  bool contested = false;
  for (int i = 0; i < touches->count; i++) {
    xpu_touch *touch = &touches->at[i];
    if (!touch->address) continue;
    touch->after = xpu_scalar_load(touch->kind, touch->address);
    memcpy(touch->address, touch->saved, xpu_scalars[touch->kind].size);
    contested |= is_contested(touch->cell);
  }
  detector->probe = 0;
  return contested;
}

void xpu_forget_bytes(xpu_detector *detector, const char *address, size_t size) {
  if (!detector->probe) return;
  const xpu_touches *touches = &detector->touches[detector->probe - 1];
  for (int i = 0; i < touches->count; i++)
    if ((uintptr_t)touches->at[i].address - (uintptr_t)address < size) touches->at[i].address = NULL;
}

/* ---- Accesses ---- */

static xpu_conflict detect_scalar(xpu_detector *detector, xpu_use use, const xpu_type *type, char *address) {
  xpu_cell *cell = find_cell(detector, address, type->size, use != XPU_USE_WRITE_LOCAL);
  if (use == XPU_USE_PROTECT)
    cell->protected = true;
  else if (use == XPU_USE_WRITE_LOCAL)
    return (xpu_conflict){.kind = cell && cell->protected ? XPU_PROTECTED : XPU_NO_CONFLICT,
                          .address = address};
  else if (detector->probe ? cell == detector->guilty : record(detector, cell, use, type->kind, address))
    return race_on(cell, address, detector->iteration);
  else if (detector->probe)
    replay(detector, cell, use, type->kind, address);
  return (xpu_conflict){.kind = XPU_NO_CONFLICT};
}

static xpu_conflict detect(xpu_detector *detector, xpu_use use, const xpu_type *type, char *address,
                           size_t count) {
  xpu_conflict found = {.kind = XPU_NO_CONFLICT};
  for (; count > 0 && !found.kind; count--, address += type->size) {
    if (xpu_is_scalar(type))
      found = detect_scalar(detector, use, type, address);
    else if (type->kind == XPU_FIXED_ARRAY)
      found = detect(detector, use, type->element, address, (size_t)type->count);
    else
      for (int64_t i = 0; i < type->count && !found.kind; i++)
        found = detect(detector, use, type->fields[i].type, address + type->fields[i].offset, 1);
  }
  return found;
}

xpu_conflict xpu_detect(xpu_detector *detector, xpu_use use, const xpu_type *type, char *address,
                        size_t count) {
  jmp_buf escape;
  xpu_error error;
  detector->arena.escape = &escape;
  detector->arena.error = &error;
  if (setjmp(escape)) return (xpu_conflict){.kind = XPU_DETECTOR_FULL};
  return detect(detector, use, type, address, count);
}

/* ---- The verdict ---- */

/* The updates that could, with one and the same operand, have made both changes. */
static unsigned integer_updates(const xpu_touch *x, const xpu_touch *y) {
  xpu_int a = x->before.i, b = y->before.i, new_a = x->after.i, new_b = y->after.i;
  xpu_int high = new_a > new_b ? new_a : new_b, low = new_a < new_b ? new_a : new_b;
  return ((uint64_t)new_a - (uint64_t)a == (uint64_t)new_b - (uint64_t)b ? ADD : 0) |
         (new_a == (a < high ? a : high) && new_b == (b < high ? b : high) ? MIN : 0) |
         (new_a == (a > low ? a : low) && new_b == (b > low ? b : low) ? MAX : 0) |
         (new_a == (a & (new_a | new_b)) && new_b == (b & (new_a | new_b)) ? AND : 0) |
         (new_a == (a | (new_a & new_b)) && new_b == (b | (new_a & new_b)) ? OR : 0) |
         ((new_a ^ a) == (new_b ^ b) ? XOR : 0);
}

static unsigned float_updates(const xpu_touch *x, const xpu_touch *y) {
  double a = x->before.f, b = y->before.f, new_a = x->after.f, new_b = y->after.f;
  double scale = fabs(a) + fabs(b) + fabs(new_a) + fabs(new_b);
  if (isnan(scale)) return ADD | MIN | MAX;
  double high = fmax(new_a, new_b), low = fmin(new_a, new_b), rounding = x->kind == XPU_F32 ? 1e-3 : 1e-9;
  return (isinf(scale) || fabs((new_a - a) - (new_b - b)) <= rounding * scale ? ADD : 0) |
         (new_a == fmin(a, high) && new_b == fmin(b, high) ? MIN : 0) |
         (new_a == fmax(a, low) && new_b == fmax(b, low) ? MAX : 0);
}

/* Rules out the updates that two probes contradict. Returns whether they touched the same scalars and left
 * the same values in those that are not contested. */
static bool compare_probes(const xpu_touches *x, const xpu_touches *y) {
  if (x->count != y->count) return false;
  for (int i = 0; i < x->count; i++) {
    const xpu_touch *a = &x->at[i], *b = &y->at[i];
    if (a->cell != b->cell) return false;
    if (is_contested(a->cell))
      a->cell->ruled_out |= ANY_UPDATE & ~(a->kind <= XPU_F32 ? float_updates(a, b) : integer_updates(a, b));
    else if (a->after.i != b->after.i)
      return false;
  }
  return true;
}

/* The likeliest cause of a race: a contested scalar that the iteration only reads, else one that it changes
 * by no legal update, else any. */
static const xpu_cell *culprit(const xpu_touches *touches) {
  const xpu_cell *worst = NULL;
  int worst_rank = -1;
  for (int i = 0; i < touches->count; i++) {
    const xpu_touch *touch = &touches->at[i];
    int rank = !touch->written ? 2 : touch->cell->ruled_out == ANY_UPDATE;
    if (is_contested(touch->cell) && rank > worst_rank) worst = touch->cell, worst_rank = rank;
  }
  return worst;
}

int xpu_judge_probes(xpu_detector *detector, unsigned finished, bool alike) {
  const xpu_touches *touches = detector->touches;
  for (int x = 0; x < XPU_PROBES; x++)
    for (int y = x + 1; y < XPU_PROBES; y++)
      if (finished >> x & finished >> y & 1) alike = alike && compare_probes(&touches[x], &touches[y]);
  int witness = finished ? __builtin_ctz(finished) : 0;
  for (int i = 0; i < touches[witness].count; i++)
    alike = alike && touches[witness].at[i].cell->ruled_out != ANY_UPDATE;
  if (alike) return 0;
  detector->guilty = culprit(&touches[witness]);
  return witness + 1;
}
