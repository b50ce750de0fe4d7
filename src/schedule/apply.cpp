#include "schedule/apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "schedule/lookup.h"
#include "schedule/transforms.h"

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

/// Takes the words of a step in turn, and refuses one that is not of the expected form.
class Arguments {
 public:
  Arguments(const Step& step, std::string_view usage) : words_(step.words), usage_(usage) {}

  [[nodiscard]] bool at_end() const { return next_ == words_.size(); }
  [[nodiscard]] bool at(std::string_view keyword) const { return !at_end() && words_[next_].text == keyword; }

  const std::string& word(std::string_view expected) {
    if (at_end()) mistake(fmt::format("expected {} after this", expected));
    return words_[next_++].text;
  }

  void keyword(std::string_view expected) {
    if (word(fmt::format("`{}`", expected)) != expected) mistake(fmt::format("expected `{}`", expected));
  }

  int64_t number(int64_t least = 1) {
    const std::optional<int64_t> value = parse_number(word("a number"), least, kLargestNumber);
    if (!value) mistake(fmt::format("expected a whole number of at least {}", least));
    return *value;
  }

  /// `OP.PART`.
  AxisName dotted(std::string_view expected) {
    const std::string& text = word(expected);
    const size_t dot = text.find('.');
    if (dot == std::string::npos) mistake(fmt::format("expected {}", expected));
    return {.op = text.substr(0, dot), .axis = text.substr(dot + 1)};
  }

  AxisName axis() { return dotted("OP.AXIS"); }

  std::vector<AxisName> axes_until(std::string_view keyword) {
    std::vector<AxisName> axes = {axis()};
    while (!at_end() && !at(keyword)) axes.push_back(axis());
    return axes;
  }

  /// `as NAME`.
  std::string new_name() {
    keyword("as");
    const std::string& name = word("a name");
    if (name.find_first_of(".'/%*+-") != std::string::npos) mistake("a name cannot hold any of . ' / % * + -");
    return name;
  }

  std::string new_statement_name(const TileProgram& program) {
    std::string name = new_name();
    if (is_statement_name(program, name)) mistake(fmt::format("the name '{}' is taken", name));
    return name;
  }

