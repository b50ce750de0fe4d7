#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lang/lexer.h"

namespace tw::lang {

/// A parser's place among the tokens. It never moves past the `End`.
class TokenStream {
 public:
  explicit TokenStream(std::string_view text);

  [[nodiscard]] const Token& peek(size_t ahead = 0) const;
  [[nodiscard]] bool at(std::string_view text) const { return peek().text == text; }
  const Token& next();
  bool accept(std::string_view text);
  /// As `accept`, for a token that may start a new line.
  bool accept_after_newline(std::string_view text);
  void skip_newline();
  void expect(std::string_view text, std::string_view hint = {});
  /// A word that is not reserved. `role` is what it names, such as "a parameter".
  Span expect_name(std::string_view role);

  /// From the start of `first` to the end of the last token taken.
  [[nodiscard]] Span span_from(const Span& first) const;

  /// Reports the next token. `hint` gives way to one about that token's use in other languages.
  [[noreturn]] void fail_expected(std::string_view what, std::string_view hint = {}) const;

  /// Items parted by commas, up to and including `closer`. A comma may follow the last.
  template <typename ParseItem>
  void parse_list(std::string_view closer, const ParseItem& parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",") && !at(closer)) fail_in_list(closer);
    }
  }

 private:
  [[noreturn]] void fail_in_list(std::string_view closer) const;

  std::vector<Token> tokens_;
  std::vector<int> line_ends_;  // by line, the column after its last token
  size_t position_ = 0;
};

/// Fails with `syntax` when `name` is reserved.
void check_not_reserved(const Span& name, std::string_view role);

}  // namespace tw::lang
