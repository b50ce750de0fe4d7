#include "codegen/c_like/library.h"

#include <algorithm>
#include <unordered_set>
#include <vector>

namespace tw::c_like {
namespace {

bool is_in_word(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}

/// Skips comments and strings.
void add_words(std::string_view code, std::unordered_set<std::string_view>& words) {
  for (size_t start = 0; start < code.size();) {
    size_t end = start;
    while (end < code.size() && is_in_word(code[end])) ++end;
    if (end > start) {
      words.insert(code.substr(start, end - start));
      start = end;
      continue;
    }
    if (code[start] == '"') end = code.find('"', start + 1);
    if (code.substr(start).starts_with("//")) end = code.find('\n', start);
    start = std::min(end, code.size()) + 1;
  }
}

}  // namespace

std::string definitions_for(std::string_view code, std::span<const Definition> library) {
  std::unordered_set<std::string_view> words = words_in(code);
  std::vector<std::string_view> needed;
  for (size_t i = library.size(); i-- > 0;) {
    if (!words.contains(library[i].name)) continue;
    needed.push_back(library[i].text);
    add_words(library[i].text, words);
  }
  std::string text;
  for (size_t i = needed.size(); i-- > 0;) text.append(needed[i]).append("\n");
  return text;
}

std::unordered_set<std::string_view> words_in(std::string_view code) {
  std::unordered_set<std::string_view> words;
  add_words(code, words);
  return words;
}

std::string integer_function(Op op) {
  switch (op) {
    case Op::Neg: return "wrapping_neg";
    case Op::Abs: return "wrapping_abs";
    case Op::Add: return "wrapping_add";
    case Op::Sub: return "wrapping_sub";
    case Op::Mul: return "wrapping_mul";
    case Op::Pow: return "wrapping_pow";
    case Op::Min: return "minimum";
    case Op::Max: return "maximum";
    case Op::FloorDiv: return "floor_div";
    case Op::Mod: return "floor_mod";
    case Op::Shl: return "shift_left";
    case Op::Shr: return "shift_right";
    default: return std::string(name_of(op));
  }
}

}  // namespace tw::c_like
