#include "schedule/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "schedule/lookup.h"

namespace tw {
namespace {

constexpr int64_t kLargestNumber = int64_t{1} << 60;
constexpr int64_t kLargestLayoutNumber = int64_t{1} << 20;

std::optional<int64_t> parse_number(std::string_view text, int64_t least, int64_t largest) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && value >= least && value <= largest ? std::optional(value)
                                                                                         : std::nullopt;
}

}  // namespace

const std::string& StepArguments::word(std::string_view expected) {
  if (at_end()) mistake(fmt::format("expected {} after this", expected));
  return words_[next_++].text;
}

void StepArguments::keyword(std::string_view expected) {
  if (word(fmt::format("`{}`", expected)) != expected) mistake(fmt::format("expected `{}`", expected));
}

int64_t StepArguments::number(int64_t least) {
  const std::optional<int64_t> value = parse_number(word("a number"), least, kLargestNumber);
  if (!value) mistake(fmt::format("expected a whole number of at least {}", least));
  return *value;
}

int64_t StepArguments::by(int64_t least) {
  keyword("by");
  return number(least);
}

AxisName StepArguments::dotted(std::string_view expected) {
  const std::string& text = word(expected);
  const size_t dot = text.find('.');
  if (dot == std::string::npos) mistake(fmt::format("expected {}", expected));
  return {.op = text.substr(0, dot), .axis = text.substr(dot + 1)};
}

std::vector<std::string> StepArguments::levels_until(std::string_view keyword) {
  std::vector<std::string> levels = {level()};
  while (!at_end() && !at(keyword)) levels.push_back(level());
  return levels;
}

const std::string& StepArguments::plain_name() {
  const std::string& name = word("a name");
  const auto is_plain = [](unsigned char byte) {
    return byte >= 0x80 || byte == '_' || (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') ||
           (byte >= 'A' && byte <= 'Z');
  };
  if (!std::ranges::all_of(name, is_plain)) mistake("a name can hold only letters, digits and `_`");
  return name;
}

std::string StepArguments::new_name() {
  keyword("as");
  return plain_name();
}

std::string StepArguments::new_statement_name(const TileProgram& program) {
  return new_statement_names(program, 1).front();
}

std::vector<std::string> StepArguments::new_statement_names(const TileProgram& program, size_t count) {
  keyword("as");
  std::vector<std::string> names;
  while (names.size() < count) {
    const std::string& name = plain_name();
    if (is_statement_name(program, name) || std::ranges::count(names, name) > 0)
      mistake(fmt::format("the name '{}' is taken", name));
    names.push_back(name);
  }
  return names;
}

Digit StepArguments::digit() {
  const std::string_view text = word("a dimension");
  const size_t mark = text.find_first_of("/%+-");
  if (mark == std::string_view::npos) return {.axis = std::string(text)};
  if (text[mark] == '/' || text[mark] == '%') {
    return {.kind = text[mark] == '/' ? Digit::Kind::Quotient : Digit::Kind::Remainder,
            .axis = std::string(text.substr(0, mark)),
            .factor = layout_number(text.substr(mark + 1))};
  }
  Digit window{.kind = Digit::Kind::Window};
  std::tie(window.factor, window.axis) = multiple(text.substr(0, mark));
  std::tie(window.dilation, window.tap_axis) = multiple(text.substr(mark + 1));
  if (text[mark] == '-') window.dilation = -window.dilation;
  return window;
}

void StepArguments::finish() {
  if (at_end()) return;
  ++next_;
  mistake("expected the end of the step");
}

int64_t StepArguments::layout_number(std::string_view text) const {
  const std::optional<int64_t> value = parse_number(text, 1, kLargestLayoutNumber);
  if (!value) mistake(fmt::format("expected a whole number from 1 to {} in this dimension", kLargestLayoutNumber));
  return *value;
}

std::pair<int64_t, std::string> StepArguments::multiple(std::string_view text) const {
  const size_t star = text.find('*');
  if (star == std::string_view::npos) return {1, std::string(text)};
  return {layout_number(text.substr(0, star)), std::string(text.substr(star + 1))};
}

void StepArguments::mistake(std::string message) const {
  fail(Code::Schedule, std::move(message), words_[next_ - 1].loc, fmt::format("write `{} {}`", words_[0].text, usage_));
}

}  // namespace tw
