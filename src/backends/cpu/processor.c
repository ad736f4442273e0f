/* What the host's processor is called and which lanes it has. XPU_SIMD may narrow them, never widen them. */
#include "backends/cpu/parts.h"
#include "base/arena.h"

#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#ifdef __x86_64__
#include <cpuid.h>

void xpu_cpu_name(char *name, size_t size) {
  unsigned words[13] = {0};
  for (size_t part = 0; part < 3; part++) {
    unsigned *at = words + 4 * part;
    __get_cpuid(0x80000002 + (unsigned)part, at, at + 1, at + 2, at + 3);
  }
  const char *brand = (const char *)words + strspn((const char *)words, " ");
  int length = (int)strlen(brand);
  while (length > 0 && brand[length - 1] == ' ') length--;
  snprintf(name, size, "%.*s", length, brand);
}

/* Each width asks for all that compile.c lets the compiler use at that width. */
static xpu_simd widest_simd(void) {
#define HAS __builtin_cpu_supports
  if (!HAS("avx2") || !HAS("fma") || !HAS("bmi") || !HAS("bmi2")) return XPU_SIMD_PORTABLE;
  if (!HAS("avx512f") || !HAS("avx512dq") || !HAS("avx512vl") || !HAS("avx512bw") || !HAS("avx512cd"))
    return XPU_SIMD_AVX2;
  return XPU_SIMD_AVX512;
}

/* Before this version libmvec has only six functions. */
static bool has_vector_math(void) { return strverscmp(gnu_get_libc_version(), "2.35") >= 0; }

#else

void xpu_cpu_name(char *name, size_t size) {
  struct utsname system;
  uname(&system);
  snprintf(name, size, "%s", system.machine);
}

static xpu_simd widest_simd(void) { return XPU_SIMD_PORTABLE; }
static bool has_vector_math(void) { return false; }

#endif

static const char *const simd_names[] = {[XPU_SIMD_NONE] = "none",
                                         [XPU_SIMD_PORTABLE] = "portable",
                                         [XPU_SIMD_AVX2] = "avx2",
                                         [XPU_SIMD_AVX512] = "avx512"};

static bool narrow(xpu_simd *simd, const char *name, xpu_error *error) {
  for (int width = 0; width < XPU_COUNT(simd_names); width++) {
    if (strcmp(name, simd_names[width]) != 0) continue;
    if ((xpu_simd)width < *simd) *simd = (xpu_simd)width;
    return true;
  }
  return xpu_fail(error, "XPU_SIMD is '%s', but must be avx512, avx2, portable or none", name);
}

bool xpu_cpu_target(xpu_device *device, const char *architecture, xpu_target *target, xpu_error *error) {
  if (!device && architecture && *architecture)
    return xpu_fail(error, "there is no target 'cpu:%s': CPU kernels are compiled for this machine",
                    architecture);
  *target = (xpu_target){.dialect = XPU_DIALECT_C,
                         .simd = widest_simd(),
                         .vector_math = has_vector_math(),
                         .argument_limit = SIZE_MAX};
  const char *limit = getenv("XPU_SIMD");
  if (limit && *limit && !narrow(&target->simd, limit, error)) return false;
  snprintf(target->architecture, sizeof target->architecture, "%s", simd_names[target->simd]);
  return true;
}
