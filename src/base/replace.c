/* The new contents go to a temporary file beside the target, which is synchronised and then renamed over it.
 * A symbolic link keeps pointing at the file, and the file keeps its permissions. */
#include "base/replace.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

/* Sets `result`, which may be `path`, to what `name` means in the folder of `path`. */
static bool name_beside(char result[PATH_MAX], const char *path, const char *name) {
  const char *slash = strrchr(path, '/');
  size_t folder = slash && name[0] != '/' ? (size_t)(slash + 1 - path) : 0, length = strlen(name);
  if (folder + length >= PATH_MAX) {
    errno = ENAMETOOLONG;
    return false;
  }
  memmove(result, path, folder);
  memcpy(result + folder, name, length + 1);
  return true;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static bool follow_links(char target[PATH_MAX], const char *path) {
  if (!name_beside(target, "", path)) return false;
  for (int links = 0; links < MOST_LINKS; links++) {
    char link[PATH_MAX];
    ssize_t length = readlink(target, link, sizeof link - 1);
    if (length < 0) return errno == EINVAL || errno == ENOENT;
    link[length] = '\0';
    if (!name_beside(target, target, link)) return false;
  }
  errno = ELOOP;
  return false;
}

bool xpu_replace_begin(xpu_replacement *replacement, const char *path) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  replacement->temporary[0] = '\0';
  if (exists && !S_ISREG(old.st_mode)) return (replacement->file = open(path, O_WRONLY | O_CLOEXEC)) >= 0;
  if (exists && access(path, W_OK) != 0) return false;

  unsigned long long unique;
  char name[32];
  if (getrandom(&unique, sizeof unique, 0) < 0) return false;
  snprintf(name, sizeof name, ".xpu-%016llx.tmp", unique);
  if (!follow_links(replacement->target, path) ||
      !name_beside(replacement->temporary, replacement->target, name))
    return false;
  mode_t mode = exists ? old.st_mode & 0777 : 0666;
  replacement->file = open(replacement->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (replacement->file < 0) return false;
  if (exists) fchmod(replacement->file, mode); /* undoes the umask, where the file system has permissions */
  return true;
}

bool xpu_replace_end(xpu_replacement *replacement, bool complete) {
  bool direct = !replacement->temporary[0];
  complete = complete && (direct || fsync(replacement->file) == 0);
  xpu_file_close(replacement->file);
  if (direct) return complete;
  if (complete && rename(replacement->temporary, replacement->target) == 0) return true;
  int cause = errno;
  unlink(replacement->temporary);
  errno = cause;
  return false;
}
