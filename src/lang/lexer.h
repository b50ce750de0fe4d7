#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lang/syntax.h"

namespace tw::lang {

enum class TokenKind : uint8_t { Word, Number, Symbol, Newline, End };

struct Token : Span {
  TokenKind kind = TokenKind::End;
};

/// The tokens of valid UTF-8 text, the last of them an `End`. Their brackets match, and there is no `Newline` within
/// `(...)` or `[...]` nor after another. A `Number` may still be malformed.
std::vector<Token> tokenize(std::string_view text);

}  // namespace tw::lang
