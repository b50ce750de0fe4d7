#include "codegen/c_like/library.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <vector>

namespace tw::c_like {
namespace {

constexpr auto kIntegers = std::to_array<Definition>({
    {"wrapping_neg", "template <class T> DEVICE T wrapping_neg(T a) { return T(0 - u64(a)); }"},
    {"wrapping_abs", "template <class T> DEVICE T wrapping_abs(T a) { return a < 0 ? wrapping_neg(a) : a; }"},
    {"wrapping_add", "template <class T> DEVICE T wrapping_add(T a, T b) { return T(u64(a) + u64(b)); }"},
    {"wrapping_sub", "template <class T> DEVICE T wrapping_sub(T a, T b) { return T(u64(a) - u64(b)); }"},
    {"wrapping_mul", "template <class T> DEVICE T wrapping_mul(T a, T b) { return T(u64(a) * u64(b)); }"},
    {"is_signed", "template <class T> constexpr bool is_signed = T(-1) < T(1);"},
    {"wrapping_pow", R"(template <class T> DEVICE T wrapping_pow(T base, T exponent) {
  if (is_signed<T> && i64(exponent) < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
  T power = 1;
  for (; exponent != 0; exponent >>= 1, base = wrapping_mul(base, base)) {
    if (exponent & 1) power = wrapping_mul(power, base);
  }
  return power;
})"},
    {"floor_div", R"(template <class T> DEVICE T floor_div(T a, T b) {
  if (b == 0) return 0;
  if (!is_signed<T>) return a / b;
  return b == T(-1) ? wrapping_neg(a) : a / b - (a % b != 0 && i64(a ^ b) < 0);
})"},
    {"floor_mod", R"(template <class T> DEVICE T floor_mod(T a, T b) {
  if (b == 0 || (is_signed<T> && b == T(-1))) return 0;
  const T rest = a % b;
  return is_signed<T> && rest != 0 && i64(rest ^ b) < 0 ? rest + b : rest;
})"},
    {"shift_left",
     "template <class T> DEVICE T shift_left(T a, T n) { return u64(n) < 8 * sizeof(T) ? T(u64(a) << n) : 0; }"},
    {"shift_right", R"(template <class T> DEVICE T shift_right(T a, T n) {
  return u64(n) < 8 * sizeof(T) ? a >> n : is_signed<T> ? a >> (8 * sizeof(T) - 1) : 0;
})"},
    {"dot_pairs",
     "DEVICE i32 dot_pairs(i32 a, i32 b) { return wrapping_add(i16(a) * i16(b), (a >> 16) * (b >> 16)); }"},
    {"minimum", "template <class T> DEVICE T minimum(T a, T b) { return a < b ? a : b; }"},
    {"maximum", "template <class T> DEVICE T maximum(T a, T b) { return a < b ? b : a; }"},
});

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

std::span<const Definition> integer_templates() { return kIntegers; }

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
