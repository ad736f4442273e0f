/* Preloaded beside a sanitizer, so that the shells and compilers that a test starts run without it.
 */
#include <stdlib.h>

__attribute__((constructor)) static void stop_preloading(void) { unsetenv("LD_PRELOAD"); }
