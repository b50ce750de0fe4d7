#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "schedule/step.h"
#include "schedule/transforms.h"

namespace tw {

/// Takes the words of a step in turn, and refuses one that is not of the expected form.
class StepArguments {
 public:
  StepArguments(const Step& step, std::string_view usage) : words_(step.words), usage_(usage) {}

  [[nodiscard]] bool at_end() const { return next_ == words_.size(); }
  [[nodiscard]] bool at(std::string_view keyword) const { return !at_end() && words_[next_].text == keyword; }

  const std::string& word(std::string_view expected);
  void keyword(std::string_view expected);
  int64_t number(int64_t least = 1);
  /// `by NUMBER`.
  int64_t by(int64_t least = 1);
  /// `OP.PART`.
  AxisName dotted(std::string_view expected);
  AxisName axis() { return dotted("OP.AXIS"); }
  /// A loop or an axis, as `find_level` takes it.
  std::string level() { return word("a loop or OP.AXIS"); }
  std::vector<std::string> levels_until(std::string_view keyword);
  /// `as NAME`.
  std::string new_name();
  std::string new_statement_name(const TileProgram& program);
  /// `as NAME...`.
  std::vector<std::string> new_statement_names(const TileProgram& program, size_t count);
  Digit digit();
  void finish();

  /// Refuses the word that was taken last.
  [[noreturn]] void mistake(std::string message) const;

 private:
  const std::string& plain_name();
  [[nodiscard]] int64_t layout_number(std::string_view text) const;
  [[nodiscard]] std::pair<int64_t, std::string> multiple(std::string_view text) const;

  const std::vector<Word>& words_;
  std::string_view usage_;
  size_t next_ = 1;
};

/// One kind of step.
struct Verb {
  std::string_view name;
  std::string_view usage;
  void (*apply)(TileProgram&, StepArguments&);
};

}  // namespace tw
