#include "lang/unicode.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <span>

#include "lang/unicode_tables.h"

namespace tw::lang {
namespace {

bool is_within(std::span<const char32_t> edges, char32_t code) {
  return (std::ranges::upper_bound(edges, code) - edges.begin()) % 2 == 1;
}

bool looks_like_utf16(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
  return text.size() >= 4 && (text[0] == 0) != (text[1] == 0) && (text[0] == 0 ? text[2] : text[3]) == 0;
}

[[noreturn]] void fail_encoding(const SourceFile& source, size_t offset, SourceLoc loc) {
  const auto byte = static_cast<unsigned char>(source.text[offset]);
  Diagnostic diagnostic{.code = Code::Syntax, .loc = loc, .hint = "save the file as UTF-8 text"};
  if (looks_like_utf16(source.text)) {
    diagnostic.message = "the file is UTF-16, not UTF-8";
  } else if (byte == 0) {
    diagnostic.message = "the file holds a NUL byte, so it is not text";
  } else {
    diagnostic.message = fmt::format("the byte 0x{:02X} is not valid UTF-8", byte);
  }
  attach_source(diagnostic, {source.name, source.text.substr(0, offset) + "\uFFFD"});
  throw Error(std::move(diagnostic));
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    const auto bits = static_cast<unsigned char>(byte);
    if ((bits & 0xC0U) != 0x80U) return {};
    code = code << 6U | (bits & 0x3FU);
  }
  constexpr std::array<char32_t, 3> kLowestOfLength = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLowestOfLength.at(bytes - 2) || code > 0x10FFFF || is_surrogate) return {};
  return {code, bytes};
}

bool starts_name(char32_t code) {
  if (code >= 0x80) return is_within(kLetterEdges, code);
  return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') || code == '_';
}

bool continues_name(char32_t code) {
  // The middle dot is left out, because in maths it is a product.
  const bool is_mark = code >= 0x80 && code != U'·' && is_within(kMarkEdges, code);
  return starts_name(code) || (code >= '0' && code <= '9') || is_mark;
}

bool is_space(char32_t code) {
  constexpr std::u32string_view kSpaces = U" \t\f\v\u00A0\u202F\u205F\u3000\uFEFF";
  return kSpaces.find(code) != std::u32string_view::npos || (code >= 0x2000 && code <= 0x200B);
}

void check_encoding(const SourceFile& source) {
  const std::string_view text = source.text;
  SourceLoc loc{1, 1, 1};
  for (size_t offset = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; offset < text.size();) {
    const auto [code, bytes] = first_character(text.substr(offset));
    if (code == 0) fail_encoding(source, offset, loc);
    offset += bytes;
    ++loc.column;
    if (code == '\n' || (code == '\r' && !text.substr(offset).starts_with('\n'))) loc = {loc.line + 1, 1, 1};
  }
}

}  // namespace tw::lang
