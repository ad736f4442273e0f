/* From generated C to the bytes of a shared object: which compiler, and with what command.
 *
 * The fingerprint is made from the very command that would run, and finding it starts no process. The command
 * names each instruction set, so a binary runs on any processor that leads to the same command. */
#include "backends/cpu/parts.h"
#include "base/arena.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In order of preference. All take the same flags. */
static const char *const compilers[] = {"gcc", "clang", "cc"};

/* Even "fast" keeps NaN and infinity, on which the checks rely. -Bsymbolic keeps a user's C function from
 * being replaced by one of the same name in the host. */
static const char common_flags[] = "-w -pipe -fPIC -shared -fwrapv -fno-strict-aliasing -fno-math-errno "
                                   "-fno-trapping-math -fno-stack-protector -fno-semantic-interposition "
                                   "-falign-loops=64 -fno-use-linker-plugin -Wl,-Bsymbolic -Wl,--as-needed";
/* GCC 12.2 splits a loop of several copies into calls of memmove, and may put those in the wrong order. This
 * keeps it to loops of one access. Clang rejects the flag that would turn that off, but ignores parameters.
 */
static const char whole_loops[] = "--param=loop-max-datarefs-for-datadeps=1";
/* At -O2, GCC lifts every constant out of the loop, and then takes quadratic time to find them registers. A
 * long kernel has none to spare, and runs as fast without that. The second flag keeps fused multiply-adds. */
enum { LONG_KERNEL = 1500 };
static const char usual_effort[] = "-O2", linear_effort[] = "-O1 -fexpensive-optimizations";
#define NO_VECTORISER "-fno-tree-vectorize -fno-tree-slp-vectorize"
static const char *const math_flags[] = {
    /* GCC 12.2's vectoriser fuses a*b + c beside a*b - c into one instruction, even when told not to fuse. */
    [XPU_MATH_EXACT] = ("-ffp-contract=off " NO_VECTORISER),
    [XPU_MATH_FUSED] = "-ffp-contract=fast",
    [XPU_MATH_FAST] = "-ffp-contract=fast -freciprocal-math -fno-signed-zeros",
};
#define AVX2_FLAGS "-mavx2 -mfma -mbmi -mbmi2"
static const char *const simd_flags[] = {
    [XPU_SIMD_NONE] = NO_VECTORISER,
    [XPU_SIMD_PORTABLE] = "",
    [XPU_SIMD_AVX2] = AVX2_FLAGS,
    [XPU_SIMD_AVX512] =
        (AVX2_FLAGS " -mavx512f -mavx512dq -mavx512vl -mavx512bw -mavx512cd -mprefer-vector-width=512"),
};

typedef struct command {
  xpu_arena arena;
  XPU_LIST(const char *) words;
  struct stat compiler;
  char folder[PATH_MAX]; /* for the compiler's files; empty until it is made */
} command;

static void add(command *c, const char *word) { XPU_PUSH(&c->arena, c->words, word); }

static void add_flags(command *c, const char *flags) {
  char *rest = xpu_arena_format(&c->arena, "%s", flags);
  for (const char *flag; (flag = strtok_r(rest, " ", &rest));) add(c, flag);
}

static bool add_program_at(command *c, const char *path) {
  if (stat(path, &c->compiler) != 0 || !S_ISREG(c->compiler.st_mode) || access(path, X_OK) != 0) return false;
  add(c, path);
  return true;
}

static bool add_program(command *c, const char *name) {
  if (strchr(name, '/')) return add_program_at(c, name);
  const char *search = getenv("PATH");
  char *rest = xpu_arena_format(&c->arena, "%s", search ? search : "/usr/bin:/bin");
  for (const char *folder; (folder = strtok_r(rest, ":", &rest));)
    if (add_program_at(c, xpu_arena_format(&c->arena, "%s/%s", folder, name))) return true;
  return false;
}

static bool add_compiler(command *c, xpu_error *error) {
  const char *chosen = getenv("XPU_CC");
  if (chosen && *chosen)
    return add_program(c, chosen) ||
           xpu_fail(error,
                    "the C compiler '%s' that XPU_CC names was not found; give the name or path of one "
                    "program, or unset XPU_CC",
                    chosen);
  for (int i = 0; i < XPU_COUNT(compilers); i++)
    if (add_program(c, compilers[i])) return true;
  return xpu_fail(error, "CPU kernels need a C compiler, but there is no gcc, clang or cc on PATH; install "
                         "one (on Debian: apt-get install gcc libc6-dev) or name it in XPU_CC");
}

