/* Each key becomes an integer order. A stretch of those is dealt out by its top bits into about as many piles
 * as it has keys, and so is each pile that is still long. One pass of insertion then settles the short ones.
 */

/* As in convert.c. */
#ifndef __clang__
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#endif

#include "core/sort.h"

#include "core/runs.h"

/* Piles up to SHORT_PILE are left to insertion. A stretch has up to twice as many piles as keys, or a byte's.
 */
enum { SHORT_PILE = 12, LEAST_PILE_BITS = 8 };

#define INFINITY_BITS (INT64_C(0x7ff) << 52)

typedef struct stretch {
  uint16_t first, length;
} stretch;

typedef struct sorting {
  xpu_memory room;
  xpu_array view; /* of the orders, as keys of 64 bits */
  int64_t count, *orders, *spare_orders;
  uint16_t *origins, *spare_origins; /* the places at which the keys began */
  uint16_t *starts;                  /* of the piles */
  stretch *pending;
  char *cargo; /* room for the values */
} sorting;

static int bit_length(uint64_t n) { return n ? 64 - __builtin_clzll(n) : 0; }

static int pile_bits(int64_t length) {
  return length >> LEAST_PILE_BITS ? bit_length((uint64_t)length) : LEAST_PILE_BITS;
}

/* ---- Orders ---- */

/* False if one of the doubles does not come back from its order. */
XPU_INLINE bool order_doubles(int64_t *orders, int64_t count) {
  int64_t lost = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t bits = orders[i], magnitude = bits & INT64_MAX, sign = -(bits < 0);
    lost |= -(int64_t)(magnitude > INFINITY_BITS) | -(int64_t)(bits == INT64_MIN);
    orders[i] = magnitude > INFINITY_BITS ? INFINITY_BITS + 1 : (magnitude ^ sign) - sign;
  }
  return !lost;
}

XPU_INLINE void restore_doubles(int64_t *orders, int64_t count) {
  for (int64_t i = 0; i < count; i++) orders[i] = orders[i] < 0 ? -orders[i] | INT64_MIN : orders[i];
}

/* ---- Piles ---- */

/* Where a pile holds one order, its size tells all. */
XPU_INLINE void spell_out(int64_t *orders, const uint16_t *sizes, int64_t least, int64_t piles) {
  for (int64_t pile = 0; pile < piles; orders += sizes[pile++])
    for (int k = 0; k < sizes[pile]; k++) orders[k] = least + pile;
}

XPU_INLINE void reverse(int64_t *restrict orders, uint16_t *restrict origins, int64_t count,
                        bool has_origins) {
  for (int64_t i = 0, mirror = count - 1; i < mirror; i++, mirror--) {
    const int64_t order = orders[i];
    orders[i] = orders[mirror], orders[mirror] = order;
    if (!has_origins) continue;
    const uint16_t origin = origins[i];
    origins[i] = origins[mirror], origins[mirror] = origin;
  }
}

/* Deals out a stretch, and adds its long piles to those that are pending. True if it needs no insertion. */
XPU_INLINE bool deal(sorting *s, stretch part, bool has_origins) {
  int64_t *restrict orders = s->orders + part.first, *restrict dealt = s->spare_orders;
  uint16_t *restrict starts = s->starts;
  const int64_t length = part.length;
  int64_t least = orders[0], greatest = least, falls = 0;
  for (int64_t i = 1; i < length; i++) falls += orders[i] < orders[i - 1];
  if (falls == length - 1) reverse(orders, s->origins + part.first, length, has_origins);
  if (falls == length - 1 || falls == 0) return true;
  for (int64_t i = 0; i < length; i++) {
    least = orders[i] < least ? orders[i] : least;
    greatest = orders[i] > greatest ? orders[i] : greatest;
  }
  const uint64_t span = (uint64_t)greatest - (uint64_t)least;
  const int shift = bit_length(span >> pile_bits(length));
  const int64_t piles = (int64_t)(span >> shift) + 1;
  memset(starts, 0, (size_t)piles * sizeof *starts);
  for (int64_t i = 0; i < length; i++) starts[((uint64_t)orders[i] - (uint64_t)least) >> shift]++;
  if (!shift && !has_origins) {
    spell_out(orders, starts, least, piles);
    return true;
  }
  uint16_t sum = 0;
  for (int64_t pile = 0; pile < piles; pile++) {
    const uint16_t size = starts[pile];
    if (size > SHORT_PILE && shift) *s->pending++ = (stretch){part.first + sum, size};
    starts[pile] = sum;
    sum += size;
  }
  for (int64_t i = 0; i < length; i++) {
    const uint16_t place = starts[((uint64_t)orders[i] - (uint64_t)least) >> shift]++;
    dealt[place] = orders[i];
    if (has_origins) s->spare_origins[place] = s->origins[part.first + i];
  }
  memcpy(orders, dealt, (size_t)length * sizeof *orders);
  if (has_origins) memcpy(s->origins + part.first, s->spare_origins, (size_t)length * sizeof *s->origins);
  return !shift;
}

