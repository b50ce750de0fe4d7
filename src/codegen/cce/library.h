#pragma once

#include <string>
#include <string_view>

namespace tw::cce {

/// The types and the functions that `code` names.
std::string library_for(std::string_view code);
bool is_in_library(std::string_view name);

}  // namespace tw::cce
