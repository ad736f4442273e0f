/* Transfers may be cut short or interrupted by a signal, so each goes on until it is complete. */
#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

char *xpu_file_read(int file, size_t *size) {
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) return NULL;
  size_t capacity = (size_t)status.st_size;
  char *data = malloc(capacity + 1);
  if (!data) return NULL;
  for (*size = 0; *size < capacity;) {
    ssize_t count = TEMP_FAILURE_RETRY(pread(file, data + *size, capacity - *size, (off_t)*size));
    if (count == 0) break;
    if (count < 0) {
      free(data);
      return NULL;
    }
    *size += (size_t)count;
  }
  data[*size] = '\0';
  return data;
}

bool xpu_file_write(int file, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = TEMP_FAILURE_RETRY(write(file, (const char *)data + done, size - done));
    if (count < 0) return false;
    done += (size_t)count;
  }
  return true;
}

int xpu_file_in_memory(const void *data, size_t size) {
  int file = memfd_create("xpu", MFD_CLOEXEC);
  if (file >= 0 && xpu_file_write(file, data, size) && lseek(file, 0, SEEK_SET) == 0) return file;
  xpu_file_close(file);
  return -1;
}

void xpu_file_close(int file) {
  int cause = errno;
  if (file >= 0) close(file);
  errno = cause;
}
