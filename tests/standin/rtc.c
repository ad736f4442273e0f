/* A shim in front of the real NVRTC or, if STANDIN_HIP is defined, hipRTC. Every kernel is really compiled;
 * the source then travels behind the binary, so that the stand-in driver can build it again for the host. */
#include "folder.h"
#include "protocol.h"

#ifdef STANDIN_HIP
#define nvrtcVersion hiprtcVersion
#define nvrtcGetErrorString hiprtcGetErrorString
#define nvrtcCreateProgram hiprtcCreateProgram
#define nvrtcDestroyProgram hiprtcDestroyProgram
#define nvrtcCompileProgram hiprtcCompileProgram
#define nvrtcGetProgramLogSize hiprtcGetProgramLogSize
#define nvrtcGetProgramLog hiprtcGetProgramLog
#define nvrtcGetCUBINSize hiprtcGetCodeSize
#define nvrtcGetCUBIN hiprtcGetCode
#endif

#include <nvrtc.h>
#include <stdlib.h>

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier): nvrtc.h names it. */
  nvrtcProgram real;
  trailer tail;
  char source[];
};

static void *real_library;

__attribute__((constructor)) static void open_real_library(void) {
  char link[PATH_MAX], path[PATH_MAX];
  /* By its own path, beside which it looks for its other parts. */
  real_library = dlopen(realpath(in_own_folder(link, "real/compiler.so"), path) ? path : link, RTLD_NOW);
  if (!real_library) {
    fprintf(stderr, "CUDA stand-in: %s\n", dlerror());
    abort();
  }
}

#define TEXT_OF(name) #name
#define REAL(name) ((__typeof__(name) *)dlsym(real_library, TEXT_OF(name)))

nvrtcResult nvrtcVersion(int *major, int *minor) { return REAL(nvrtcVersion)(major, minor); }
const char *nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int *list) { return REAL(nvrtcGetSupportedArchs)(list); }

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  return REAL(nvrtcGetProgramLogSize)(program->real, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  return REAL(nvrtcGetProgramLog)(program->real, log);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *made, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names) {
  size_t size = strlen(source) + 1;
  nvrtcProgram program = *made = calloc(1, sizeof *program + size);
  if (!program) return NVRTC_ERROR_OUT_OF_MEMORY;
  memcpy(program->source, source, size);
  return REAL(nvrtcCreateProgram)(&program->real, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  nvrtcResult result = REAL(nvrtcDestroyProgram)(&(*program)->real);
  free(*program);
  *program = NULL;
  return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  program->tail = (trailer){.magic = TRAILER_MAGIC, .fuses = 1};
  for (int k = 0; k < count; k++) {
    if (strcmp(options[k], "--fmad=false") == 0 || strcmp(options[k], "-ffp-contract=off") == 0)
      program->tail.fuses = 0;
    sscanf(options[k], "--offload-arch=%15s", program->tail.amd_architecture);
    if (strstr(options[k], "--gpu-architecture=")) {
      program->tail.architecture = (int)strtol(strchr(options[k], '_') + 1, NULL, 10);
      program->tail.portable = strstr(options[k], "compute_") != NULL;
    }
  }
  return REAL(nvrtcCompileProgram)(program->real, count, options);
}

typedef nvrtcResult measure_output(nvrtcProgram, size_t *);

static nvrtcResult measure(nvrtcProgram program, measure_output *real_measure, size_t *size) {
  nvrtcResult result = real_measure(program->real, size);
  if (result == NVRTC_SUCCESS && *size) *size += sizeof(trailer) + strlen(program->source) + 1;
  return result;
}

static nvrtcResult append_source(nvrtcProgram program, measure_output *real_measure, char *output) {
  size_t size = 0;
  nvrtcResult result = real_measure(program->real, &size);
  if (size) stpcpy(mempcpy(output + size, &program->tail, sizeof(trailer)), program->source);
  return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  return measure(program, REAL(nvrtcGetCUBINSize), size);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
  return measure(program, REAL(nvrtcGetPTXSize), size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
  nvrtcResult result = REAL(nvrtcGetCUBIN)(program->real, cubin);
  return result ? result : append_source(program, REAL(nvrtcGetCUBINSize), cubin);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
  nvrtcResult result = REAL(nvrtcGetPTX)(program->real, ptx);
  return result ? result : append_source(program, REAL(nvrtcGetPTXSize), ptx);
}
