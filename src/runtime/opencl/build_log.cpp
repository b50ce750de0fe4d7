#include "runtime/opencl/build_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>

namespace tw::opencl {
namespace {

constexpr ptrdiff_t kShownLines = 12;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n')) lines.emplace_back(line.begin(), line.end());
  return lines;
}

/// Compilers made from clang write "FILE:12:5:", and those made from EDG's front end "FILE, line 12:".
std::optional<size_t> find_line_number(std::string_view message) {
  for (size_t at = 0; at < message.size(); ++at) {
    const std::string_view before = message.substr(0, at);
    if (!before.ends_with(':') && !before.ends_with("line ")) continue;
    size_t number = 0;
    const auto [end, error] = std::from_chars(message.begin() + at, message.end(), number);
    if (error == std::errc() && end != message.end() && *end == ':') return number;
  }
  return std::nullopt;
}

bool is_error(std::string_view message) {
  return message.find("error") != std::string_view::npos || message.find("ERROR") != std::string_view::npos;
}

}  // namespace

std::vector<std::string> explain_build_log(std::string_view log, std::string_view source) {
  std::vector<std::string_view> messages = lines_of(log);
  std::erase(messages, std::string_view());
  if (messages.empty()) return {"the driver's log is empty"};
  std::vector<std::string> notes;
  auto first = std::ranges::find_if(messages, is_error);
  if (first == messages.end()) first = messages.begin();
  const std::vector<std::string_view> lines = lines_of(source);
  if (const size_t number = find_line_number(*first).value_or(0); number >= 1 && number <= lines.size()) {
    std::string_view line = lines[number - 1];
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    notes.push_back(fmt::format("line {} of the generated source is: {}", number, line));
  }
  const auto last = first + std::min(kShownLines, messages.end() - first);
  for (auto message = first; message != last; ++message) notes.push_back(fmt::format("log: {}", *message));
  if (last != messages.end()) notes.push_back(fmt::format("the log has {} more lines", messages.end() - last));
  return notes;
}

bool blames_local_memory(const std::vector<std::string>& notes) {
  return std::ranges::any_of(notes, [](std::string_view note) {
    const auto has = [&](std::string_view words) { return note.find(words) != std::string_view::npos; };
    // The words of NVIDIA's assembler, and of LLVM for AMD's GPUs.
    return has("too much shared data") || (has("local memory") && has("exceed"));
  });
}

}  // namespace tw::opencl
