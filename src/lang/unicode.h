#pragma once

#include <cstddef>
#include <string_view>

#include "support/diagnostic.h"

namespace tw::lang {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  // 0 at the end of the text, or where it is not UTF-8
};

Character first_character(std::string_view text);

bool starts_name(char32_t code);
bool continues_name(char32_t code);
/// Includes the spaces that text copied from a document brings, but no line break.
bool is_space(char32_t code);

/// Fails with `syntax` unless the file is UTF-8 without NULs. The error itself is valid UTF-8.
void check_encoding(const SourceFile& source);

}  // namespace tw::lang
