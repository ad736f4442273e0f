/* From generated source to a GPU binary, through the maker's run-time compiler. None of this needs a GPU.
 * An architecture reaches the compiler only if the compiler itself has listed it. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct options {
  const char *at[16];
  int count;
  char architecture[64];
} options;

static void describe_target(const gpu_vendor *vendor, const char *prefix, int architecture, bool present,
                            xpu_target *target) {
  int needed = vendor->parameters.more_version;
  bool more = vendor->rtc_loaded.version >= needed && (!present || vendor->driver_loaded.version >= needed);
  size_t limit = more ? vendor->parameters.more_bytes : vendor->parameters.bytes;
  *target =
      (xpu_target){.dialect = vendor->dialect, .argument_limit = (limit - sizeof(xpu_gpu_launch)) / 8 * 8};
  snprintf(target->architecture, sizeof target->architecture, "%s%d", prefix, architecture);
}

static bool target_of_device(const gpu_vendor *vendor, const gpu_device *device, xpu_target *target,
                             xpu_error *error) {
  int best = 0;
  for (int k = 0; k < vendor->architecture_count; k++)
    if (vendor->architectures[k] <= device->architecture) best = vendor->architectures[k];
  if (best < vendor->least_architecture)
    return xpu_fail(error, "%s (%s%d) is too old: xpu needs %s%d or later, and %s compiles for %s%d or later",
                    device->base.name, vendor->native_prefix, device->architecture, vendor->native_prefix,
                    vendor->least_architecture, vendor->rtc_loaded.path, vendor->native_prefix,
                    vendor->architectures[0]);
  const char *prefix = best == device->architecture ? vendor->native_prefix : vendor->portable_prefix;
  describe_target(vendor, prefix, best, true, target);
  return true;
}

static bool target_named(const gpu_vendor *vendor, const char *name, xpu_target *target, xpu_error *error) {
  const char *prefixes[] = {vendor->native_prefix, vendor->portable_prefix};
  char known[1024] = "";
  for (int k = 0; k < vendor->architecture_count; k++) {
    int architecture = vendor->architectures[k];
    if (architecture < vendor->least_architecture) continue;
    for (int form = 0; form < 2; form++) {
      describe_target(vendor, prefixes[form], architecture, false, target);
      if (strcmp(target->architecture, name) == 0) return true;
    }
    size_t length = strlen(known);
    snprintf(known + length, sizeof known - length, "%s%s%d", length ? ", " : "", prefixes[0], architecture);
  }
  return xpu_fail(error, "unknown %s architecture '%s'; %s knows %s", vendor->title, name,
                  vendor->rtc_library.title, known);
}

bool gpu_target(gpu_vendor *vendor, xpu_device *base, const char *architecture, xpu_target *target,
                xpu_error *error) {
  if (!gpu_load_rtc(vendor, error)) return false;
  return base ? target_of_device(vendor, (gpu_device *)base, target, error)
              : target_named(vendor, architecture ? architecture : "", target, error);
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
  if (program->link && *program->link)
    return xpu_fail(error, "a GPU kernel cannot link the library '%s'; run it on \"cpu\"", *program->link);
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
    bool native = strncmp(target->architecture, vendor->native_prefix, strlen(vendor->native_prefix)) == 0;
    *binary = native ? take(handle, rtc->native_size, rtc->native)
                     : take(handle, rtc->portable_size, rtc->portable);
    if (!binary->data) xpu_fail_memory(error, "not enough memory for the compiled kernel");
  }
  rtc->destroy(&handle);
  return !status && binary->data;
}
