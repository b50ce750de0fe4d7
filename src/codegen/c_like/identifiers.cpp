#include "codegen/c_like/identifiers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tw::c_like {
namespace {

constexpr size_t kLongestName = 48;

constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int "
    "long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch "
    "template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq ";

/// The macros of C's library and compilers that are not in capitals.
constexpr std::string_view kSmallMacros =
    " errno i386 linux math_errhandling sched_priority stderr stdin stdout unix L_ctermid L_cuserid L_tmpnam P_tmpdir ";

bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_letter(char c) { return is_capital(c) || (c >= 'a' && c <= 'z'); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// No list of a compiler's macros stays complete, so whatever is written like one counts as one.
bool may_be_macro(std::string_view name) {
  const bool has_capitals = name.size() > 2 && is_capital(name[0]) && std::ranges::count_if(name, is_capital) > 1;
  return has_capitals || is_listed(name, kSmallMacros);
}

/// Removes the first code point from UTF-8 text that does not start with ASCII.
uint32_t take_code_point(std::string_view& text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(first));
  uint32_t point = first & (0xFFU >> length);
  for (const char byte : text.substr(1, length - 1)) point = point << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  text.remove_prefix(std::min(length, text.size()));
  return point;
}

}  // namespace

bool is_listed(std::string_view word, std::string_view words) {
  return words.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

std::string plain_name(std::string_view name) {
  std::string plain;
  while (!name.empty() && plain.size() < kLongestName) {
    const char next = name[0];
    if (static_cast<unsigned char>(next) >= 0x80) {
      plain += fmt::format("u{:04x}", take_code_point(name));
      continue;
    }
    if (is_letter(next) || is_digit(next)) {
      plain += next;
    } else if (!plain.empty() && plain.back() != '_') {
      plain += '_';
    }
    name.remove_prefix(1);
  }
  if (plain.ends_with('_')) plain.pop_back();
  return plain.empty() || is_digit(plain[0]) ? "v" + plain : plain;
}

std::string Identifiers::claim(std::string_view wanted) {
  const std::string stem = plain_name(wanted);
  const auto inert = [&](const std::string& name) {
    const bool is_special =
        is_listed(name, kKeywords) || may_be_macro(name) || parse_scalar_type(name) || dialect_.reserves(name);
    return is_special ? name + "_" : name;
  };
  std::string name = inert(stem);
  while (in_scope_.contains(name)) name = inert(fmt::format("{}_{}", stem, ++last_numbers_[stem] + 1));
  in_scope_.insert(name);
  ever_claimed_.insert(name);
  return name;
}

std::string Identifiers::temporary() {
  while (true) {
    std::string name = fmt::format("t{}", ++temporaries_);
    if (ever_claimed_.contains(name)) continue;
    in_scope_.insert(name);
    return name;
  }
}

}  // namespace tw::c_like
