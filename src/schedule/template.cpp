#include "schedule/template.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "schedule/apply.h"
#include "schedule/hand_schedule.h"
#include "schedule/lookup.h"

namespace tw {
namespace {

/// The verb is never a hole.
auto arguments_of(auto& step) { return std::span(step.words).subspan(1); }

bool uses_hole(const Step& step) {
  return std::ranges::any_of(arguments_of(step),
                             [](const Word& word) { return word.text.find('$') != std::string::npos; });
}

/// Measures axes as the steps before the first use of a hole leave them, so that no choice can change an extent.
class SettledProgram {
 public:
  SettledProgram(const TileProgram& program, const Target& target) : original_(program), target_(target) {}

  /// `steps` are all those above the word's line.
  int64_t extent_of(const Word& word, const Schedule& steps) {
    if (!program_) program_ = original_;
    for (; applied_ < steps.size() && !uses_hole(steps[applied_]); ++applied_)
      apply(*program_, steps[applied_], target_);
    const std::span<const Step> unsettled = std::span(steps).subspan(applied_);
    const auto names_axis = [&](const Step& step) {
      return std::ranges::count(step.words, word.text, &Word::text) > 0;
    };
    try {
      if (std::ranges::none_of(unsettled, names_axis)) return look_up(word.text);
    } catch (const Error& error) {
      if (unsettled.empty()) fail(Code::Schedule, error.diagnostic().message, word.loc, error.diagnostic().hint);
    }
    const int line = unsettled.front().words.front().loc.line;
    fail(Code::Schedule,
         fmt::format("the extent of '{}' cannot be known here, after line {} has used a hole", word.text, line),
         word.loc, fmt::format("move this above line {}, or write `dividing $HOLE` to divide a hole's value", line));
  }

 private:
  int64_t look_up(const std::string& dotted) {
    const size_t dot = dotted.find('.');
    const TileOp& op = find_op(*program_, dotted.substr(0, dot)).op();
    const Axis& axis = op.axes[find_axis(op, dotted.substr(dot + 1))];
    if (axis.extents.empty()) refuse(fmt::format("the extent of '{}' varies", dotted), "list the values with `from`");
    return axis.largest_extent();
  }

  const TileProgram& original_;
  const Target& target_;
  std::optional<TileProgram> program_;
  size_t applied_ = 0;
};

}  // namespace

ScheduleTemplate::ScheduleTemplate(const Schedule& lines, const TileProgram& program, const Target& target) {
  // Empty tensors have left nothing for the steps to name, and a call on them is as ordinary as without a schedule.
  if (program.body.statements.empty()) return;
  SettledProgram settled(program, target);
  std::vector<bool> used;
  const auto mark_used = [&](size_t hole) {
    used[hole] = true;
    return std::string();
  };
  for (const Step& line : lines) {
    if (line.words.front().text == "choose") {
      holes_.push_back(parse_hole(line, holes_, [&](const Word& word) { return settled.extent_of(word, steps_); }));
      used.push_back(false);
    } else {
      for (const Word& word : arguments_of(line)) replace_holes(word, holes_, mark_used);
      steps_.push_back(line);
    }
  }
  for (size_t hole = 0; hole < holes_.size(); ++hole) {
    if (used[hole]) continue;
    fail(Code::Schedule, fmt::format("no step uses the hole '{}'", holes_[hole].name), holes_[hole].loc,
         fmt::format("write ${} where a step should take its value, or remove this line", holes_[hole].name));
  }
}

Schedule ScheduleTemplate::fill(const HoleChoice& choice) const {
  ensure(contains(choice), "a choice outside a template's space");
  Schedule steps = steps_;
  for (Step& step : steps) {
    for (Word& word : arguments_of(step))
      word.text = replace_holes(word, holes_, [&](size_t hole) { return holes_[hole].values[choice[hole]]; });
  }
  return steps;
}

Schedule ScheduleTemplate::apply_to(TileProgram& program, const HoleChoice& choice, const Target& target) const {
  Schedule steps = fill(choice);
  try {
    apply_schedule(program, steps, target);
  } catch (const Error& error) {
    if (holes_.empty()) throw;
    std::vector<std::string> values(holes_.size());
    for (size_t hole = 0; hole < holes_.size(); ++hole)
      values[hole] = fmt::format("{} = {}", holes_[hole].name, holes_[hole].values[choice[hole]]);
    Diagnostic diagnostic = error.diagnostic();
    diagnostic.notes.push_back(fmt::format("the holes are filled with {}", fmt::join(values, ", ")));
    throw Error(std::move(diagnostic));
  }
  return steps;
}

}  // namespace tw
