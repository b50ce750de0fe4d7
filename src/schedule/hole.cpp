#include "schedule/hole.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace tw {
namespace {

// These keep the counting of a space instant.
constexpr size_t kMostHoles = 64;
constexpr size_t kMostValues = 2048;
constexpr int64_t kLargestDividend = int64_t{1} << 32;

constexpr std::string_view kUsage =
    "write `choose NAME from VALUE... [default VALUE]` or `choose NAME dividing OP.AXIS|$HOLE|NUMBER [default SIZE]`";

[[noreturn]] void mistake(const Word& word, std::string message, std::string_view hint = kUsage) {
  fail(Code::Schedule, std::move(message), word.loc, std::string(hint));
}

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_byte(char byte) {
  return is_digit(byte) || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' ||
         static_cast<unsigned char>(byte) >= 0x80U;
}

std::optional<int64_t> small_positive_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 1 || value > kLargestDividend) return std::nullopt;
  return value;
}

size_t find_hole(const Word& word, std::string_view name, const std::vector<Hole>& holes) {
  const auto found = std::ranges::find(holes, name, &Hole::name);
  if (found != holes.end()) return static_cast<size_t>(found - holes.begin());
  if (name.empty()) mistake(word, "expected the name of a hole after `$`", "write `$NAME`, with no space");
  std::string hint = fmt::format("declare it on an earlier line, as in `choose {} from 4 8 16`", name);
  for (const Hole& hole : holes) hint += fmt::format("{} ${}", &hole == holes.data() ? ", or use" : ",", hole.name);
  mistake(word, fmt::format("no hole is named '{}'", name), hint);
}

/// Of any of the numbers, ascending.
std::vector<int64_t> divisors_of(const std::vector<int64_t>& wholes) {
  std::vector<int64_t> divisors;
  for (const int64_t whole : wholes) {
    for (int64_t small = 1; small * small <= whole; ++small) {
      if (whole % small == 0) divisors.insert(divisors.end(), {small, whole / small});
    }
  }
  std::ranges::sort(divisors);
  divisors.erase(std::ranges::unique(divisors).begin(), divisors.end());
  return divisors;
}

class HoleParser {
 public:
  HoleParser(const Step& line, const std::vector<Hole>& earlier) : words_(line.words), earlier_(earlier) {}

  Hole parse(const AxisMeasure& measure) && {
    take_name();
    const Word& kind = take("`from` or `dividing`");
    if (kind.text == "from") {
      take_listed_values();
    } else if (kind.text == "dividing") {
      take_divisors(measure);
    } else {
      mistake(kind, "expected `from` or `dividing`");
    }
    if (next_ < words_.size()) mistake(words_[next_], "expected the end of the step");
    return std::move(hole_);
  }

 private:
  [[nodiscard]] bool at_default() const { return next_ < words_.size() && words_[next_].text == "default"; }

  const Word& take(std::string_view expected) {
    if (next_ == words_.size()) mistake(words_.back(), fmt::format("expected {} after this", expected));
    return words_[next_++];
  }

  const Word* take_default() {
    if (!at_default()) return nullptr;
    ++next_;
    return &take("a value");
  }

  void take_name() {
    const Word& name = take("a name");
    if (is_digit(name.text[0]) || !std::ranges::all_of(name.text, is_name_byte)) {
      mistake(name, "a hole's name is made of letters, digits and `_`, and starts with no digit");
    }
    if (const auto twin = std::ranges::find(earlier_, name.text, &Hole::name); twin != earlier_.end()) {
      mistake(name, fmt::format("line {} already declares the hole '{}'", twin->loc.line, name.text),
              fmt::format("rename one, or use ${} again for the same value", name.text));
    }
    if (earlier_.size() == kMostHoles) {
      fail(Code::Limit, fmt::format("a template may have {} holes", kMostHoles), name.loc, "fix the values of some");
    }
    hole_.name = name.text;
    hole_.loc = name.loc;
  }

  void take_listed_value() {
    const Word& value = take("a value");
    if (value.text.find_first_of("$,") != std::string::npos) {
      mistake(value, "a value cannot hold `$` or a comma",
              "list plain values with spaces between, as in `from 4 8 16`");
    }
    if (std::ranges::count(hole_.values, value.text) > 0) {
      mistake(value, fmt::format("{} is listed twice", value.text), "list each value once");
    }
    if (hole_.values.size() == kMostValues) {
      fail(Code::Limit, fmt::format("a hole may list {} values", kMostValues), value.loc, "list fewer");
    }
    hole_.values.push_back(value.text);
    if (const std::optional<int64_t> number = small_positive_number(value.text)) hole_.numbers.push_back(*number);
  }

