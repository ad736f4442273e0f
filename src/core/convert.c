/* Converts elements in the host's memory, and finds the first that the new type cannot hold.
 *
 * Each pair of kinds has one loop over adjacent scalars, which converts and checks them in lanes as narrow as
 * the types allow. Other runs are gathered and scattered in batches. */

/* `omp simd` would hold gcc to the lanes that every processor has. */
#ifndef __clang__
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#endif

#include "base/crew.h"
#include "core/runs.h"

#include <sys/param.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

/* So many elements stay in the nearest cache. */
enum { BATCH = 256 };

/* Unlike the table of types, these are constants where the kind is. */
#define X(id, label, c_type, least, greatest) [id] = {sizeof(c_type), least, greatest},
static const struct { int64_t size, least, greatest; } kinds[] = {XPU_SCALARS(X)};
#undef X

/* ---- Adjacent scalars. Each function says whether all of them fitted. ---- */

/* Most processors convert only signed integers of 32 bits in lanes. Each half of a longer one goes into the
 * significand of a power of two, and only the last sum rounds. */
XPU_INLINE double as_double(xpu_kind kind, int64_t integer) {
  if (kinds[kind].greatest <= INT32_MAX) return (int32_t)integer;
  if (kind == XPU_U32) return (int32_t)(integer + INT32_MIN) + 0x1p31;
  const xpu_slot low = {.i = (integer & 0xffffffff) | 0x4330000000000000},
                 high = {.i = (int64_t)((uint64_t)integer >> 32) ^ 0x4530000080000000};
  return high.f - (0x1p84 + 0x1p63 + 0x1p52) + low.f;
}

/* A double would hold a short integer exactly, so that rounds the same without it. */
XPU_INLINE void put(xpu_kind from_kind, xpu_kind to_kind, char *to, xpu_slot integer) {
  if (to_kind == XPU_F32 && kinds[from_kind].greatest <= INT32_MAX)
    memcpy(to, &(float){(float)(int32_t)integer.i}, sizeof(float));
  else if (to_kind <= XPU_F32)
    xpu_scalar_put(to_kind, to, (xpu_slot){.f = as_double(from_kind, integer.i)}, true);
  else
    xpu_scalar_put(to_kind, to, integer, false);
}

/* The range of a kind holds a power of two of integers, so those outside it have other bits set. */
#define FROM_INTEGERS(name, U)                                                                               \
  XPU_INLINE bool name(xpu_kind from_kind, xpu_kind to_kind, char *restrict to, const char *restrict from,   \
                       int64_t count) {                                                                      \
    const U least = (U)MAX(kinds[to_kind].least, kinds[from_kind].least),                                    \
            greatest = (U)MIN(kinds[to_kind].greatest, kinds[from_kind].greatest);                           \
    const U outside = to_kind <= XPU_F32 || from_kind == XPU_BOOL ? 0 : (U) ~(greatest - least);             \
    U seen = 0;                                                                                              \
    for (int64_t i = 0; i < count; i++) {                                                                    \
      const xpu_slot value = xpu_scalar_load(from_kind, from + i * (int64_t)sizeof(U));                      \
      seen |= (U)((U)value.i - least);                                                                       \
      put(from_kind, to_kind, to + i * kinds[to_kind].size, value);                                          \
    }                                                                                                        \
    return !(seen & outside);                                                                                \
  }
FROM_INTEGERS(from_8_bits, uint8_t)
FROM_INTEGERS(from_16_bits, uint16_t)
FROM_INTEGERS(from_32_bits, uint32_t)
FROM_INTEGERS(from_64_bits, uint64_t)

/* A float outside the range becomes 0, since C does not say what it converts to, and so comes back changed. A
 * mask does that, where a choice would keep gcc from using lanes. */
#define FROM_FLOATS(name, T, U)                                                                              \
  XPU_INLINE bool name(xpu_kind to_kind, char *restrict to, const char *restrict from, int64_t count) {      \
    const T least = (T)kinds[to_kind].least, beyond = (T)kinds[to_kind].greatest + 1;                        \
    U changed = 0;                                                                                           \
    for (int64_t i = 0; i < count; i++) {                                                                    \
      T value, inside;                                                                                       \
      U bits;                                                                                                \
      memcpy(&value, from + i * (int64_t)sizeof value, sizeof value);                                        \
      memcpy(&bits, &value, sizeof bits);                                                                    \
      bits &= -(U)((value >= least) & (value < beyond));                                                     \
      memcpy(&inside, &bits, sizeof bits);                                                                   \
      char *place = to + i * kinds[to_kind].size;                                                            \
      if (to_kind <= XPU_F32) {                                                                              \
        xpu_scalar_put(to_kind, place, (xpu_slot){.f = value}, true);                                        \
      } else if (kinds[to_kind].greatest <= INT32_MAX) {                                                     \
        changed |= -(U)((T)(int32_t)inside != value);                                                        \
        xpu_scalar_put(to_kind, place, (xpu_slot){.i = (int32_t)inside}, false);                             \
      } else {                                                                                               \
        changed |= -(U)((T)(int64_t)inside != value);                                                        \
        xpu_scalar_put(to_kind, place, (xpu_slot){.i = (int64_t)inside}, false);                             \
      }                                                                                                      \
    }                                                                                                        \
    return !changed;                                                                                         \
  }
