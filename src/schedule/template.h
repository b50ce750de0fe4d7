#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schedule/hole.h"
#include "schedule/step.h"

namespace tw {

struct Target;
struct TileProgram;

/// For each hole, the position of a value among its `values`.
using HoleChoice = std::vector<size_t>;

/// A schedule whose `choose` lines declare holes, which its steps use as `$NAME`. Without any, its space has one point.
///
///     choose rows dividing C.i default 64
///     choose unrolled dividing $rows
///     split C.i by $rows as outer
///     unroll C.i by $unrolled
///
/// The space is known without trying a point of it, and so it includes those whose steps will be refused.
class ScheduleTemplate {
 public:
  /// `program` is as fusion leaves it. A mistake in a hole or in its use is a `schedule` error at that word.
  ScheduleTemplate(const Schedule& lines, const TileProgram& program, const Target& target);

  [[nodiscard]] const std::vector<Hole>& holes() const { return holes_; }
  [[nodiscard]] HoleChoice defaults() const;
  /// How many choices there are, saturating.
  [[nodiscard]] int64_t space() const;
  /// A different choice for each index from 0 up to `space()`.
  [[nodiscard]] HoleChoice choice_at(int64_t index) const;
  /// False where a value does not divide that of the hole which it must.
  [[nodiscard]] bool contains(const HoleChoice& choice) const;

  /// Plain steps, whose words keep their places in the template's text.
  [[nodiscard]] Schedule fill(const HoleChoice& choice) const;
  /// Applies those steps and returns them. A refusal notes the values of the holes.
  Schedule apply_to(TileProgram& program, const HoleChoice& choice, const Target& target) const;

 private:
  std::vector<Hole> holes_;
  Schedule steps_;
};

}  // namespace tw
