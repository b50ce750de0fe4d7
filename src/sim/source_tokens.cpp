#include "sim/source_tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "support/diagnostic.h"

namespace tw::sim {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$'; }

int nesting_change(const SourceToken& token) {
  if (token == "(" || token == "[" || token == "{") return 1;
  return token == ")" || token == "]" || token == "}" ? -1 : 0;
}

size_t length_through(std::string_view text, std::string_view end, size_t from) {
  const size_t found = text.find(end, from);
  return found == std::string_view::npos ? text.size() : found + end.size();
}

/// The length of the space, comment or directive that `rest` starts with. Keeps `line` up to date.
size_t skip_blank(std::string_view rest, int& line) {
  size_t length = std::isspace(static_cast<unsigned char>(rest[0])) != 0 ? 1 : 0;
  if (rest.starts_with("//") || rest.starts_with('#')) length = length_through(rest, "\n", 0);
  if (rest.starts_with("/*")) length = length_through(rest, "*/", 2);
  line += static_cast<int>(std::count(rest.begin(), rest.begin() + length, '\n'));
  if (rest.starts_with("# ")) std::from_chars(rest.data() + 2, rest.data() + length, line);
  return length;
}

/// `#define DEVICE __device__ __forceinline__` is too simple, and too common, to start a preprocessor for. Gives the
/// name and then the words of such a directive, and nothing for other text.
std::vector<SourceToken> read_shorthand(std::string_view text) {
  constexpr std::string_view kDefine = "#define ";
  if (!text.starts_with(kDefine)) return {};
  std::vector<SourceToken> words = tokenize(text.substr(0, text.find('\n')).substr(kDefine.size()));
  words.pop_back();
  for (const SourceToken& word : words) {
    if (word.text.starts_with("__") == (&word == words.data())) return {};
  }
  return words;
}

size_t token_length(std::string_view rest) {
  size_t length = 1;
  if (rest[0] == '"' || rest[0] == '\'') {
    while (length < rest.size() && rest[length] != rest[0]) length += rest[length] == '\\' ? 2 : 1;
    return std::min(length + 1, rest.size());
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
  while (is_word_character(rest[0]) && length < rest.size() &&
         (is_word_character(rest[length]) || (is_number && rest[length] == '\''))) {
    ++length;
  }
  return length;
}

}  // namespace

bool SourceToken::is_word() const { return !text.empty() && is_word_character(text[0]); }

bool needs_preprocessor(std::string_view source) {
  if (source.find("\\\n") != std::string_view::npos) return true;
  for (size_t at = 0; at < source.size(); at = length_through(source, "\n", at)) {
    at = std::min(source.find_first_not_of(" \t", at), source.size());
    const std::string_view rest = source.substr(at);
    if (rest.starts_with('#') && !rest.starts_with("#pragma") && read_shorthand(rest).empty()) return true;
  }
  return false;
}

std::vector<SourceToken> tokenize(std::string_view source) {
  std::vector<SourceToken> tokens;
  std::map<std::string_view, std::vector<SourceToken>> shorthands;
  int line = 1;
  size_t blank_start = 0;
  for (size_t at = 0; at < source.size();) {
    if (const size_t blank = skip_blank(source.substr(at), line); blank > 0) {
      if (const std::vector<SourceToken> words = read_shorthand(source.substr(at)); !words.empty()) {
        shorthands[words[0].text].assign(words.begin() + 1, words.end());
      }
      at += blank;
      continue;
    }
    const size_t length = token_length(source.substr(at));
    if (const auto found = shorthands.find(source.substr(at, length)); found != shorthands.end()) {
      for (const SourceToken& word : found->second) tokens.push_back({word.text, " ", line});
    } else {
      tokens.push_back({source.substr(at, length), source.substr(blank_start, at - blank_start), line});
    }
    blank_start = at += length;
  }
  tokens.push_back({"", source.substr(blank_start), line});
  return tokens;
}

size_t find_closing(SourceTokens tokens, size_t open) {
  int depth = 0;
  for (size_t at = open; at < tokens.size(); ++at) {
    depth += nesting_change(tokens[at]);
    if (depth == 0 && at > open) return at;
    if (depth <= 0) break;
  }
  refuse_source(tokens[std::min(open, tokens.size() - 1)].line, "a bracket is missing");
}

std::vector<SourceTokens> split_at(SourceTokens tokens, std::string_view separator) {
  std::vector<SourceTokens> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    depth += nesting_change(tokens[at]);
    if (depth != 0 || tokens[at] != separator) continue;
    parts.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  if (!tokens.empty()) parts.push_back(tokens.subspan(start));
  return parts;
}

std::string spell(SourceTokens tokens) {
  std::string text;
  for (const SourceToken& token : tokens)
    text.append(text.empty() || token.before.empty() ? "" : " ").append(token.text);
  return text;
}

std::string string_value(SourceTokens literals) {
  std::string value;
  for (const SourceToken& literal : literals) {
    if (!literal.is_string()) refuse_source(literal.line, fmt::format("expected a string, not '{}'", literal.text));
    for (size_t at = 1; at + 1 < literal.text.size(); ++at) {
      const bool escaped = literal.text[at] == '\\';
      const char c = literal.text[escaped ? ++at : at];
      value += escaped && c == 'n' ? '\n' : escaped && c == 't' ? '\t' : c;
    }
  }
  return value;
}

void refuse_source(int line, std::string_view why) {
  fail(Code::Crash, fmt::format("the simulator refuses line {} of the source: {}", line, why));
}

}  // namespace tw::sim
