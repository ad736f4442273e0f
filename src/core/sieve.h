/* Copies the elements of a vector on the host whose flags are set, in order and on all threads. */
#ifndef XPU_CORE_SIEVE_H
#define XPU_CORE_SIEVE_H

#include "core/array.h"

enum { XPU_MOST_SIEVE_SHARES = 256 };

typedef struct xpu_sieve {
  const char *flags, *from;
  char *to;
  int64_t length, stride, size, share;
  int shares;
  /* For each share and then for the end, how many elements are kept before it. */
  int64_t places[XPU_MOST_SIEVE_SHARES + 1];
} xpu_sieve;

/* Returns how many are kept. There is a byte of 0 or 1 for each element. */
int64_t xpu_count_kept(xpu_sieve *sieve, const xpu_array *vector, const char *flags);
/* Then writes them without gaps. */
void xpu_copy_kept(xpu_sieve *sieve, char *to);

#endif
