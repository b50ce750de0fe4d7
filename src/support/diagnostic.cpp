#include "support/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tw {
namespace {

constexpr int kQuotedColumns = 160;

std::string_view line_of(std::string_view text, int line) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (; line > 1; --line) {
    const size_t end = text.find_first_of("\r\n");
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

/// The line with a caret row below it. A long line is cut to the part around the caret.
std::string quote(std::string_view line, SourceLoc loc) {
  const int first = loc.column > kQuotedColumns * 3 / 4 ? loc.column - kQuotedColumns / 2 : 1;
  std::string shown = first > 1 ? "..." : "";
  std::string marks(shown.size(), ' ');
  int column = 0;
  for (const char byte : line) {
    const auto code = static_cast<unsigned char>(byte);
    const bool starts_character = (code & 0xC0U) != 0x80U;
    if (starts_character) ++column;
    if (column < first) continue;
    if (column >= first + kQuotedColumns) {
      shown += "...";
      break;
    }
    // Control characters from the file must not reach the terminal.
    shown += (code < 0x20 && byte != '\t') || code == 0x7F ? ' ' : byte;
    if (starts_character && column < loc.column) marks += byte == '\t' ? '\t' : ' ';
  }
  marks += '^';
  marks.append(static_cast<size_t>(std::max(std::min(loc.length - 1, column - loc.column), 0)), '~');
  const std::string number = std::to_string(loc.line);
  return fmt::format("\n  {} | {}\n  {} | {}", number, shown, std::string(number.size(), ' '), marks);
}

}  // namespace

std::string_view name_of(Code code) {
  static constexpr std::array<std::string_view, 16> kNames = {
      "syntax",      "name",   "type",    "shape", "bounds",   "index", "schedule", "resources",
      "unsupported", "device", "timeout", "crash", "mismatch", "io",    "limit",    "internal"};
  return kNames.at(static_cast<size_t>(code));
}

void attach_source(Diagnostic& diagnostic, const SourceFile& source) {
  if (!diagnostic.file.empty() || diagnostic.loc.line == 0) return;
  diagnostic.file = source.name;
  diagnostic.quoted_line = line_of(source.text, diagnostic.loc.line);
}

std::string render(const Diagnostic& diagnostic) {
  std::string text;
  if (!diagnostic.file.empty()) text += diagnostic.file + ":";
  if (diagnostic.loc.line > 0) text += fmt::format("{}:{}:", diagnostic.loc.line, diagnostic.loc.column);
  if (!text.empty()) text += ' ';
  text += fmt::format("error[{}]: {}", name_of(diagnostic.code), diagnostic.message);
  if (!diagnostic.quoted_line.empty()) text += quote(diagnostic.quoted_line, diagnostic.loc);
  for (const std::string& note : diagnostic.notes) text += "\n  note: " + note;
  if (!diagnostic.hint.empty()) text += "\n  hint: " + diagnostic.hint;
  if (!diagnostic.tile.empty()) text += "\n  this fits: --tile " + diagnostic.tile;
  return text;
}

void fail(Code code, std::string message, SourceLoc loc, std::string hint) {
  throw Error(Diagnostic{.code = code, .message = std::move(message), .loc = loc, .hint = std::move(hint)});
}

void fail_internal(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  if (const size_t start = file.rfind("src/"); start != std::string_view::npos) file.remove_prefix(start);
  fail(Code::Internal, fmt::format("{} ({}:{})", what, file, where.line()), {},
       "this is a bug in Tilewright: please report it with the kernel and its sizes");
}

}  // namespace tw