FROM_FLOATS(from_doubles, double, uint64_t)
FROM_FLOATS(from_singles, float, uint32_t)

/* Adding so large a number rounds to an integer, and leaves that in the low bits. It refuses integers beyond
 * 2^51 too. */
XPU_INLINE bool by_shifting(xpu_kind from_kind, xpu_kind to_kind, char *restrict to,
                            const char *restrict from, int64_t count) {
  const int64_t reach = INT64_C(1) << 51, least = MAX(kinds[to_kind].least, -reach),
                greatest = MIN(kinds[to_kind].greatest, reach - 1);
  const xpu_slot shift = {.f = 0x1.8p52};
  uint64_t seen = 0, lost = 0;
  for (int64_t i = 0; i < count; i++) {
    const double value = xpu_scalar_load(from_kind, from + i * kinds[from_kind].size).f;
    const xpu_slot shifted = {.f = value + shift.f}, rest = {.f = shifted.f - shift.f - value};
    const uint64_t whole = (uint64_t)shifted.i - (uint64_t)shift.i;
    seen |= whole - (uint64_t)least;
    lost |= (uint64_t)rest.i;
    xpu_scalar_put(to_kind, to + i * kinds[to_kind].size,
                   to_kind == XPU_I64 ? (xpu_slot){.i = (int64_t)whole} : shifted, false);
  }
  return seen <= (uint64_t)(greatest - least) && !(lost << 1);
}

XPU_INLINE bool between(xpu_kind from_kind, xpu_kind to_kind, char *restrict to, const char *restrict from,
                        int64_t count) {
  if (from_kind <= XPU_F32 && to_kind >= XPU_I64 &&
      (from_kind == XPU_F64 || kinds[to_kind].greatest > INT32_MAX)) {
    const bool fitted = by_shifting(from_kind, to_kind, to, from, count);
    if (fitted || to_kind != XPU_I64) return fitted;
  }
  if (from_kind <= XPU_F32)
    return from_kind == XPU_F64 ? from_doubles(to_kind, to, from, count)
                                : from_singles(to_kind, to, from, count);
  switch (kinds[from_kind].size) {
  case 1: return from_8_bits(from_kind, to_kind, to, from, count);
  case 2: return from_16_bits(from_kind, to_kind, to, from, count);
  case 4: return from_32_bits(from_kind, to_kind, to, from, count);
  default: return from_64_bits(from_kind, to_kind, to, from, count);
  }
}

/* To complex numbers, whose parts are of `to_kind`. */
XPU_INLINE bool lift(xpu_kind from_kind, xpu_kind to_kind, char *restrict to, const char *restrict from,
                     int64_t count) {
  const int64_t size = kinds[to_kind].size;
  for (int64_t i = 0; i < count; i++) {
    const xpu_slot real = xpu_scalar_load(from_kind, from + i * kinds[from_kind].size);
    if (from_kind <= XPU_F32)
      xpu_scalar_put(to_kind, to + 2 * i * size, real, true);
    else
      put(from_kind, to_kind, to + 2 * i * size, real);
    xpu_scalar_put(to_kind, to + (2 * i + 1) * size, (xpu_slot){.f = 0}, true);
  }
  return true;
}

/* With its caller's switch, this one makes a loop for each pair of kinds. */
XPU_INLINE bool from_one_kind(xpu_kind from_kind, const xpu_type *target, char *restrict to,
                              const char *restrict from, int64_t count) {
  if (target->read_as)
    return target->size == 2 * sizeof(float) ? lift(from_kind, XPU_F32, to, from, count)
                                             : lift(from_kind, XPU_F64, to, from, count);
  switch (target->kind) {
#define X(id, ...)                                                                                           \
  case id: return between(from_kind, id, to, from, count);
    XPU_SCALARS(X)
#undef X
  default: __builtin_unreachable();
  }
}

XPU_INLINE bool from_any_kind(xpu_kind from_kind, const xpu_type *target, char *restrict to,
                              const char *restrict from, int64_t count) {
  switch (from_kind) {
#define X(id, ...)                                                                                           \
  case id: return from_one_kind(id, target, to, from, count);
    XPU_SCALARS(X)
#undef X
  default: __builtin_unreachable();
  }
}

/* The vectors that every x86-64 has cannot widen in one step, and only those of AVX-512 convert long
 * integers. */
#define CONVERTER(name, ...)                                                                                 \
  __attribute__((noinline, __VA_ARGS__)) static bool name(xpu_kind from_kind, const xpu_type *target,        \
                                                          char *restrict to, const char *restrict from,      \
                                                          int64_t count) {                                   \
    return from_any_kind(from_kind, target, to, from, count);                                                \
  }
