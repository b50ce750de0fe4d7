#include <cstdio>

#include "worker/protocol.h"

int main(int argc, char** /*argv*/) {
  if (argc == 1) tw::serve_as_worker();
  std::fputs("This measures kernels for `tilewright tune --worker COMMAND`, and takes no arguments.\n", stderr);
  return 2;
}
