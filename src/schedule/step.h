#pragma once

#include <string>
#include <vector>

#include "support/diagnostic.h"

namespace tw {

struct Word {
  std::string text;
  SourceLoc loc;
};

/// One line of a schedule: a verb and its arguments, such as `split C.i by 96 as rows`. docs/schedules.md lists them.
struct Step {
  std::vector<Word> words;
};

using Schedule = std::vector<Step>;

/// Splits text into steps and words. What the words mean is checked when a step is applied.
Schedule parse_schedule(std::string_view text);
std::string to_string(const Schedule& schedule);

}  // namespace tw
