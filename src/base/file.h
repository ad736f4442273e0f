/* Whole files in and out, by descriptor. Each fails with errno set. */
#ifndef XPU_BASE_FILE_H
#define XPU_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* The contents of a regular file, from malloc, with a zero byte after them. NULL if `file` is negative. */
char *xpu_file_read(int file, size_t *size);
bool xpu_file_write(int file, const void *data, size_t size);
/* A file in memory that holds `data` and is open at its start, or -1. */
int xpu_file_in_memory(const void *data, size_t size);
/* Takes a negative descriptor too, and leaves errno alone. */
void xpu_file_close(int file);

#endif
