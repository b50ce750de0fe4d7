#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schedule/hole_space.h"
#include "schedule/step.h"

namespace tw {

struct Target;
struct TileProgram;

/// A schedule whose `choose` lines declare holes, which its steps use as `$NAME`.
///
///     choose rows dividing C.i default 64
///     choose unrolled dividing $rows
///     split C.i by $rows as outer
///     unroll C.i by $unrolled
class ScheduleTemplate : public HoleSpace {
 public:
  /// `program` is as fusion leaves it. A mistake in a hole or in its use is a `schedule` error at that word.
  ScheduleTemplate(const Schedule& lines, const TileProgram& program, const Target& target);

  /// Plain steps, whose words keep their places in the template's text.
  [[nodiscard]] Schedule fill(const HoleChoice& choice) const;
  /// Applies those steps and returns them. A refusal notes the values of the holes.
  Schedule apply_to(TileProgram& program, const HoleChoice& choice, const Target& target) const;

 private:
  Schedule steps_;
};

}  // namespace tw
