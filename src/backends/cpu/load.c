/* From the bytes of a shared object to a loaded kernel. The bytes go through a file in memory, so what runs
 * is what the caller checked, and a loaded kernel holds no descriptor and needs nothing on disk. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/parts.h"
#include "base/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* dlopen hands back whatever it has already loaded under the same path, and descriptor numbers are reused. So
 * the path also spells out the inode, which no other loaded file has, in steps that lead nowhere: "/" and
 * "/.". It names the process by number, since a debugger would take "self" to mean itself. */
static bool unique_path(int file, char path[PATH_MAX]) {
  struct stat status;
  if (fstat(file, &status) != 0 || !realpath("/proc/self/fd", path)) return false;
  char *end = strchr(path, '\0');
  for (ino_t bits = status.st_ino; bits; bits >>= 1) end = stpcpy(end, bits & 1 ? "/." : "/");
  snprintf(end, (size_t)(path + PATH_MAX - end), "/%d", file);
  return true;
}

static bool open_library(xpu_module *module, int file, xpu_error *error) {
  char path[PATH_MAX];
  if (file < 0 || !unique_path(file, path))
    return xpu_fail(error, "cannot load the kernel through /proc/self/fd: %s", strerror(errno));
  module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (module->library) module->entry = dlsym(module->library, XPU_CPU_ENTRY);
  if (module->entry) return true;
  const char *cause = dlerror();
  if (strncmp(cause, path, strlen(path)) == 0) cause += strlen(path) + strlen(": ");
  return xpu_fail(error, "cannot load the kernel: %s", cause);
}

xpu_module *xpu_cpu_load(xpu_device *device, const xpu_program *program, const xpu_binary *binary,
                         xpu_error *error) {
  (void)program;
  xpu_module *module = calloc(1, sizeof *module);
  if (!module) {
    xpu_fail_memory(error, "out of memory while loading the kernel");
    return NULL;
  }
  int file = xpu_file_in_memory(binary->data, binary->size);
  bool loaded = open_library(module, file, error);
  xpu_file_close(file);
  if (loaded) return module;
  xpu_cpu_unload(device, module);
  return NULL;
}

void xpu_cpu_unload(xpu_device *device, xpu_module *module) {
  (void)device;
  if (module->library) dlclose(module->library);
  free(module);
}
