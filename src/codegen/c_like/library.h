#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tw::c_like {

/// A type or a function that printed code may use. Overloads have an entry each.
struct Definition {
  std::string_view name;
  std::string_view text;
};

/// The text of the definitions that `code` names, directly or through others. Each may use only those before it.
std::string definitions_for(std::string_view code, std::span<const Definition> library);

}  // namespace tw::c_like
