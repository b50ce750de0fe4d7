#pragma once

#include <string_view>

#include "target/target.h"

namespace tw {

/// The object file that cmake/export.cmake made of export/runtime for a kind of device. Fails with `unsupported` if
/// there was no compiler for the architecture then.
std::string_view runtime_object(TargetKind kind, Architecture architecture);

}  // namespace tw
