#pragma once

#include <string>
#include <vector>

namespace tw {

/// Runs the `tilewright` command with these arguments, which do not include the program's name. It writes to the
/// process's standard streams and throws nothing. Returns the exit status: 0, 1 for a failure, 2 for wrong usage.
int run_command(std::vector<std::string> arguments);

struct Launchers;

/// The same for a process that is not the native program.
int run_command(std::vector<std::string> arguments, const Launchers& launchers);

}  // namespace tw
