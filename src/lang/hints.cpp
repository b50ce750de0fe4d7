#include "lang/hints.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace tw::lang {
namespace {

constexpr size_t kLongestExcerpt = 48;
constexpr size_t kMostListed = 12;

struct Advice {
  std::string_view words;  // parted by spaces
  std::string_view text;
};

constexpr auto kSymbols = std::to_array<Advice>({
    {"&&", "write `and`"},
    {"||", "write `or`"},
    {"!", "write `not`"},
    {"?", "write `a if condition else b`"},
    {"@", "write a matrix product as `C[i, j] = sum[k](A[i, k] * B[k, j])`"},
    {"/* //", "a comment starts with `#`"},
    {":=", "write `=`, or `var s = ...` for a local scalar"},
    {"//= %= **= &= |= ^= <<= >>=", "the updates are `= += -= *= /=`: write the others out, as in `s = s % 2`"},
    {"..", "write a range as `lo <= i < hi`"},
    {".", "there are no attributes or modules: name the sizes in the signature, and call functions by bare names"},
    {"\\", "to continue on the next line, put the expression in parentheses"},
    {"\" ' ` “ ” ‘ ’", "the language has no strings or quotes; a comment starts with `#`"},
    {"− – — ‐ ‑", "write the ASCII minus, `-`"},
    {"× · ⋅ ∗", "write `*`"},
    {"÷", "write `/`"},
    {"≤", "write `<=`"},
    {"≥", "write `>=`"},
    {"≠", "write `!=`"},
    {"→", "write `->`"},
    {"∞", "write `inf`"},
    {"∑", "write `sum[k](...)`"},
    {"² ³", "write a power with `**`"},
    {"， ； ： （ ） ［ ］ ｛ ｝ ＝", "this is a full-width character: write the ASCII one"},
});

constexpr auto kKeywords = std::to_array<Advice>({
    {"def func function void", "start with `kernel name(...) -> Y { ... }`, or with `fn name(x) = ...`"},
    {"return", "there is no `return`: name the result after `->`, and define it as `Y[i] = ...`"},
    {"let const auto int float double", "declare a local scalar with `var s = ...`"},
    {"elif elsif", "write `else if`"},
    {"while do", "the only loop is `for i < N { ... }`"},
    {"break continue", "a loop always runs to its end: put the rest of its body under an `if`"},
    {"in range", "write a range as `i < N` or `lo <= i < hi`"},
    {"import include", "a file stands alone: copy in the `fn`s that it needs"},
});

constexpr auto kConstants = std::to_array<Advice>({
    {"True TRUE", "write `true`"},
    {"False FALSE", "write `false`"},
    {"Inf INF INFINITY Infinity infinity", "write `inf`"},
    {"NaN NAN", "write `nan`"},
    {"pi PI M_PI π", "write 3.141592653589793"},
});

constexpr auto kFunctions = std::to_array<Advice>({
    {"range", "write a range as `i < N` or `lo <= i < hi`"},
    {"len", "name the extent in the signature, as in `A: f32[N]`, and use `N`"},
    {"where select", "write `a if condition else b`"},
    {"relu", "write `max(x, 0)`"},
    {"mean", "write `sum[k](...) / N`"},
    {"any", "write `max[k](condition)`"},
    {"all", "write `min[k](condition)`"},
    {"dot matmul", "write `sum[k](A[i, k] * B[k, j])`"},
    {"maximum fmax fmaxf", "write `max`"},
    {"minimum fmin fminf", "write `min`"},
    {"clip", "write `clamp`"},
    {"ln", "write `log`"},
    {"log2", "write `log(x) / log(2)`"},
    {"log10", "write `log(x) / log(10)`"},
    {"exp2", "write `pow(2, x)`"},
    {"atan arctan", "write `atan2(x, 1)`"},
});

constexpr auto kTypes = std::to_array<Advice>({
    {"float float32 single fp32", "f32"},
    {"double float64 fp64", "f64"},
    {"half float16 fp16", "f16"},
    {"bfloat16", "bf16"},
    {"int8 int8_t char", "i8"},
    {"int16 int16_t short", "i16"},
    {"int int32 int32_t", "i32"},
    {"int64 int64_t long", "i64"},
    {"uint8 uint8_t byte", "u8"},
    {"uint16 uint16_t", "u16"},
    {"uint uint32 uint32_t unsigned", "u32"},
    {"uint64 uint64_t", "u64"},
    {"boolean", "bool"},
});

std::string advice_for(std::span<const Advice> table, std::string_view word) {
  const std::string padded = fmt::format(" {} ", word);
  for (const Advice& advice : table) {
    if (fmt::format(" {} ", advice.words).find(padded) != std::string::npos) return std::string(advice.text);
  }
  return {};
}

char lowered(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter; }

/// Insertions, deletions, replacements and swaps of neighbours. A change of case is free.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::array<std::array<size_t, kLongestExcerpt + 1>, 3> rows{};
  const auto at = [&](size_t i, size_t j) -> size_t& { return rows.at(i % 3).at(j); };
  const auto same = [&](size_t i, size_t j) { return lowered(a[i - 1]) == lowered(b[j - 1]); };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t best = i + j;
      if (i > 0 && j > 0)
        best = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) best = std::min(best, at(i - 2, j - 2) + 1);
      at(i, j) = best;
    }
  }
  return at(a.size(), b.size());
}

}  // namespace

std::string spelling_hint(std::string_view name, const std::vector<std::string_view>& candidates) {
  const size_t tolerated = name.size() / 3;
  std::pair<size_t, std::string_view> best = {tolerated + 1, {}};
  for (const std::string_view candidate : candidates) {
    if (std::max(name.size(), candidate.size()) > kLongestExcerpt || candidate == name) continue;
    best = std::min(best, {edit_distance(name, candidate), candidate});
  }
  return best.second.empty() ? "" : fmt::format("did you mean '{}'?", best.second);
}

std::string symbol_hint(std::string_view symbol) { return advice_for(kSymbols, symbol); }
std::string keyword_hint(std::string_view word) { return advice_for(kKeywords, word); }
std::string constant_hint(std::string_view name) { return advice_for(kConstants, name); }
std::string function_hint(std::string_view name) { return advice_for(kFunctions, name); }

std::string type_hint(std::string_view name) {
  const std::string type = advice_for(kTypes, name);
  return type.empty() ? "" : fmt::format("write `{}`", type);
}

std::string_view excerpt(std::string_view text) {
  return text.size() > kLongestExcerpt || text.find_first_of("\r\n") != std::string_view::npos ? "..." : text;
}

std::string listed(const std::vector<std::string_view>& names) {
  std::string text;
  for (size_t position = 0; position < names.size(); ++position) {
    if (position == kMostListed) return fmt::format("{} and {} more", text, names.size() - position);
    if (position > 0) text += position + 1 == names.size() ? " and " : ", ";
    text += fmt::format("'{}'", names[position]);
  }
  return text;
}

}  // namespace tw::lang
