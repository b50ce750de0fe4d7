#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_set>

#include "expr/op.h"

namespace tw::c_like {

/// A type or a function that printed code may use. Overloads have an entry each.
struct Definition {
  std::string_view name;
  std::string_view text;
};

/// The text of the definitions that `code` names, directly or through others. Each may use only those before it.
std::string definitions_for(std::string_view code, std::span<const Definition> library);

/// Its names and numbers, but for those in comments and strings.
std::unordered_set<std::string_view> words_in(std::string_view code);

/// What the libraries call the function that gives an operation on integers the language's meaning.
std::string integer_function(Op op);
/// Those functions for a dialect of C++, which must define the types and `DEVICE`.
std::span<const Definition> integer_templates();

}  // namespace tw::c_like
