/* The parts of the CPU back end that device.c puts together. Their contracts are those of xpu_backend. */
#ifndef XPU_BACKENDS_CPU_PARTS_H
#define XPU_BACKENDS_CPU_PARTS_H

#include "backends/backend.h"

/* memory.c */
void *xpu_cpu_allocate(xpu_device *device, size_t size, xpu_error *error);
void xpu_cpu_release(xpu_device *device, void *memory, size_t size);

/* processor.c */
void xpu_cpu_name(char *name, size_t size);
bool xpu_cpu_target(xpu_device *device, const char *architecture, xpu_target *target, xpu_error *error);

/* compile.c */
bool xpu_cpu_fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                         xpu_error *error);
bool xpu_cpu_compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                     xpu_error *error);
void xpu_cpu_survey_compiler(xpu_report *report, void *context);

/* spawn.c: runs the compiler `arguments[0]` on `source`, with its temporary files in `folder`. */
bool xpu_cpu_run_compiler(const char *const *arguments, const char *source, const char *folder,
                          xpu_error *error);

/* load.c */
xpu_module *xpu_cpu_load(xpu_device *device, const xpu_program *program, const xpu_binary *binary,
                         xpu_error *error);
void xpu_cpu_unload(xpu_device *device, xpu_module *module);

/* blas.c */
bool xpu_cpu_multiply(xpu_device *device, const xpu_product *product, bool *done, xpu_error *error);
void xpu_cpu_survey_blas(xpu_report *report, void *context);

#endif