static bool compose(command *c, const xpu_target *target, const xpu_program *program, xpu_error *error) {
  if (!add_compiler(c, error)) return false;
  add_flags(c, program->length > LONG_KERNEL ? linear_effort : usual_effort);
  add_flags(c, common_flags);
  add(c, whole_loops);
  add_flags(c, math_flags[program->math]);
  add_flags(c, simd_flags[target->simd]);
  add_flags(c, "-x c -");
  for (const char *const *library = program->link; library && *library; library++)
    add(c, xpu_arena_format(&c->arena, "-l%s", *library));
  add_flags(c, target->vector_math ? "-lmvec -lm" : "-lm");
  return true;
}

static bool make_folder(command *c, xpu_error *error) {
  /* Batch systems often hand on a TMPDIR that exists only where the job was submitted. */
  const char *const parents[] = {getenv("TMPDIR"), "/tmp"};
  for (int i = 0; i < XPU_COUNT(parents); i++) {
    if (!parents[i] || !*parents[i]) continue;
    snprintf(c->folder, sizeof c->folder, "%s/xpu-XXXXXX", parents[i]);
    if (mkdtemp(c->folder)) return true;
  }
  c->folder[0] = '\0';
  return xpu_fail(error, "cannot make a folder for the C compiler in /tmp (%s); name another in TMPDIR",
                  strerror(errno));
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  remove(path);
  return 0;
}

/* The uses of a command. `result` is the path or the text to fill, or the binary. */
static bool name_compiler(command *c, const xpu_program *program, void *result, xpu_error *error) {
  (void)program, (void)error;
  snprintf(result, PATH_MAX, "%s", c->words.at[0]);
  return true;
}

static bool describe(command *c, const xpu_program *program, void *result, xpu_error *error) {
  (void)program;
  xpu_text *text = result, whole = {.arena = &c->arena};
  char processor[80];
  xpu_cpu_name(processor, sizeof processor);
  xpu_text_printf(&whole, "%s\nglibc %s\ncompiler of %lld bytes from %lld.%09ld\n", processor,
                  gnu_get_libc_version(), (long long)c->compiler.st_size,
                  (long long)c->compiler.st_mtim.tv_sec, c->compiler.st_mtim.tv_nsec);
  for (int i = 0; i < c->words.count; i++) xpu_text_printf(&whole, "%s\n", c->words.at[i]);
  if (whole.length >= text->capacity) return xpu_fail(error, "the C compiler's command is too long");
  memcpy(text->data, whole.data, whole.length + 1);
  return true;
}

static bool execute(command *c, const xpu_program *program, void *result, xpu_error *error) {
  xpu_binary *binary = result;
  if (!make_folder(c, error)) return false;
  const char *output = xpu_arena_format(&c->arena, "%s/kernel.so", c->folder);
  add(c, "-o");
  add(c, output);
  add(c, NULL);
  if (!xpu_cpu_run_compiler(c->words.at, program->source, c->folder, error)) return false;
  int file = open(output, O_RDONLY | O_CLOEXEC);
  binary->data = xpu_file_read(file, &binary->size);
  xpu_file_close(file);
  return binary->data ||
         xpu_fail(error, "the C compiler '%s' left no library: %s", c->words.at[0], strerror(errno));
}

typedef bool command_use(command *c, const xpu_program *program, void *result, xpu_error *error);

/* The command lives in the caller, since a jump leaves this function's own variables undefined. */
static bool attempt(command *c, command_use *use, const xpu_target *target, const xpu_program *program,
                    void *result, xpu_error *error) {
  if (setjmp(*c->arena.escape)) return false;
  return compose(c, target, program, error) && use(c, program, result, error);
}

static bool with_command(command_use *use, const xpu_target *target, const xpu_program *program, void *result,
                         xpu_error *error) {
  jmp_buf escape;
  command c = {.arena = {.escape = &escape, .error = error}};
  bool done = attempt(&c, use, target, program, result, error);
  if (c.folder[0]) nftw(c.folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
  xpu_arena_free(&c.arena);
  return done;
}

bool xpu_cpu_fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                         xpu_error *error) {
  return with_command(describe, target, program, &(xpu_text){.data = text, .capacity = size}, error);
}

bool xpu_cpu_compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                     xpu_error *error) {
  return with_command(execute, target, program, binary, error);
}

void xpu_cpu_survey_compiler(xpu_report *report, void *context) {
  char path[PATH_MAX];
  xpu_error error;
  bool found = with_command(name_compiler, &(xpu_target){0}, &(xpu_program){0}, path, &error);
  report(context, "C compiler", found, found ? path : error.message);
}
