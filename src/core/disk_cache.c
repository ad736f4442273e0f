/* An entry is one file, named after its key's hash: the whole key with its zero byte, the binary, and the
 * binary's hash. Two keys with one hash can replace each other, but never pass for each other.
 *
 * Entries are renamed into place, so processes need no locks. The folder and each entry are judged after they
 * are opened, so neither can be swapped between the check and the use. */
#include "core/disk_cache.h"

#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX ".kernel"

enum {
  HASH_DIGITS = 16,
  NAME_SIZE = HASH_DIGITS + sizeof SUFFIX,
  /* Names that share their first digit share this budget, so a store looks at a sixteenth of the cache. */
  GROUP_BYTES = (256 << 20) / 16,
  /* An entry's time says when it was last used, to within this, so that most hits write nothing. */
  TOUCH_SECONDS = 3600,
};

/* FNV-1a. */
static uint64_t hash(const void *data, size_t size) {
  uint64_t value = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; i++) value = (value ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
  return value;
}

static void name_entry(char name[NAME_SIZE], const char *key) {
  snprintf(name, NAME_SIZE, "%016" PRIx64 SUFFIX, hash(key, strlen(key)));
}

/* Entries, and what a writer that died left behind. The user may keep other files in the same folder. */
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
         strncmp(name + HASH_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static bool name_folder(char path[PATH_MAX]) {
  const char *chosen = getenv("XPU_CACHE_DIR"), *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (chosen && *chosen) return snprintf(path, PATH_MAX, "%s", chosen) < PATH_MAX;
  if (caches && *caches == '/') return snprintf(path, PATH_MAX, "%s/xpu", caches) < PATH_MAX;
  return home && *home == '/' && snprintf(path, PATH_MAX, "%s/.cache/xpu", home) < PATH_MAX;
}

static void make_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  mkdir(path, S_IRWXU);
}

/* Opens what only this user can have written, or gives -1. */
static int open_trusted(int folder, const char *path, int flags, struct stat *status) {
  int file = openat(folder, path, flags | O_RDONLY | O_CLOEXEC);
  if (file >= 0 && fstat(file, status) == 0 && status->st_uid == geteuid() &&
      !(status->st_mode & (S_IWGRP | S_IWOTH)))
    return file;
  xpu_file_close(file);
  return -1;
}

static int open_folder(bool create) {
  char path[PATH_MAX];
  struct stat status;
  if (!name_folder(path)) return -1;
  if (create) make_folders(path);
  return open_trusted(AT_FDCWD, path, O_DIRECTORY, &status);
}

static char *read_entry(int folder, const char *key, size_t *size) {
  char name[NAME_SIZE];
  struct stat status;
  name_entry(name, key);
  int file = open_trusted(folder, name, O_NOFOLLOW | O_NONBLOCK, &status);
  if (file < 0) return NULL;
  char *entry = status.st_size <= GROUP_BYTES ? xpu_file_read(file, size) : NULL;
  if (time(NULL) - status.st_mtime > TOUCH_SECONDS) futimens(file, NULL);
  close(file);
  return entry;
}

bool xpu_disk_cache_find(const char *key, xpu_binary *binary) {
  int folder = open_folder(false);
  if (folder < 0) return false;
  size_t size = 0, key_size = strlen(key) + 1;
  char *entry = read_entry(folder, key, &size);
  close(folder);
  if (entry && size >= key_size + sizeof(uint64_t) && memcmp(entry, key, key_size) == 0) {
    size -= key_size + sizeof(uint64_t);
    uint64_t checksum = hash(entry + key_size, size);
    if (memcmp(entry + key_size + size, &checksum, sizeof checksum) == 0) {
      *binary = (xpu_binary){memmove(entry, entry + key_size, size), size};
      return true;
    }
  }
  free(entry);
  return false;
}

static DIR *list_folder(bool create) {
  int folder = open_folder(create);
  DIR *listing = folder < 0 ? NULL : fdopendir(folder);
  if (!listing) xpu_file_close(folder);
  return listing;
}

static bool is_entry(DIR *listing, const char *name, struct stat *status) {
  return is_ours(name) && fstatat(dirfd(listing), name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISREG(status->st_mode);
}

/* Removes the least recently used file of a group that is over its budget, and says whether it did. */
static bool evict_one(DIR *listing, char group) {
  char oldest[NAME_MAX + 1] = "";
  time_t oldest_time = 0;
  off_t total = 0;
  rewinddir(listing);
  for (const struct dirent *file; (file = readdir(listing));) {
    struct stat status;
    if (file->d_name[0] != group || !is_entry(listing, file->d_name, &status)) continue;
    total += status.st_size;
    if (*oldest && status.st_mtime >= oldest_time) continue;
    oldest_time = status.st_mtime;
    snprintf(oldest, sizeof oldest, "%s", file->d_name);
  }
  return total > GROUP_BYTES && unlinkat(dirfd(listing), oldest, 0) == 0;
}

static void write_entry(int folder, const char *name, const char *key, const xpu_binary *binary) {
  /* A process number would not do: machines that share a home folder each have their own. */
  uint64_t unique = 0, checksum = hash(binary->data, binary->size);
  if (getentropy(&unique, sizeof unique) != 0) return;
  char draft[2 * NAME_SIZE];
  snprintf(draft, sizeof draft, "%s.%016" PRIx64, name, unique);
  int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  bool written = xpu_file_write(file, key, strlen(key) + 1) &&
                 xpu_file_write(file, binary->data, binary->size) &&
                 xpu_file_write(file, &checksum, sizeof checksum);
  if (close(file) != 0 || !written || renameat(folder, draft, folder, name) != 0) unlinkat(folder, draft, 0);
}

void xpu_disk_cache_store(const char *key, const xpu_binary *binary) {
  if (strlen(key) + binary->size >= GROUP_BYTES) return;
  DIR *listing = list_folder(true);
  if (!listing) return;
  char name[NAME_SIZE];
  name_entry(name, key);
  write_entry(dirfd(listing), name, key, binary);
  while (evict_one(listing, name[0])) continue;
  closedir(listing);
}

void xpu_disk_cache_summarize(xpu_cache_summary *summary, bool clear) {
  *summary = (xpu_cache_summary){0};
  if (!name_folder(summary->folder)) summary->folder[0] = '\0';
  DIR *listing = list_folder(false);
  summary->refused = !listing && access(summary->folder, F_OK) == 0;
  if (!listing) return;
  for (const struct dirent *file; (file = readdir(listing));) {
    struct stat status;
    if (!is_entry(listing, file->d_name, &status)) continue;
    if (clear && unlinkat(dirfd(listing), file->d_name, 0) == 0) continue;
    summary->entries++;
    summary->bytes += status.st_size;
  }
  closedir(listing);
}