  void take_listed_values() {
    if (at_default()) mistake(words_[next_], "expected a value before `default`");
    take_listed_value();
    while (next_ < words_.size() && !at_default()) take_listed_value();
    if (hole_.numbers.size() != hole_.values.size()) hole_.numbers.clear();
    const Word* wanted = take_default();
    if (wanted == nullptr) return;
    hole_.default_value = static_cast<size_t>(std::ranges::find(hole_.values, wanted->text) - hole_.values.begin());
    if (hole_.default_value == hole_.values.size()) {
      mistake(*wanted, fmt::format("{} is not among the values of '{}'", wanted->text, hole_.name),
              fmt::format("choose from {}", fmt::join(hole_.values, ", ")));
    }
  }

  static int64_t dividend(const Word& word, const AxisMeasure& measure) {
    if (const std::optional<int64_t> number = small_positive_number(word.text)) return *number;
    if (word.text.find('.') == std::string::npos || is_digit(word.text[0])) {
      mistake(word, fmt::format("expected OP.AXIS, $HOLE or a whole number from 1 to {}", kLargestDividend));
    }
    const int64_t extent = measure(word);
    if (extent > kLargestDividend) {
      fail(Code::Limit, fmt::format("'{}' has {} points; a hole may divide {}", word.text, extent, kLargestDividend),
           word.loc, "list the values with `from`");
    }
    return std::max<int64_t>(extent, 1);
  }

  void take_divisors(const AxisMeasure& measure) {
    const Word& word = take("OP.AXIS, $HOLE or a number");
    int64_t default_whole = 0;
    if (word.text.starts_with('$')) {
      hole_.divides = find_hole(word, std::string_view(word.text).substr(1), earlier_);
      const Hole& outer = earlier_[*hole_.divides];
      if (outer.numbers.empty()) {
        mistake(word, fmt::format("not all the values of '{}' are numbers from 1 to {}", outer.name, kLargestDividend),
                "list the values with `from`");
      }
      hole_.numbers = divisors_of(outer.numbers);
      default_whole = outer.numbers[outer.default_value];
    } else {
      default_whole = dividend(word, measure);
      hole_.numbers = divisors_of({default_whole});
    }
    if (hole_.numbers.size() > kMostValues) {
      fail(Code::Limit,
           fmt::format("'{}' would have {} values; the limit is {}", hole_.name, hole_.numbers.size(), kMostValues),
           word.loc, "list the values with `from`");
    }
    // Not an exact value, so that one template serves every size.
    const int64_t most = take_default_size();
    for (size_t position = 0; position < hole_.numbers.size(); ++position) {
      hole_.values.push_back(std::to_string(hole_.numbers[position]));
      if (hole_.numbers[position] <= most && hole_.allows(position, default_whole)) hole_.default_value = position;
    }
  }

  int64_t take_default_size() {
    const Word* wanted = take_default();
    if (wanted == nullptr) return 1;
    const std::optional<int64_t> size = small_positive_number(wanted->text);
    if (!size) mistake(*wanted, fmt::format("expected a whole number from 1 to {}", kLargestDividend));
    return *size;
  }

  const std::vector<Word>& words_;
  const std::vector<Hole>& earlier_;
  size_t next_ = 1;
  Hole hole_;
};

}  // namespace

Hole parse_hole(const Step& line, const std::vector<Hole>& earlier, const AxisMeasure& measure) {
  return HoleParser(line, earlier).parse(measure);
}

std::string replace_holes(const Word& word, const std::vector<Hole>& holes,
                          const std::function<std::string(size_t)>& value_of) {
  std::string text;
  std::string_view rest = word.text;
  for (size_t mark = rest.find('$'); mark != std::string_view::npos; mark = rest.find('$')) {
    text += rest.substr(0, mark);
    rest.remove_prefix(mark + 1);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, is_name_byte));
    text += value_of(find_hole(word, name, holes));
    rest.remove_prefix(name.size());
  }
  return text += rest;
}

}  // namespace tw