  Digit digit() {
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

  void finish() {
    if (at_end()) return;
    ++next_;
    mistake("expected the end of the step");
  }

 private:
  [[nodiscard]] int64_t layout_number(std::string_view text) const {
    const std::optional<int64_t> value = parse_number(text, 1, kLargestLayoutNumber);
    if (!value) mistake(fmt::format("expected a whole number from 1 to {} in this dimension", kLargestLayoutNumber));
    return *value;
  }

  [[nodiscard]] std::pair<int64_t, std::string> multiple(std::string_view text) const {
    const size_t star = text.find('*');
    if (star == std::string_view::npos) return {1, std::string(text)};
    return {layout_number(text.substr(0, star)), std::string(text.substr(star + 1))};
  }

  [[noreturn]] void mistake(std::string message) const {
    fail(Code::Schedule, std::move(message), words_[next_ - 1].loc,
         fmt::format("write `{} {}`", words_[0].text, usage_));
  }

  const std::vector<Word>& words_;
  std::string_view usage_;
  size_t next_ = 1;
};

std::vector<std::string> axes_of_one_op(const std::vector<AxisName>& axes) {
  std::vector<std::string> names;
  for (const AxisName& axis : axes) {
    if (axis.op != axes[0].op)
      refuse(fmt::format("'{}' and '{}' are different operations", axes[0].op, axis.op), "name axes of one operation");
    names.push_back(axis.axis);
  }
  return names;
}

void apply_split(TileProgram& program, Arguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("by");
  arguments.keyword("by");
  const int64_t size = arguments.number();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  split(program, axes, size, name);
}

void apply_parallel(TileProgram& program, Arguments& arguments) {
  std::vector<std::string> loops = {arguments.word("a loop")};
  while (!arguments.at_end()) loops.push_back(arguments.word("a loop"));
  parallelize(program, loops);
}

void apply_fuse(TileProgram& program, Arguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("as");
  const std::string name = arguments.new_name();
  arguments.finish();
  fuse_axes(find_op(program, axes[0].op).op(), axes_of_one_op(axes), name);
}

void apply_unfuse(TileProgram& program, Arguments& arguments) {
  const AxisName axis = arguments.axis();
  arguments.keyword("by");
  const int64_t size = arguments.number();
  const std::string name = arguments.new_name();
  arguments.finish();
  unfuse_axis(find_op(program, axis.op).op(), axis.axis, size, name);
}

void apply_reorder(TileProgram& program, Arguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("");
  reorder(find_op(program, axes[0].op).op(), axes_of_one_op(axes));
}

template <void (*Transform)(TileOp&, const std::string&, int64_t)>
void apply_to_axis(TileProgram& program, Arguments& arguments) {
  const AxisName axis = arguments.axis();
  arguments.keyword("by");
  const int64_t count = arguments.number();
  arguments.finish();
  Transform(find_op(program, axis.op).op(), axis.axis, count);
}

void apply_stage(TileProgram& program, Arguments& arguments) {
  const auto [op, operand] = arguments.dotted("OP.OPERAND");
  const std::string name = arguments.new_statement_name(program);
  std::vector<Digit> layout;
  if (!arguments.at_end()) arguments.keyword("layout");
  while (!arguments.at_end()) layout.push_back(arguments.digit());
  stage(program, op, operand, name, layout);
}

void apply_accumulate(TileProgram& program, Arguments& arguments) {
  const std::string op = arguments.word("an operation");
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  accumulate(program, op, name);
}

void apply_factor(TileProgram& program, Arguments& arguments) {
  const AxisName axis = arguments.axis();
  arguments.keyword("by");
  const int64_t size = arguments.number();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  factor(program, axis, size, name);
}

void apply_prefetch(TileProgram& program, Arguments& arguments) {
  const auto [op, tensor] = arguments.dotted("OP.TENSOR");
  arguments.keyword("along");
  const std::string along = arguments.word("an axis or a loop");
  arguments.keyword("by");
  const int64_t distance = arguments.number(0);
  arguments.finish();
  prefetch(program, op, tensor, along, distance);
}

void apply_pair(TileProgram& program, Arguments& arguments) {
  const AxisName axis = arguments.axis();
  arguments.finish();
  pair(find_op(program, axis.op).op(), axis.axis);
}

void apply_overlay(TileProgram& program, Arguments& arguments) {
  const auto [op, tensor] = arguments.dotted("OP.TENSOR");
  arguments.finish();
  overlay(program, op, tensor);
}

void apply_stream(TileProgram& program, Arguments& arguments) {
  const std::string op = arguments.word("an operation");
  arguments.finish();
  stream(find_op(program, op).op());
}

struct Verb {
  std::string_view name;
  std::string_view usage;
  void (*apply)(TileProgram&, Arguments&);
};

constexpr auto kVerbs = std::to_array<Verb>({
    {"split", "OP.AXIS... by SIZE as LOOP", apply_split},
    {"parallel", "LOOP...", apply_parallel},
    {"fuse", "OP.AXIS... as AXIS", apply_fuse},
    {"unfuse", "OP.AXIS by SIZE as AXIS", apply_unfuse},
    {"reorder", "OP.AXIS...", apply_reorder},
    {"vectorize", "OP.AXIS by LANES", apply_to_axis<vectorize>},
    {"unroll", "OP.AXIS by COUNT", apply_to_axis<unroll>},
    {"stage", "OP.OPERAND as NAME [layout DIMENSION...]", apply_stage},
    {"accumulate", "OP as NAME", apply_accumulate},
    {"factor", "OP.AXIS by SIZE as NAME", apply_factor},
    {"overlay", "OP.TENSOR", apply_overlay},
    {"pair", "OP.AXIS", apply_pair},
    {"prefetch", "OP.TENSOR along AXIS_OR_LOOP by DISTANCE", apply_prefetch},
    {"stream", "OP", apply_stream},
});

}  // namespace

void apply(TileProgram& program, const Step& step) {
  const Word& first = step.words.front();
  const auto* verb = std::ranges::find(kVerbs, first.text, &Verb::name);
  if (verb == kVerbs.end()) {
    std::vector<std::string_view> names;
    names.reserve(kVerbs.size());
    for (const Verb& known : kVerbs) names.push_back(known.name);
    fail(Code::Schedule, fmt::format("'{}' is not a step", first.text), first.loc,
         fmt::format("choose from {}", fmt::join(names, ", ")));
  }
  Arguments arguments(step, verb->usage);
  try {
    verb->apply(program, arguments);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    const SourceLoc end = step.words.back().loc;
    if (diagnostic.loc.line == 0) {
      diagnostic.loc = {
          .line = end.line, .column = first.loc.column, .length = end.column + end.length - first.loc.column};
    }
    throw Error(std::move(diagnostic));
  }
}

}  // namespace tw
