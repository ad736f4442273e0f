/* Runs the C compiler as a child process, with no shell, and turns each way in which it can end into an
 * error. Its input and its messages are files in memory, so neither side ever waits for the other to read. */
#include "backends/cpu/parts.h"
#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The environment with `setting`, a NAME=value, in place of that name's own. From malloc. */
static char **environment_with(char *setting) {
  size_t count = 0, kept = 0, prefix = strcspn(setting, "=") + 1;
  while (environ && environ[count]) count++;
  char **variables = calloc(count + 2, sizeof *variables);
  if (!variables) return NULL;
  for (size_t i = 0; i < count; i++)
    if (strncmp(environ[i], setting, prefix) != 0) variables[kept++] = environ[i];
  variables[kept] = setting;
  return variables;
}

/* Returns 0 or an errno. */
static int start(pid_t *child, const char *const *arguments, int input, int log, const char *folder) {
  char setting[sizeof "TMPDIR=" + PATH_MAX];
  snprintf(setting, sizeof setting, "TMPDIR=%s", folder);
  char **environment = environment_with(setting);
  if (!environment) return ENOMEM;

  /* A compiler that inherited an ignored SIGCHLD could not wait for its own passes. */
  sigset_t defaults;
  sigemptyset(&defaults);
  sigaddset(&defaults, SIGCHLD);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &defaults);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int failure = 0;
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && !failure; stream++)
    failure = posix_spawn_file_actions_adddup2(&actions, stream == STDIN_FILENO ? input : log, stream);
  if (!failure)
    failure = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments, environment);

  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  free(environment);
  return failure;
}

static bool finish(pid_t child, const char *compiler, int log, xpu_error *error) {
  int status = 0;
  /* A host that ignores SIGCHLD, or reaps every child itself, leaves no status. The compiler is told to print
   * no warnings, so it has then failed if it said anything. */
  bool reaped = TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
  if (reaped ? status == 0 : lseek(log, 0, SEEK_END) == 0) return true;
  if (WIFSIGNALED(status))
    return xpu_fail(error, "the C compiler '%s' was killed by signal %d (%s)", compiler, WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
  size_t length = 0;
  char *messages = xpu_file_read(log, &length);
  while (messages && length > 0 && messages[length - 1] == '\n') messages[--length] = '\0';
  if (messages && length > 0)
    xpu_fail(error, "the C compiler '%s' failed:\n%s", compiler, messages);
  else
    xpu_fail(error, "the C compiler '%s' failed with status %d", compiler, WEXITSTATUS(status));
  free(messages);
  return false;
}

bool xpu_cpu_run_compiler(const char *const *arguments, const char *source, const char *folder,
                          xpu_error *error) {
  /* In this order the log is never descriptor 0, which `start` overwrites first, even if that was closed. */
  int input = xpu_file_in_memory(source, strlen(source));
  int log = input < 0 ? -1 : xpu_file_in_memory("", 0);
  pid_t child = 0;
  int failure = log < 0 ? errno : start(&child, arguments, input, log, folder);
  bool done = failure ? xpu_fail(error, "cannot run the C compiler '%s': %s", arguments[0], strerror(failure))
                      : finish(child, arguments[0], log, error);
  xpu_file_close(input);
  xpu_file_close(log);
  return done;
}