CONVERTER(in_plain_lanes, )
#ifdef __x86_64__
CONVERTER(in_avx2, target("avx2"))
CONVERTER(in_avx512, target("avx512bw,avx512dq,avx512vl"))

__attribute__((target("avx2"))) XPU_INLINE __m256i as_words(const __m256i *four) {
  return _mm256_packus_epi32(_mm256_packus_epi32(four[0], four[1]), _mm256_packus_epi32(four[2], four[3]));
}

/* As by_shifting, for which compilers narrow with more work than all the rest. Packing within the halves of
 * registers leaves the bytes in pairs, which two shuffles put in order. Returns how many it has converted:
 * all whole steps, or none if one does not fit. */
__attribute__((target("avx2"))) static int64_t doubles_to_bytes(int64_t least, char *to, const char *from,
                                                                int64_t count) {
  enum { LANES = 4, VECTORS = 8, STEP = LANES * VECTORS };
  const __m256d shift = _mm256_set1_pd(0x1.8p52 - (double)least);
  const __m256i order =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
  __m256i seen = {0}, lost = {0}, v[VECTORS];
  int64_t done = 0;
  for (; done <= count - STEP; done += STEP) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < VECTORS; k++) {
      const __m256d value = _mm256_loadu_pd((const double *)from + done + k * LANES), shifted = value + shift;
      lost |= (__m256i)(shifted - shift - value);
      seen |= v[k] = (__m256i)shifted ^ (__m256i)_mm256_set1_pd(0x1.8p52);
    }
    const __m256i bytes = _mm256_packus_epi16(as_words(v), as_words(v + VECTORS / 2));
    const __m256i pairs = _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
    _mm256_storeu_si256((__m256i *)(to + done),
                        _mm256_shuffle_epi8(pairs, order) ^ _mm256_set1_epi8((char)least));
  }
  const __m256i wrong = (seen & ~UINT8_MAX) | (lost & INT64_MAX);
  return _mm256_testz_si256(wrong, wrong) ? done : 0;
}
#endif

static bool convert(xpu_kind from_kind, const xpu_type *target, char *restrict to, const char *restrict from,
                    int64_t count) {
#ifdef __x86_64__
#define HAS __builtin_cpu_supports
  if (HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    return in_avx512(from_kind, target, to, from, count);
  /* From bytes to complex numbers, AVX2 would spend its time on crossing between the halves of registers. */
  if (HAS("avx2") && !(target->read_as && kinds[from_kind].size == 1)) {
    const int64_t done = from_kind == XPU_F64 && (target->kind == XPU_U8 || target->kind == XPU_I8)
                             ? doubles_to_bytes(kinds[target->kind].least, to, from, count)
                             : 0;
    return in_avx2(from_kind, target, to + done, from + done * (int64_t)sizeof(double), count - done);
  }
#endif
  return in_plain_lanes(from_kind, target, to, from, count);
}

/* ---- Runs ---- */

static bool refuse(const xpu_type *source, const xpu_type *target, const char *from, xpu_error *error) {
  while (xpu_scalar_holds(target->kind, xpu_scalar_load(source->kind, from), xpu_is_float(source)))
    from += source->size;
  xpu_slot value = xpu_scalar_load(source->kind, from);
  if (xpu_is_float(source)) return xpu_fail(error, "cannot store %.17g in \"%s\"", value.f, target->name);
  return xpu_fail(error, "cannot store %lld in \"%s\"", value.i, target->name);
}

static bool convert_run(const xpu_walk *walk, size_t to_offset, size_t from_offset, int64_t count,
                        xpu_error *error) {
  const xpu_type *target = walk->to->type, *source = walk->from->type;
  const int64_t to_size = (int64_t)target->size, from_size = (int64_t)source->size;
  const xpu_walk_axis *run = walk->axes;
  const bool gathers = run->from != from_size, scatters = run->to != to_size;
  const int64_t most = gathers || scatters ? BATCH : count;
  _Alignas(XPU_CACHE_LINE) double gathered[2 * BATCH], converted[2 * BATCH];
  for (int64_t done = 0, length; done < count; done += length) {
    length = MIN(count - done, most);
    char *const place = xpu_address(walk->to->memory, to_offset) + done * run->to;
    char *const to = scatters ? (char *)converted : place;
    const char *from = xpu_address(walk->from->memory, from_offset) + done * run->from;
    if (gathers) {
      xpu_move((char *)gathered, from, (xpu_walk_axis){length, from_size, run->from}, from_size);
      from = (const char *)gathered;
    }
    if (source->read_as)
      convert(source->fields->type->kind, target->fields->type, to, from, 2 * length);
    else if (!convert(source->kind, target, to, from, length))
      return refuse(source, target, from, error);
    if (scatters) xpu_move(place, to, (xpu_walk_axis){length, run->to, to_size}, to_size);
  }
  return true;
}

bool xpu_convert_on_host(const xpu_walk *walk, xpu_error *error) {
  return xpu_walk_parallel(walk, convert_run, error);
}
