/* What the code of one iteration asks of a CPU: faults, printing, atomics, and whether to give up. */

#define XPU_OUT_OF_LINE static __attribute__((noinline, unused))
#define XPU_LOAD_CONSTANT(T, address) XPU_AT(const T, address)
/* GCC takes XPU_RARELY for one time in ten, and a loop with a few such exits for one that is not worth
 * registers. */
#define XPU_HARDLY_EVER(condition) __builtin_expect_with_probability(!!(condition), 0, 0.999)
/* Makes the compiler forget how a variable got its value. */
#define XPU_HIDE_INTEGER(x) __asm__("" : "+r"(x))
#ifdef __SSE2__
#define XPU_HIDDEN_FLOAT(x)                                                                                  \
  ({                                                                                                         \
    __auto_type xpu_hidden = (x);                                                                            \
    __asm__("" : "+x"(xpu_hidden));                                                                          \
    xpu_hidden;                                                                                              \
  })
#else
#define XPU_HIDDEN_FLOAT(x) (x)
#endif
/* A choice with no branch. The compiler would move the work for one side behind one. */
#define xpu_choose(condition, yes, no)                                                                       \
  ({                                                                                                         \
    const __auto_type xpu_yes = XPU_HIDDEN_FLOAT(yes);                                                       \
    const __auto_type xpu_no = XPU_HIDDEN_FLOAT(no);                                                         \
    condition ? xpu_yes : xpu_no;                                                                            \
  })

#define xpu_stopped(cx) (*(cx)->signals != (cx)->signals_before)
#define xpu_print(cx, iteration, ...) (cx)->print(cx, XPU_TEAMS ? (cx)->team : (iteration), __VA_ARGS__)
#define xpu_private(cx) ((cx)->copies)
#define xpu_copied_below(cx) ((cx)->copied_below)
#define xpu_in_place(cx) ((cx)->in_place)

/* Whether an array is too large for most caches. */
XPU_INLINE xpu_bool xpu_is_far(const char *descriptor, int rank) {
  return xpu_dims(descriptor)->extent * xpu_abs_i(xpu_dims(descriptor)->stride) > 16 << 20;
}

#define XPU_IS_AMONG(x, first, count) ((xpu_uint)(x) - (first) < (xpu_uint)(count))

/* Whether `index` and so many after it are within an axis. */
XPU_INLINE xpu_bool xpu_has_more(const char *descriptor, int axis, xpu_int index, xpu_int more) {
  const xpu_dim *dim = xpu_dims(descriptor) + axis;
  return dim->extent > more && XPU_IS_AMONG(index, dim->lower, dim->extent - more);
}

/* `address` is that of an access so many iterations `later`. Where those stay close together, the processor
 * needs no help. */
enum { XPU_AHEAD = 128, XPU_CLOSE = 1 << 19 };
#define xpu_fetched_of(first, last) (xpu_int) xpu_update_min((xpu_uint)(last) - (first) + 1, XPU_AHEAD)
#define XPU_ADDRESS_AT(iterations, address)                                                                  \
  ({                                                                                                         \
    const xpu_int later = iterations;                                                                        \
    (xpu_int)(address);                                                                                      \
  })
#define XPU_FETCH_AHEAD(count, address)                                                                      \
  if (xpu_abs_i(XPU_ADDRESS_AT(XPU_AHEAD, address) - XPU_ADDRESS_AT(0, address)) > XPU_CLOSE)                \
    for (xpu_int later = XPU_AHEAD; later < XPU_AHEAD + (count); later++) __builtin_prefetch(address)

/* A team is one thread. */
#define xpu_shared(cx) ((cx)->scratch)
#define xpu_team_stopped xpu_stopped
#define XPU_ONCE(...) __VA_ARGS__
#define XPU_ONCE_INTO(variable, ...) __VA_ARGS__

/* For one lane's run of a team's loop, which cannot fault but would end at another lane's fault. */
#define XPU_DESPITE_FAULTS(run)                                                                              \
  ({                                                                                                         \
    const xpu_int xpu_site = cx->fault.site;                                                                 \
    cx->fault.site = 0;                                                                                      \
    const xpu_bool xpu_ended = run;                                                                          \
    cx->fault.site = xpu_site;                                                                               \
    xpu_ended;                                                                                               \
  })

XPU_OUT_OF_LINE __attribute__((cold)) void xpu_report(xpu_context *cx, xpu_int iteration, xpu_int site,
                                                      xpu_slot a, xpu_slot b, xpu_slot c) {
  if (iteration < 0) iteration = -1;
  if (!cx->fault.site || iteration < cx->fault.iteration) cx->fault = (xpu_fault){iteration, site, {a, b, c}};
}

/* Replaces `xpu_old`, the value at `address`, by `replacement`, and yields it. */
#define XPU_REPLACE(T, address, value, replacement)                                                          \
  ({                                                                                                         \
    T *xpu_place = (T *)(address), xpu_old, xpu_new;                                                         \
    const __auto_type xpu_value = (value);                                                                   \
    __atomic_load(xpu_place, &xpu_old, __ATOMIC_ACQUIRE);                                                    \
    do xpu_new = (T)(replacement);                                                                           \
    while (                                                                                                  \
        __builtin_memcmp(&xpu_new, &xpu_old, sizeof(T)) &&                                                   \
        !__atomic_compare_exchange(xpu_place, &xpu_old, &xpu_new, 1, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));   \
    xpu_old;                                                                                                 \
  })

#define XPU_IS_INTEGER(T) ((T)0.5 == 0)
#define XPU_IS_ADD(update) (xpu_update_##update(3, 3) == 6)
/* The integer type that is as large as T. */
#define XPU_WORD(T) __typeof__(_Generic((T)0, double : 0LL, float : 0, default : (T)0))

#define xpu_atomic(update, T, address, value)                                                                \
  (XPU_IS_INTEGER(T) && XPU_IS_ADD(update)                                                                   \
       ? (T)__atomic_fetch_add((XPU_WORD(T) *)(address), (XPU_WORD(T))(value), __ATOMIC_ACQ_REL)             \
       : XPU_REPLACE(T, address, value, xpu_update_##update(xpu_old, xpu_value)))
#define xpu_atomic_cas(T, address, expected, value)                                                          \
  XPU_REPLACE(T, address, value, xpu_old == (expected) ? xpu_value : xpu_old)

/* These yield the old value, as xpu_atomic does. */
#define xpu_private_update(update, T, address, value)                                                        \
  ({                                                                                                         \
    T *xpu_place = (T *)(address);                                                                           \
    const __auto_type xpu_value = (value);                                                                   \
    const T xpu_old = *xpu_place;                                                                            \
    *xpu_place = (T)xpu_update_##update(xpu_old, xpu_value);                                                 \
    xpu_old;                                                                                                 \
  })
#define xpu_accumulate(...) (cx->alone ? xpu_private_update(__VA_ARGS__) : xpu_atomic(__VA_ARGS__))
