#include "export/c_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lang/unicode.h"
#include "support/phrases.h"
#include "support/warning.h"

namespace tw {
namespace {

constexpr size_t kLongestLibraryName = 200;

/// The common alphabets among those of C99's Annex D. Later standards, and those of C++, allow them too.
constexpr std::array<std::pair<char32_t, char32_t>, 12> kLettersOfC99 = {{{0xC0, 0xD6},
                                                                          {0xD8, 0xF6},
                                                                          {0xF8, 0x1F5},
                                                                          {0x391, 0x3A1},
                                                                          {0x3A3, 0x3CE},
                                                                          {0x401, 0x40C},
                                                                          {0x40E, 0x44F},
                                                                          {0x451, 0x45C},
                                                                          {0x3041, 0x3093},
                                                                          {0x30A1, 0x30F6},
                                                                          {0x4E00, 0x9FA5},
                                                                          {0xAC00, 0xD7A3}}};

/// The keywords that have an underscore inside.
constexpr std::string_view kKeywords =
    " and_eq char8_t char16_t char32_t co_await co_return co_yield const_cast contract_assert dynamic_cast not_eq "
    "or_eq "
    "reinterpret_cast static_assert static_cast thread_local typeof_unqual wchar_t xor_eq ";

constexpr std::string_view kStandardTypes =
    " clock_t div_t double_t float_t fpos_t max_align_t mode_t nullptr_t off_t pid_t ptrdiff_t size_t ssize_t time_t ";

/// A header or a library of one of these names would hide the system's.
constexpr std::string_view kSystemFiles =
    " assert c complex ctype cuda dl errno features fenv float gcc inttypes limits locale m math memory pthread rt "
    "sched signal stdarg stdbool stddef stdint stdio stdlib string strings threads time unistd wchar z ";

bool is_among(std::string_view words, const std::string& word) {
  return words.find(" " + word + " ") != std::string_view::npos;
}

bool is_letter(char32_t code) { return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z'); }
bool is_plain(char32_t code) { return is_letter(code) || (code >= '0' && code <= '9') || code == '_'; }

bool suits_c99(char32_t code) {
  return is_plain(code) || std::ranges::any_of(kLettersOfC99, [&](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

/// Those of the header itself, and of <stdint.h>, which it includes.
bool is_macro_of_header(std::string_view name) {
  const auto starts = [&](std::string_view start) { return name.starts_with(start); };
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  return starts("TILEWRIGHT_") ||
         (std::ranges::any_of(std::array{"INT", "UINT", "SIZE_", "PTRDIFF_", "WCHAR_", "WINT_", "SIG_ATOMIC_"},
                              starts) &&
          std::ranges::any_of(std::array{"_MIN", "_MAX", "_WIDTH", "_C"}, ends));
}

/// Keeps the characters that `is_kept` accepts, and spells the others, as well as bytes that are not UTF-8.
template <typename IsKept>
std::string spell(std::string_view text, const IsKept& is_kept) {
  std::string spelled;
  while (!text.empty()) {
    const lang::Character character = lang::first_character(text);
    const uint32_t code = character.bytes == 0 ? static_cast<unsigned char>(text.front()) : character.code;
    spelled += character.bytes > 0 && is_kept(character.code) ? std::string(text.substr(0, character.bytes))
                                                              : fmt::format("u{:04x}", code);
    text.remove_prefix(std::max<size_t>(character.bytes, 1));
  }
  return spelled;
}

}  // namespace

void require_library_name(const std::string& name) {
  if (is_among(kSystemFiles, name))
    warn(fmt::format("the system has a header or a library named '{}' too, which this one may hide; use --name", name));
  if (!name.empty() && name.size() <= kLongestLibraryName && is_letter(static_cast<unsigned char>(name.front())) &&
      std::ranges::all_of(name, [](unsigned char code) { return is_plain(code); }))
    return;
  fail(Code::Name,
       fmt::format("a library cannot be named '{}', since its functions' names start with that", printable(name)), {},
       fmt::format("use up to {} ASCII letters, digits and underscores, with a letter first: --name {}",
                   kLongestLibraryName, library_name_for(name)));
}

std::string library_name_for(const std::string& path) {
  std::string name = std::filesystem::path(path).stem();
  std::ranges::replace_if(name, [](unsigned char code) { return !is_plain(code); }, '_');
  if (name.empty() || !is_letter(static_cast<unsigned char>(name.front()))) name.insert(0, "tw_");
  return name.substr(0, kLongestLibraryName);
}

std::string c_function_name(const std::string& library, const std::string& kernel) {
  std::string name = library + "_" + spell(kernel, suits_c99);
  const bool is_standard_type = name.ends_with("_t") && (library.starts_with("int") || library.starts_with("uint") ||
                                                         is_among(kStandardTypes, name));
  if (is_standard_type || is_among(kKeywords, name) || is_macro_of_header(name))
    fail(Code::Name, fmt::format("a function cannot be named '{}' in C and C++", name), {},
         "give the library another --name");
  return name;
}

std::string inert_in_comment(std::string_view text) {
  // `*` alone is harmless, as no slash is kept. Question marks could form a trigraph.
  return spell(text, [](char32_t code) {
    return code < 0x7F ? code >= ' ' && code != '/' && code != '\\' && code != '?' : suits_c99(code);
  });
}

}  // namespace tw
