#pragma once

#include <map>
#include <string>
#include <string_view>

#include "codegen/cuda/nvrtc.h"

namespace tw::cuda {

/// What the log of `ptxas -v` says of each entry function.
std::map<std::string, FunctionResources> read_resource_report(std::string_view log);

}  // namespace tw::cuda
