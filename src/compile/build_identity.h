#pragma once

#include <string>

namespace tw {

/// Bytes that differ between any two builds of the program or module that holds the compiler. Empty if it was linked
/// without a build id.
std::string build_identity();

}  // namespace tw
