#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "schedule/step.h"

namespace tw {

/// What a `choose` line declares.
struct Hole {
  std::string name;
  SourceLoc loc;
  std::vector<std::string> values;
  std::vector<int64_t> numbers;   // the values as numbers; empty unless all are whole numbers that have divisors
  std::optional<size_t> divides;  // an earlier hole: this one takes only the values that divide that one's
  size_t default_value = 0;       // a position in `values`

  /// Whether its value at `position` may go with the value `whole` of the hole that it divides.
  [[nodiscard]] bool allows(size_t position, int64_t whole) const { return whole % numbers[position] == 0; }
};

/// Gives the extent of the axis that a word names as `OP.AXIS`.
using AxisMeasure = std::function<int64_t(const Word&)>;

/// Reads a `choose` line.
Hole parse_hole(const Step& line, const std::vector<Hole>& earlier, const AxisMeasure& measure);

/// The text of a word, with what `value_of` gives for a hole's position in place of each `$NAME`.
std::string replace_holes(const Word& word, const std::vector<Hole>& holes,
                          const std::function<std::string(size_t)>& value_of);

}  // namespace tw
