#include <stdio.h>

#include "layers.h"

int main(void) {
  const float x[2 * 3] = {1, 2, 3, 4, 5, 6};
  const float w[3 * 2] = {1, -1, 0, -1, 1, 1};
  float y[2 * 2];
  char error[256];
  const layers_context context = {.version = TILEWRIGHT_CONTEXT_VERSION_1, .error = error, .error_bytes = sizeof error};
  if (layers_dense(&context, /* M */ 2, x, w, 0.5F, y) != 0) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
  return 0;
}
