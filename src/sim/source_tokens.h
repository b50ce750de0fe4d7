#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tw::sim {

/// A word, a number, a literal or one character of punctuation.
struct SourceToken {
  std::string_view text;
  std::string_view before;  // the spaces, comments and directives since the previous token
  int line = 0;

  bool operator==(std::string_view other) const { return text == other; }
  [[nodiscard]] bool is_word() const;
  [[nodiscard]] bool is_string() const { return text.starts_with('"'); }
};

using SourceTokens = std::span<const SourceToken>;

/// Whether C++ source has a line that continues, or a directive other than `#pragma` and a name for some qualifiers.
bool needs_preprocessor(std::string_view source);

/// Splits C++ source that needs no preprocessor, or came out of one. The last token is empty.
std::vector<SourceToken> tokenize(std::string_view source);

/// The position of the bracket that closes the one at `open`.
size_t find_closing(SourceTokens tokens, size_t open);

/// The parts between the separators that are outside all brackets. No tokens are no parts.
std::vector<SourceTokens> split_at(SourceTokens tokens, std::string_view separator);

/// The tokens on one line.
std::string spell(SourceTokens tokens);

/// The value of adjacent string literals.
std::string string_value(SourceTokens literals);

/// Fails with `crash`, for source that the device's compiler would refuse or that the simulator cannot run.
[[noreturn]] void refuse_source(int line, std::string_view why);

}  // namespace tw::sim
