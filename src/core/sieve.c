/* Flags are read a word at a time. Within a word that is mixed, every element is copied and the place moves
 * on by its flag, so that there is no branch to guess. */
#include "core/sieve.h"

#include "base/crew.h"
#include "base/scalar.h"
#include "base/threads.h"

#include <sys/param.h>

/* Fewer elements are not worth handing to a thread. A byte can count the flags of so many words. */
enum { LEAST_SHARE = 1 << 14, WORD = sizeof(uint64_t), WORDS_IN_A_SUM = 255 / WORD };

#define ALL_SET (UINT64_MAX / 255)

static uint64_t word_at(const char *flags) {
  uint64_t word;
  memcpy(&word, flags, sizeof word);
  return word;
}

static void count_share(void *context, int share) {
  xpu_sieve *sieve = context;
  int64_t i = sieve->share * share, kept = 0;
  const int64_t end = MIN(i + sieve->share, sieve->length);
  while (end - i >= WORD) {
    uint64_t sums = 0;
    for (int64_t words = MIN((end - i) / WORD, WORDS_IN_A_SUM); words > 0; words--, i += WORD)
      sums += word_at(sieve->flags + i);
    kept += (int64_t)(sums * ALL_SET >> 56);
  }
  for (; i < end; i++) kept += sieve->flags[i];
  sieve->places[share + 1] = kept;
}

/* An element that is not kept lands where a later one will, so whole words stop short of the share's end. */
XPU_INLINE void copy(const xpu_sieve *sieve, int share, int64_t size) {
  const int64_t stride = sieve->stride;
  const char *flag = sieve->flags + sieve->share * share, *from = sieve->from + sieve->share * share * stride;
  char *to = sieve->to + sieve->places[share] * size, *const end =
                                                          sieve->to + sieve->places[share + 1] * size;
  for (; end - to >= WORD * size; flag += WORD, from += WORD * stride) {
    const uint64_t word = word_at(flag);
    if (word == ALL_SET && stride == size) {
      memcpy(to, from, (size_t)(WORD * size));
      to += WORD * size;
    } else if (word) {
#pragma GCC unroll 8
      for (int k = 0; k < WORD; k++) {
        memcpy(to, from + k * stride, (size_t)size);
        to += flag[k] * size;
      }
    }
  }
  for (int64_t skipped; to < end; to += size, flag += skipped + 1, from += (skipped + 1) * stride) {
    skipped = *flag ? 0 : (const char *)rawmemchr(flag, 1) - flag;
    memcpy(to, from + skipped * stride, (size_t)size);
  }
}

static void copy_share(void *context, int share) {
  const xpu_sieve *sieve = context;
  switch (sieve->size) {
  case 1: copy(sieve, share, 1); break;
  case 2: copy(sieve, share, 2); break;
  case 4: copy(sieve, share, 4); break;
  case 8: copy(sieve, share, 8); break;
  case 16: copy(sieve, share, 16); break;
  default: copy(sieve, share, sieve->size);
  }
}

static void run(xpu_sieve *sieve, void (*take)(void *context, int share)) {
  if (sieve->shares == 1)
    take(sieve, 0);
  else
    xpu_run_shares(&(xpu_job){take, sieve, offsetof(xpu_sieve, places)}, sieve->shares);
}

int64_t xpu_count_kept(xpu_sieve *sieve, const xpu_array *vector, const char *flags) {
  const int64_t length = vector->dims->extent, worth = MIN(length / LEAST_SHARE, XPU_MOST_SIEVE_SHARES);
  const int shares = worth < 2 ? 1 : MIN((int)worth, xpu_max_threads());
  sieve->flags = flags;
  sieve->from = xpu_address(vector->memory, vector->offset);
  sieve->length = length;
  sieve->stride = vector->dims->stride;
  sieve->size = (int64_t)vector->type->size;
  sieve->share = (length + shares - 1) / shares;
  sieve->shares = shares;
  run(sieve, count_share);
  int64_t *places = sieve->places;
  places[0] = 0;
  for (int share = 0; share < shares; share++) places[share + 1] += places[share];
  return places[shares];
}

void xpu_copy_kept(xpu_sieve *sieve, char *to) {
  sieve->to = to;
  run(sieve, copy_share);
}
