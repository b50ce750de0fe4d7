#pragma once

#include <string>
#include <string_view>

#include "target/target.h"

namespace tw::cuda {

/// The types and helper functions that `code` needs, in the forms that suit the chip.
std::string library_for(std::string_view code, const GpuDescription& gpu);

bool is_in_library(std::string_view name);

}  // namespace tw::cuda
