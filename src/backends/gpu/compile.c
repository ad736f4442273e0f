/* From generated source to a GPU binary, through the maker's run-time compiler. None of this needs a GPU. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct options {
  const char *at[16];
  int count;
  char architecture[64];
} options;

bool gpu_target(gpu_vendor *vendor, xpu_device *base, const char *architecture, xpu_target *target,
                xpu_error *error) {
  return gpu_load_rtc(vendor, error) &&
         vendor->target(vendor, (gpu_device *)base, architecture ? architecture : "", target, error);
}

static void choose_options(const gpu_vendor *vendor, const xpu_target *target, const xpu_program *program,
                           options *chosen) {
  snprintf(chosen->architecture, sizeof chosen->architecture, "%s%s", vendor->architecture_option,
           target->architecture);
  chosen->at[0] = chosen->architecture;
  chosen->count = 1;
  for (const gpu_option *option = vendor->options; option->text; option++)
    if ((option->math_modes >> program->math & 1) && vendor->rtc_loaded.version >= option->least_version)
      chosen->at[chosen->count++] = option->text;
}

bool gpu_fingerprint(gpu_vendor *vendor, const xpu_target *target, const xpu_program *program, char *text,
                     size_t size, xpu_error *error) {
  options chosen;
  choose_options(vendor, target, program, &chosen);
  /* The path stands in for the patch level, which the compiler does not tell. */
  size_t length = (size_t)snprintf(text, size, "%s %d", vendor->rtc_loaded.path, vendor->rtc_loaded.version);
  for (int k = 0; k < chosen.count && length < size; k++)
    length += (size_t)snprintf(text + length, size - length, " %s", chosen.at[k]);
  return length < size || xpu_fail(error, "the path of %s is too long", vendor->rtc_loaded.path);
}

/* One of a program's outputs, from malloc; empty if that fails. */
static xpu_binary take(gpu_program handle, gpu_rtc_status (*measure)(gpu_program, size_t *),
                       gpu_rtc_status (*read)(gpu_program, char *)) {
  size_t size = 0;
  char *data = measure(handle, &size) == 0 && size > 0 ? malloc(size) : NULL;
  if (data && read(handle, data) == 0) return (xpu_binary){data, size};
  free(data);
  return (xpu_binary){0};
}

bool gpu_compile(gpu_vendor *vendor, const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                 xpu_error *error) {
  const gpu_rtc *rtc = &vendor->rtc;
  const char *compiler = vendor->rtc_library.title;
  if (!xpu_fits_accelerator(target, program, error)) return false;
  options chosen;
  choose_options(vendor, target, program, &chosen);
  gpu_program handle;
  gpu_rtc_status status = rtc->create(&handle, program->source, program->symbol, 0, NULL, NULL);
  if (status) return xpu_fail(error, "%s could not take the kernel: %s", compiler, rtc->describe(status));

  status = rtc->compile(handle, chosen.count, chosen.at);
  if (status) {
    xpu_binary log = take(handle, rtc->log_size, rtc->log);
    xpu_fail(error, "%s could not compile the kernel (%s):\n%s", compiler, rtc->describe(status),
             log.data ? (char *)log.data : "");
    free(log.data);
  } else {
    const char *portable = vendor->portable_prefix;
    bool native = !portable || strncmp(target->architecture, portable, strlen(portable)) != 0;
    *binary = native ? take(handle, rtc->native_size, rtc->native)
                     : take(handle, rtc->portable_size, rtc->portable);
    if (!binary->data) xpu_fail_memory(error, "out of memory for the compiled kernel");
  }
  rtc->destroy(&handle);
  return !status && binary->data;
}
