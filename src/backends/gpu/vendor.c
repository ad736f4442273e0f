/* Finds a maker's libraries when they are first needed, and fills its tables of functions. Libraries stay
 * loaded for the life of the process. */
#include "backends/gpu/vendor.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool gpu_check(const gpu_vendor *vendor, gpu_status status, const char *action, xpu_error *error) {
  if (status == 0) return true;
  const char *cause = NULL;
  vendor->driver.describe(status, &cause);
  xpu_fail(error, "%s could not %s: %s (error %u)", vendor->title, action, cause ? cause : "unknown cause",
           status);
  error->out_of_memory = status == vendor->constants.out_of_memory;
  return false;
}

static void *open_file(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

static void *open_below(const char *root, const char *name) {
  static const char *const folders[] = {"lib64", "lib"};
  void *handle = NULL;
  for (size_t k = 0; root && *root && !handle && k < sizeof folders / sizeof *folders; k++) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s/%s", root, folders[k], name) < PATH_MAX) handle = open_file(path);
  }
  return handle;
}

static void *open_in_toolkit(const gpu_vendor *vendor, const char *name) {
  void *handle = open_file(name);
  for (const char *const *variable = vendor->toolkit_variables; !handle && *variable; variable++)
    handle = open_below(getenv(*variable), name);
  return handle ? handle : open_below(vendor->toolkit, name);
}

/* A table is a struct of function pointers, one for each symbol. */
static bool bind(const gpu_library *library, void *handle, void *table, gpu_loaded *loaded) {
  void *function = NULL;
  for (size_t k = 0; library->symbols[k]; k++) {
    if (!(function = dlsym(handle, library->symbols[k])))
      return xpu_fail(&loaded->failure, "%s is too old: it has no %s; %s", library->title,
                      library->symbols[k], library->advice);
    memcpy((char *)table + k * sizeof function, &function, sizeof function);
  }
  Dl_info found;
  loaded->path = dladdr(function, &found) ? found.dli_fname : "";
  return true;
}

static bool load_driver(gpu_vendor *vendor, gpu_loaded *loaded) {
  const gpu_library *library = &vendor->driver_library;
  void *handle = NULL;
  for (const gpu_library_file *file = library->files; !handle && file->name; file++)
    handle = open_file(file->name);
  if (!handle)
    return xpu_fail(&loaded->failure, "%s was not found (%s); %s", library->title, dlerror(),
                    library->advice);
  if (!bind(library, handle, &vendor->driver, loaded)) return false;
  gpu_status status = vendor->driver.version(&loaded->version);
  if (status == vendor->constants.stub_library)
    return xpu_fail(&loaded->failure,
                    "%s is the toolkit's stub, not %s; take its folder off the library path", loaded->path,
                    library->title);
  return gpu_check(vendor, status, "tell its version", &loaded->failure);
}

static bool attempt(gpu_vendor *vendor, gpu_loaded *loaded, bool (*step)(gpu_vendor *, gpu_loaded *)) {
  if (!loaded->tried) loaded->usable = step(vendor, loaded);
  loaded->tried = true;
  return loaded->usable;
}

static bool start_driver(gpu_vendor *vendor, gpu_loaded *started) {
  if (!attempt(vendor, &vendor->driver_loaded, load_driver)) {
    started->failure = vendor->driver_loaded.failure;
    return false;
  }
  gpu_status status = vendor->driver.init(0);
  if (status == vendor->constants.no_device) return true;
  return gpu_check(vendor, status, "start", &started->failure) &&
         gpu_check(vendor, vendor->driver.device_count(&vendor->device_count), "count its devices",
                   &started->failure);
}

/* The loader would not look beside a compiler that was found in a toolkit's folder. */
static void load_companion(const gpu_vendor *vendor, const char *rtc_path, int major, int minor) {
  const char *slash = strrchr(rtc_path, '/');
  char path[PATH_MAX];
  if (slash && snprintf(path, sizeof path, "%.*s/%s.%d.%d", (int)(slash - rtc_path), rtc_path,
                        vendor->rtc_companion, major, minor) < PATH_MAX)
    open_file(path);
}

static bool load_rtc(gpu_vendor *vendor, gpu_loaded *loaded) {
  const gpu_library *library = &vendor->rtc_library;
  int driver = attempt(vendor, &vendor->driver_loaded, load_driver) ? vendor->driver_loaded.version : INT_MAX;
  char tried[128] = "";
  void *handle = NULL;
  for (const gpu_library_file *file = library->files; !handle && file->name; file++) {
    if (file->least_driver > driver) continue;
    handle = open_in_toolkit(vendor, file->name);
    size_t length = strlen(tried);
    snprintf(tried + length, sizeof tried - length, "%s%s", length ? " or " : "", file->name);
  }
  if (!*tried)
    return xpu_fail(&loaded->failure, "%s is too old: it is for %s %d.%d; install a newer one",
                    vendor->driver_library.title, vendor->title, driver / 1000, driver % 1000 / 10);
  if (!handle)
    return xpu_fail(&loaded->failure, "%s was not found (no %s on the library path, in $%s or in %s); %s",
                    library->title, tried, vendor->toolkit_variables[0], vendor->toolkit, library->advice);
  if (!bind(library, handle, &vendor->rtc, loaded)) return false;

  int major, minor, *count = &vendor->architecture_count;
  if (vendor->rtc.version(&major, &minor) || vendor->rtc.architecture_count(count) || *count < 1 ||
      *count * sizeof(int) > sizeof vendor->architectures || vendor->rtc.architectures(vendor->architectures))
    return xpu_fail(&loaded->failure, "%s does not say which GPUs it supports", loaded->path);
  loaded->version = 1000 * major + 10 * minor;
  load_companion(vendor, loaded->path, major, minor);
  return true;
}

static bool require(gpu_vendor *vendor, gpu_loaded *loaded, bool (*step)(gpu_vendor *, gpu_loaded *),
                    xpu_error *error) {
  pthread_mutex_lock(&vendor->lock);
  bool usable = attempt(vendor, loaded, step);
  pthread_mutex_unlock(&vendor->lock);
  if (!usable) *error = loaded->failure;
  return usable;
}

bool gpu_start_driver(gpu_vendor *vendor, xpu_error *error) {
  return require(vendor, &vendor->started, start_driver, error);
}

bool gpu_load_rtc(gpu_vendor *vendor, xpu_error *error) {
  return require(vendor, &vendor->rtc_loaded, load_rtc, error);
}
