#include "lang/lexer.h"

#include <fmt/core.h>

#include <array>

#include "lang/hints.h"
#include "lang/source_limits.h"
#include "lang/unicode.h"

namespace tw::lang {
namespace {

/// Other languages' symbols, recognised to say what to write instead.
constexpr auto kForeignSymbols =
    std::to_array<std::string_view>({"//=", "**=", "<<=", ">>=", "%=", "&=", "|=", "^=", "&&", "||", "/*", ":=", ".."});
constexpr auto kLongSymbols =
    std::to_array<std::string_view>({"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "->", "+=", "-=", "*=", "/="});
constexpr std::string_view kShortSymbols = "+-*/%&|^~<>=,:;()[]{}";
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
char closer_of(const Span& opener) { return kClosers[kOpeners.find(opener.text)]; }

[[noreturn]] void fail_unclosed(const Span& opener) {
  fail(Code::Syntax, fmt::format("this '{}' is never closed", opener.text), opener.loc,
       fmt::format("add the missing '{}'", closer_of(opener)));
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  std::vector<Token> run() {
    while (!rest_.empty()) scan();
    if (!open_.empty()) fail_unclosed(open_.back());
    tokens_.push_back({{rest_, {line_, column_, 1}}, TokenKind::End});
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] Character at(size_t offset) const { return first_character(rest_.substr(offset)); }

  Span take(size_t bytes) {
    Span span{rest_.substr(0, bytes), {line_, column_, 0}};
    for (const char byte : span.text) span.loc.length += (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U ? 1 : 0;
    rest_.remove_prefix(span.text.size());
    column_ += span.loc.length;
    return span;
  }

  void scan() {
    const auto [code, bytes] = at(0);
    if (code == '\n' || code == '\r') {
      scan_newline();
    } else if (code == '#') {
      take(rest_.find_first_of("\r\n"));
    } else if (is_space(code)) {
      take(bytes);
    } else if (starts_name(code)) {
      scan_word();
    } else if (is_digit(code) || (code == '.' && is_digit(at(1).code))) {
      tokens_.push_back({take(end_of_number()), TokenKind::Number});
    } else {
      scan_symbol();
    }
  }

  void scan_word() {
    const Span word = take(end_of_word(0));
    if (word.text.size() > kMaxNameBytes) {
      fail(Code::Limit, fmt::format("this name has {} bytes; the limit is {}", word.text.size(), kMaxNameBytes),
           word.loc, "choose a shorter name");
    }
    tokens_.push_back({word, TokenKind::Word});
  }

  void scan_newline() {
    const Span span = take(rest_.starts_with("\r\n") ? 2 : 1);
    const bool ends_statement = open_.empty() || open_.back().text == "{";
    if (ends_statement && !tokens_.empty() && tokens_.back().kind != TokenKind::Newline) {
      tokens_.push_back({span, TokenKind::Newline});
    }
    ++line_;
    column_ = 1;
  }

  [[nodiscard]] size_t end_of_word(size_t offset) const {
    for (Character next = at(offset); continues_name(next.code); next = at(offset)) offset += next.bytes;
    return offset;
  }

  /// Takes any letters that follow too, so that `1.0f` is reported whole.
  [[nodiscard]] size_t end_of_number() const {
    size_t end = end_of_word(0);
    if (rest_.starts_with("0x") || rest_.starts_with("0X")) return end;
    if (at(end).code == '.' && at(end + 1).code != '.') end = end_of_word(end + 1);
    const bool in_exponent = rest_[end - 1] == 'e' || rest_[end - 1] == 'E';
    if (in_exponent && (at(end).code == '-' || at(end).code == '+')) end = end_of_word(end + 1);
    return end;
  }

  void scan_symbol() {
    for (const std::string_view symbol : kForeignSymbols) {
      if (rest_.starts_with(symbol)) fail_foreign(take(symbol.size()));
    }
    size_t bytes = kShortSymbols.find(rest_[0]) == std::string_view::npos ? 0 : 1;
    for (const std::string_view symbol : kLongSymbols) {
      if (rest_.starts_with(symbol)) bytes = symbol.size();
    }
    if (bytes == 0) fail_foreign(take(at(0).bytes));
    tokens_.push_back({take(bytes), TokenKind::Symbol});
    if (bytes == 1) match_bracket(tokens_.back());
  }

  [[noreturn]] void fail_foreign(const Span& symbol) const {
    const auto code = static_cast<uint32_t>(first_character(symbol.text).code);
    std::string hint = symbol_hint(symbol.text);
    std::string shown = fmt::format("'{}'", symbol.text);
    if (code <= ' ' || code > '~') {
      // A character that we know nothing of may be invisible, or steer the terminal.
      shown = hint.empty() ? fmt::format("character U+{:04X}", code) : fmt::format("{} (U+{:04X})", shown, code);
    }
    for (auto token = tokens_.rbegin(); token != tokens_.rend() && token->loc.line == line_; ++token) {
      if (hint.empty() && token->text == "//") hint = symbol_hint("//");
    }
    if (hint.empty()) hint = "remove it: a name holds only letters, digits and `_`";
    fail(Code::Syntax, "unexpected " + shown, symbol.loc, hint);
  }

  void match_bracket(const Span& symbol) {
    if (kOpeners.find(symbol.text) != std::string_view::npos) {
      if (open_.size() == kMaxBracketDepth) {
        fail(Code::Limit, fmt::format("brackets nest more than {} deep", kMaxBracketDepth), symbol.loc,
             "give the inner parts names of their own");
      }
      open_.push_back(symbol);
    } else if (kClosers.find(symbol.text) != std::string_view::npos) {
      if (open_.empty() || closer_of(open_.back()) != symbol.text[0]) fail_mismatch(symbol);
      open_.pop_back();
    }
  }

  [[noreturn]] void fail_mismatch(const Span& closer) const {
    if (open_.empty() || open_.back().text == "{") {
      fail(Code::Syntax, fmt::format("this '{}' closes nothing", closer.text), closer.loc,
           fmt::format("remove it, or add the missing '{}'", kOpeners[kClosers.find(closer.text)]));
    }
    const Span& opener = open_.back();
    if (closer.text == "}") fail_unclosed(opener);
    fail(Code::Syntax, fmt::format("expected '{}', found '{}'", closer_of(opener), closer.text), closer.loc,
         fmt::format("close the '{}' at {}:{} first", opener.text, opener.loc.line, opener.loc.column));
  }

  std::string_view rest_;
  int line_ = 1;
  int column_ = 1;
  std::vector<Token> tokens_;
  std::vector<Span> open_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text) { return Lexer(text).run(); }

}  // namespace tw::lang
