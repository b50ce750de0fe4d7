#include "lang/token_stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "lang/hints.h"
#include "lang/vocabulary.h"

namespace tw::lang {
namespace {

std::string describe(const Token& token) {
  if (token.kind == TokenKind::End) return "the end of the file";
  if (token.kind == TokenKind::Newline) return "the end of the line";
  return fmt::format("'{}'", excerpt(token.text));
}

}  // namespace

TokenStream::TokenStream(std::string_view text)
    : tokens_(tokenize(text)), line_ends_(static_cast<size_t>(tokens_.back().loc.line) + 1) {
  for (const Token& token : tokens_) {
    line_ends_[static_cast<size_t>(token.loc.line)] = token.loc.column + token.loc.length;
  }
}

const Token& TokenStream::peek(size_t ahead) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }

const Token& TokenStream::next() {
  const Token& token = peek();
  if (token.kind != TokenKind::End) ++position_;
  return token;
}

bool TokenStream::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

bool TokenStream::accept_after_newline(std::string_view text) {
  if (peek(1).text == text) skip_newline();
  return accept(text);
}

void TokenStream::skip_newline() {
  if (peek().kind == TokenKind::Newline) next();
}

void TokenStream::expect(std::string_view text, std::string_view hint) {
  if (!accept(text)) fail_expected(fmt::format("'{}'", text), hint);
}

Span TokenStream::expect_name(std::string_view role) {
  if (peek().kind != TokenKind::Word) fail_expected(fmt::format("the name of {}", role));
  check_not_reserved(peek(), role);
  return next();
}

Span TokenStream::span_from(const Span& first) const {
  const Token& last = tokens_[position_ - 1];
  const int end = last.loc.line == first.loc.line ? last.loc.column + last.loc.length
                                                  : line_ends_[static_cast<size_t>(first.loc.line)];
  return {{first.text.begin(), last.text.end()}, {first.loc.line, first.loc.column, end - first.loc.column}};
}

void TokenStream::fail_expected(std::string_view what, std::string_view hint) const {
  const Token& token = peek();
  const std::string habit = token.kind == TokenKind::Word ? keyword_hint(token.text) : symbol_hint(token.text);
  fail(Code::Syntax, fmt::format("expected {}, found {}", what, describe(token)), token.loc,
       habit.empty() ? std::string(hint) : habit);
}

void TokenStream::fail_in_list(std::string_view closer) const {
  const bool slices = at(":") && closer == "]";
  fail_expected(fmt::format("',' or '{}'", closer),
                slices ? "there are no slices: use an index, as in `A[i + 1]`" : "");
}

void check_not_reserved(const Span& name, std::string_view role) {
  if (!is_reserved(name.text)) return;
  fail(Code::Syntax, fmt::format("'{}' is reserved, so it cannot name {}", name.text, role), name.loc,
       fmt::format("choose another name, such as '{}_'", name.text));
}

}  // namespace tw::lang
