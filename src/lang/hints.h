#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Wording for diagnostics. A hint is empty when there is nothing to say.
namespace tw::lang {

/// "did you mean ...?", for the candidate that `name` most likely misspells.
std::string spelling_hint(std::string_view name, const std::vector<std::string_view>& candidates);

/// What to write here in place of another language's symbol, keyword, constant, function or type.
std::string symbol_hint(std::string_view symbol);
std::string keyword_hint(std::string_view word);
std::string constant_hint(std::string_view name);
std::string function_hint(std::string_view name);
std::string type_hint(std::string_view name);

/// Source text to repeat in a message, or "..." when it is too long for that.
std::string_view excerpt(std::string_view text);

/// "'a', 'b' and 'c'", cut short when there are many.
std::string listed(const std::vector<std::string_view>& names);

}  // namespace tw::lang
