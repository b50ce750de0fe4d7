#pragma once

#include <string>
#include <string_view>

namespace tw::sim {

/// CUDA's keywords and built-in variables, and the simulator's entry points, in the host's C++.
std::string prelude_declarations();

/// The built-in types and functions that `source` names, in CUDA C++ with inline PTX.
std::string intrinsics_used_by(std::string_view source);

}  // namespace tw::sim
