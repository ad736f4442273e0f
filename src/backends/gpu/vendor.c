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
  xpu_fail(error, "%s could not %s: %s (error %u)", vendor->title, action, vendor->cause(vendor, status),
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

static bool bind(const gpu_library *library, void *handle, void *table, gpu_loaded *loaded) {
  void *function = NULL;
  for (const gpu_symbol *symbol = library->symbols; symbol->name; symbol++) {
    function = dlsym(handle, symbol->name);
    if (!function && symbol->older_name) function = dlsym(handle, symbol->older_name);
    if (!function)
      return xpu_fail(&loaded->failure, "%s is too old: it has no %s; %s", library->title, symbol->name,
                      library->advice);
    memcpy((char *)table + symbol->offset, &function, sizeof function);
  }
  Dl_info found;
  return (dladdr(function, &found) && realpath(found.dli_fname, loaded->path)) ||
         xpu_fail(&loaded->failure, "the file of %s has gone", library->title);
}

/* Takes the best of a library's files that this version of the driver can work with. */
static bool load(const gpu_vendor *vendor, const gpu_library *library, int driver, void *table,
                 gpu_loaded *loaded) {
  char tried[128] = "";
  for (loaded->file = library->files; loaded->file->name; loaded->file++) {
    if (loaded->file->least_driver > driver) continue;
    void *handle = open_in_toolkit(vendor, loaded->file->name);
    if (handle) return bind(library, handle, table, loaded);
    size_t length = strlen(tried);
    snprintf(tried + length, sizeof tried - length, "%s%s", length ? " or " : "", loaded->file->name);
  }
  if (!*tried)
    return xpu_fail(&loaded->failure,
                    "%s is too old: its version is %d, and %s needs %d; install a newer one",
                    vendor->driver_library.title, driver, library->title, loaded->file[-1].least_driver);
  return xpu_fail(&loaded->failure,
                  "%s was not found (no usable %s on the library path, in $%s or in %s); %s", library->title,
                  tried, vendor->toolkit_variables[0], vendor->toolkit, library->advice);
}

static bool load_driver(gpu_vendor *vendor, gpu_loaded *loaded) {
  return load(vendor, &vendor->driver_library, 0, &vendor->driver, loaded) &&
         gpu_check(vendor, vendor->driver.version(&loaded->version), "start", &loaded->failure);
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
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%.*s/%s.%d.%d", (int)(strrchr(rtc_path, '/') - rtc_path), rtc_path,
               vendor->rtc_companion, major, minor) < PATH_MAX)
    open_file(path);
}

/* Where there is no driver, any version of the other libraries will do. */
static int driver_version(gpu_vendor *vendor) {
  return attempt(vendor, &vendor->driver_loaded, load_driver) ? vendor->driver_loaded.version : INT_MAX;
}

static bool load_rtc(gpu_vendor *vendor, gpu_loaded *loaded) {
  int major = 0, minor = 0;
  if (!load(vendor, &vendor->rtc_library, driver_version(vendor), &vendor->rtc, loaded)) return false;
  vendor->rtc.version(&major, &minor);
  loaded->version = 1000 * major + 10 * minor;
  if (vendor->rtc_companion) load_companion(vendor, loaded->path, major, minor);
  return true;
}

static bool load_blas(gpu_vendor *vendor, gpu_loaded *loaded) {
  return load(vendor, &vendor->blas_library, driver_version(vendor), &vendor->blas, loaded);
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

bool gpu_load_blas(gpu_vendor *vendor, xpu_error *error) {
  return require(vendor, &vendor->blas_loaded, load_blas, error);
}

void gpu_survey(gpu_vendor *vendor, xpu_report *report, void *context) {
  xpu_error error;
  bool found = gpu_start_driver(vendor, &error);
  report(context, vendor->driver_library.title, found, found ? vendor->driver_loaded.path : error.message);
  found = gpu_load_rtc(vendor, &error);
  report(context, vendor->rtc_library.title, found, found ? vendor->rtc_loaded.path : error.message);
  found = gpu_load_blas(vendor, &error);
  report(context, vendor->blas_library.title, found, found ? vendor->blas_loaded.path : error.message);
}
