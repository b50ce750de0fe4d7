#pragma once

#include "compile/record_key.h"
#include "schedule/hole_space.h"
#include "tune/compilation.h"

namespace tw {

/// What is being tuned.
struct Problem : Compilation {
  HoleSpace space;
  Record blank;

  explicit Problem(Compilation compilation)
      : Compilation(std::move(compilation)), space(holes()), blank(blank_record(program, passing, options)) {}

  /// The recipes' holes are left out where they keep their own decisions, as other sizes may lack them.
  [[nodiscard]] HoleValues values_of(const HoleChoice& choice) const {
    HoleValues values = space.values_of(choice);
    for (const Hole& hole : space.holes()) {
      if (!options.schedule && values[hole.name] == hole.values[hole.default_value]) values.erase(hole.name);
    }
    return values;
  }
};

}  // namespace tw
