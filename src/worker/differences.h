#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/scalar_type.h"

namespace tw {

/// Of the elements in which two dense tensors differ, the positions of the few that are likeliest to be wrong and not
/// just rounded otherwise: those that are furthest apart, absolutely and for their size, and some spread among the
/// rest.
std::vector<int64_t> find_differences(ScalarType type, std::string_view got, std::string_view expected);

}  // namespace tw
