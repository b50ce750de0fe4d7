#pragma once

#include <string>

#include "tune/tune.h"

namespace tw {

/// Turns progress into text to print: a bar that redraws itself on a terminal, and elsewhere a line now and then.
class ProgressText {
 public:
  /// `columns` is the terminal's width, or 0 where there is none.
  explicit ProgressText(int columns) : columns_(columns) {}

  /// Empty when there is nothing new to say.
  std::string update(const Progress& progress);
  /// Takes the bar away.
  [[nodiscard]] std::string finish() const;

 private:
  int columns_;
  double shown_at_ = -1e9;
  double shown_best_ = 0;
};

std::string describe(const TuneReport& report);

/// An SVG of each trial's time, and of the best so far.
std::string plot(const TuneReport& report);

}  // namespace tw
