/* The stand-in's modules. A binary must come from the shim in front of NVRTC and suit the device; its source
 * is then built for the host, once, and kept in the folder `cache`. A module holds one kernel. */
#include "driver.h"
#include "folder.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The driver is not told the size of an image. A cubin ends with its tables, and PTX with a zero. */
static size_t image_size(const char *image) {
  if (strncmp(image, ELFMAG, SELFMAG) != 0) return strstr(image, "\n.version ") ? strlen(image) + 1 : 0;
  Elf64_Ehdr header;
  memcpy(&header, image, sizeof header);
  size_t sections = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
  size_t segments = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
  return sections > segments ? sections : segments;
}

static bool suits(const trailer *tail, CUcontext context) {
  if (*tail->amd_architecture) return strcmp(tail->amd_architecture, context->amd_architecture) == 0;
  return tail->architecture <= context->architecture &&
         (tail->portable || tail->architecture / 10 == context->architecture / 10);
}

CUresult cuModuleLoadData(CUmodule *made, const void *image) {
  IN_CONTEXT;
  size_t size = image_size(image);
  const char *after = (const char *)image + size;
  if (size == 0 || strcmp(after, TRAILER_MAGIC) != 0) return CUDA_ERROR_INVALID_IMAGE;
  trailer tail;
  memcpy(&tail, after, sizeof tail);
  if (!suits(&tail, context)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (size > context->capacity - context->used || !(*made = malloc(sizeof **made)))
    return CUDA_ERROR_OUT_OF_MEMORY;
  **made = (struct CUmod_st){.tail = tail,
                             .shared_limit = *tail.amd_architecture ? 64 << 10 : 48 << 10,
                             .source = strdup(after + sizeof tail)};
  remember(&context->modules, *made);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  IN_CONTEXT;
  if (!is_listed(context->modules, module)) return CUDA_ERROR_INVALID_HANDLE;
  request order = {.kind = UNLOAD, .library = module->kernel.library};
  free(module->source);
  free(module->symbol);
  forget(&context->modules, module);
  return order.library ? tell_device(context, &order, 0) : CUDA_SUCCESS;
}

static uint64_t hash(uint64_t state, const char *text) {
  for (; *text; text++) state = (state ^ (unsigned char)*text) * 0x100000001b3;
  return state;
}

/* It fuses if NVRTC was allowed to, and a misaligned access ends the device, as on a GPU. */
static bool run_compiler(const char *source, const char *output, const trailer *tail) {
  bool fuses = tail->fuses;
  char header[PATH_MAX];
  /* clang-format off */
  const char *command[] = {
      "c++", "-std=c++17", "-w", "-pipe", "-shared", "-fPIC", "-nostdlib", "-fwrapv", "-fvisibility=hidden",
      "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-math-errno", "-fno-strict-aliasing",
      "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error",
      *tail->amd_architecture ? "-D__HIP__" : "-U__HIP__", "-include", in_own_folder(header, "cuda_on_host.h"),
      "-o", output, source,
      fuses ? "-O2" : "-O1", fuses ? "-ffp-contract=fast" : "-ffp-contract=off", fuses ? "-march=native" : NULL,
      NULL};
  /* clang-format on */
  pid_t process;
  int status;
  return posix_spawnp(&process, command[0], NULL, NULL, (char **)command, environ) == 0 &&
         TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) == process && status == 0;
}

/* No macro can turn a declaration of dynamic shared memory into C++, so each is bound here to the device's.
 */
static void write_source(FILE *file, const char *source) {
  static const char dynamic[] = "extern __shared__";
  for (const char *at; (at = strstr(source, dynamic));) {
    const char *declarator = at + sizeof dynamic - 1;
    size_t length = strcspn(declarator, ";");
    fprintf(file, "%.*sextern%.*s asm(\"standin_dynamic_shared\")", (int)(at - source), source, (int)length,
            declarator);
    source = declarator + length;
  }
  fputs(source, file);
}

static bool build(CUmodule module, const char *symbol, char path[PATH_MAX]) {
  char name[64], source[PATH_MAX + 32], output[PATH_MAX + 32];
  uint64_t key = hash(hash(hash(0xcbf29ce484222325, module->source), symbol), module->tail.amd_architecture);
  snprintf(name, sizeof name, "cache/%016" PRIx64 "-%d.so", key, module->tail.fuses);
  if (access(in_own_folder(path, name), R_OK) == 0) return true;

  snprintf(source, sizeof source, "%s.%d.cpp", path, getpid());
  snprintf(output, sizeof output, "%s.%d", path, getpid());
  FILE *file = fopen(source, "we");
  if (!file) return false;
  write_source(file, module->source);
  fprintf(file, "\nSTANDIN_EXPORT(%s, %d)\n", symbol, MAX_PARAMETERS);
  bool built = fclose(file) == 0 && run_compiler(source, output, &module->tail) && rename(output, path) == 0;
  if (built) unlink(source);
  return built;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  if (!is_listed(context->modules, module)) return CUDA_ERROR_INVALID_HANDLE;
  *function = (CUfunction)module;
  if (module->symbol) return strcmp(module->symbol, name) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  if (!strstr(module->source, name)) return CUDA_ERROR_NOT_FOUND;

  _Alignas(request) char buffer[sizeof(request) + PATH_MAX] = {0};
  request *order = (request *)buffer;
  order->kind = LOAD;
  if (!build(module, name, order->data)) return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
  while (context->running && !context->failure) watch_running(context);
  CUresult status = context->failure;
  if (!status) status = tell_device(context, order, strlen(order->data) + 1);
  if (!status) status = hear_device(context, &module->kernel, sizeof module->kernel);
  if (!status) module->symbol = strdup(name);
  return status;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  IN_CONTEXT;
  if (!is_listed(context->modules, function)) return CUDA_ERROR_INVALID_HANDLE;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || (unsigned)value > MAX_SHARED_BYTES)
    return CUDA_ERROR_INVALID_VALUE;
  ((CUmodule)function)->shared_limit = (unsigned)value;
  return CUDA_SUCCESS;
}
