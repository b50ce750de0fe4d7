#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "schedule/hole.h"
#include "schedule/hole_values.h"

namespace tw {

/// For each hole, the position of a value among its `values`.
using HoleChoice = std::vector<size_t>;

/// The ways to fill some holes. It is known without trying a point of it, so it includes those whose steps will be
/// refused. Without any hole it has one point.
class HoleSpace {
 public:
  HoleSpace() = default;
  explicit HoleSpace(std::vector<Hole> holes) : holes_(std::move(holes)) {}

  [[nodiscard]] const std::vector<Hole>& holes() const { return holes_; }
  [[nodiscard]] HoleChoice defaults() const;
  /// How many choices there are, saturating.
  [[nodiscard]] int64_t space() const;
  /// A different choice for each index from 0 up to `space()`.
  [[nodiscard]] HoleChoice choice_at(int64_t index) const;
  /// False where a value does not divide that of the hole which it must.
  [[nodiscard]] bool contains(const HoleChoice& choice) const;
  /// A hole that is not named takes its default. Nothing if the space has no such point.
  [[nodiscard]] std::optional<HoleChoice> find(const HoleValues& values) const;
  [[nodiscard]] HoleValues values_of(const HoleChoice& choice) const;

 protected:
  std::vector<Hole> holes_;
};

}  // namespace tw