XPU_INLINE void insert(int64_t *restrict orders, uint16_t *restrict origins, int64_t count,
                       bool has_origins) {
  for (int64_t i = 1; i < count; i++) {
    const int64_t order = orders[i];
    if (orders[i - 1] <= order) continue;
    const uint16_t origin = has_origins ? origins[i] : 0;
    int64_t place = i;
    for (; place > 0 && orders[place - 1] > order; place--) {
      orders[place] = orders[place - 1];
      if (has_origins) origins[place] = origins[place - 1];
    }
    orders[place] = order;
    if (has_origins) origins[place] = origin;
  }
}

XPU_INLINE bool sort(sorting *s, bool has_origins) {
  const bool are_doubles = xpu_is_float(s->view.type);
  if (are_doubles && !order_doubles(s->orders, s->count) && !has_origins) return false;
  const stretch *bottom = s->pending;
  *s->pending++ = (stretch){0, (uint16_t)s->count};
  bool is_settled = true;
  while (s->pending > bottom) is_settled &= deal(s, *--s->pending, has_origins);
  if (!is_settled) insert(s->orders, s->origins, s->count, has_origins);
  if (are_doubles && !has_origins) restore_doubles(s->orders, s->count);
  return true;
}

#define SORTER(name, ...)                                                                                    \
  __attribute__((noinline, __VA_ARGS__)) static bool name(sorting *s, bool has_origins) {                    \
    return has_origins ? sort(s, true) : sort(s, false);                                                     \
  }
SORTER(in_plain_lanes, )
#ifdef __x86_64__
SORTER(in_avx2, target("avx2,bmi2"))
#endif

/* Without origins it leaves the sorted keys, or fails if one is NaN or -0.0. */
static bool run(sorting *s, bool has_origins) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return in_avx2(s, has_origins);
#endif
  return in_plain_lanes(s, has_origins);
}

/* ---- Arrays ---- */

/* Free the room afterwards, even if this fails. */
static bool allocate(sorting *s, const xpu_array *keys, size_t cargo, xpu_error *error) {
  const size_t count = (size_t)keys->dims->extent, piles = (size_t)1 << pile_bits(keys->dims->extent);
  const size_t size = count * (2 * sizeof *s->orders + 2 * sizeof *s->origins + sizeof *s->pending + cargo) +
                      piles * sizeof *s->starts;
  if (!xpu_memory_allocate(&s->room, keys->device, size, error)) return false;
  s->count = (int64_t)count;
  s->orders = (int64_t *)s->room.data;
  s->spare_orders = s->orders + count;
  s->starts = (uint16_t *)(s->spare_orders + count);
  s->origins = s->starts + piles;
  s->spare_origins = s->origins + count;
  s->pending = (stretch *)(s->spare_origins + count);
  s->cargo = (char *)(s->pending + count);
  s->view = xpu_array_over(s->orders, &xpu_scalars[xpu_is_float(keys->type) ? XPU_F64 : XPU_I64], keys);
  return true;
}

static bool find_origins(sorting *s, const xpu_array *keys, xpu_error *error) {
  for (int64_t i = 0; i < s->count; i++) s->origins[i] = (uint16_t)i;
  return xpu_array_convert(&s->view, keys, error) && run(s, true);
}

static int64_t row_size(const xpu_array *array) {
  return xpu_array_count(array) / array->dims->extent * (int64_t)array->type->size;
}

static void gather(const sorting *s, char *to, const xpu_array *array) {
  const char *from = xpu_address(array->memory, array->offset);
  const int64_t size = row_size(array);
  for (int64_t i = 0; i < s->count; i++)
    if (size == sizeof(int64_t))
      memcpy(to + i * size, from + s->origins[i] * array->dims->stride, sizeof(int64_t));
    else
      memcpy(to + i * size, from + s->origins[i] * array->dims->stride, (size_t)size);
}

static void put_back(const xpu_array *array, const char *from) {
  const int64_t size = row_size(array);
  xpu_move(xpu_address(array->memory, array->offset), from,
           (xpu_walk_axis){array->dims->extent, array->dims->stride, size}, size);
}

static bool sort_in_room(sorting *s, const xpu_array *keys, const xpu_array *values, xpu_error *error) {
  if (!xpu_array_await(keys, true, error) || (values && !xpu_array_await(values, true, error))) return false;
  if (!values) {
    if (!xpu_array_convert(&s->view, keys, error)) return false;
    if (run(s, false)) return xpu_array_convert(keys, &s->view, error);
  }
  if (!find_origins(s, keys, error)) return false;
  gather(s, (char *)s->orders, keys);
  if (values) gather(s, s->cargo, values);
  put_back(keys, (char *)s->orders);
  if (values) put_back(values, s->cargo);
  return true;
}

bool xpu_sort_short(const xpu_array *keys, const xpu_array *values, xpu_error *error) {
  sorting s;
  const bool done = allocate(&s, keys, values ? (size_t)row_size(values) : 0, error) &&
                    sort_in_room(&s, keys, values, error);
  xpu_memory_free(&s.room);
  return done;
}

bool xpu_argsort_short(const xpu_array *keys, int64_t *indices, xpu_error *error) {
  sorting s;
  const bool done = allocate(&s, keys, 0, error) && find_origins(&s, keys, error);
  for (int64_t i = 0; done && i < s.count; i++) indices[i] = keys->dims->lower + s.origins[i];
  xpu_memory_free(&s.room);
  return done;
}
