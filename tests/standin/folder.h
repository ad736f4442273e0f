/* The stand-in finds its other parts beside itself, so that the build folder can be moved. */
#ifndef STANDIN_FOLDER_H
#define STANDIN_FOLDER_H

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static inline char *in_own_folder(char path[PATH_MAX], const char *name) {
  static const char anchor;
  Dl_info self;
  dladdr(&anchor, &self);
  snprintf(path, PATH_MAX, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname,
           name);
  return path;
}

#endif
