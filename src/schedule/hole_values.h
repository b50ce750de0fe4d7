#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tw {

/// By the name of the hole: one of a template, or of the recipes.
using HoleValues = std::map<std::string, std::string>;

/// `lanes=8 rows=32`.
std::string to_string(const HoleValues& values);
HoleValues parse_hole_values(std::string_view text);

}  // namespace tw
