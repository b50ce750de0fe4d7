#include "cli/command.h"

#include <fmt/core.h>

namespace tw {

int run_command(std::vector<std::string> arguments) {
  if (arguments != std::vector<std::string>{"--version"}) {
    fmt::print(stderr, "usage: tilewright --version\n");
    return 2;
  }
  fmt::print("tilewright {}\n", TILEWRIGHT_VERSION);
  return 0;
}

}  // namespace tw
