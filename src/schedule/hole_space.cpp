#include "schedule/hole_space.h"

#include <algorithm>

#include "support/integer.h"

namespace tw {
namespace {

/// Holes that divide others form trees. This counts their choices, and numbers them.
class ChoiceCounter {
 public:
  explicit ChoiceCounter(const std::vector<Hole>& holes) : holes_(holes), below_(holes.size()) {
    for (size_t hole = 0; hole < holes.size(); ++hole) below_[hole].assign(holes[hole].values.size(), 1);
    for (size_t hole = holes.size(); hole-- > 0;) {
      const std::optional<size_t> outer = holes[hole].divides;
      if (!outer) total_ = saturating_mul(total_, count(hole, 0));
      for (size_t value = 0; outer && value < below_[*outer].size(); ++value)
        below_[*outer][value] = saturating_mul(below_[*outer][value], count(hole, holes[*outer].numbers[value]));
    }
  }

  [[nodiscard]] int64_t total() const { return total_; }

  [[nodiscard]] HoleChoice choice_at(int64_t index) const {
    HoleChoice choice;
    std::vector<int64_t> left;  // for each hole, the part of the index that those which divide it have yet to take
    for (size_t hole = 0; hole < holes_.size(); ++hole) {
      const std::optional<size_t> outer = holes_[hole].divides;
      const int64_t whole = outer ? holes_[*outer].numbers[choice[*outer]] : 0;
      int64_t& source = outer ? left[*outer] : index;
      int64_t digit = source % count(hole, whole);
      source /= count(hole, whole);
      size_t value = 0;
      for (; digit >= count(hole, whole, value); ++value) digit -= count(hole, whole, value);
      choice.push_back(value);
      left.push_back(digit);
    }
    return choice;
  }

 private:
  /// The choices for a hole and those below it, where the hole that it divides, if any, is `whole`.
  [[nodiscard]] int64_t count(size_t hole, int64_t whole) const {
    int64_t sum = 0;
    for (size_t value = 0; value < below_[hole].size(); ++value) sum = saturating_add(sum, count(hole, whole, value));
    return sum;
  }

  [[nodiscard]] int64_t count(size_t hole, int64_t whole, size_t value) const {
    return !holes_[hole].divides || holes_[hole].allows(value, whole) ? below_[hole][value] : 0;
  }

  const std::vector<Hole>& holes_;
  std::vector<std::vector<int64_t>> below_;  // for each value of each hole, the choices for those that divide it
  int64_t total_ = 1;
};

}  // namespace

HoleChoice HoleSpace::defaults() const {
  HoleChoice choice(holes_.size());
  std::ranges::transform(holes_, choice.begin(), &Hole::default_value);
  return choice;
}

int64_t HoleSpace::space() const { return ChoiceCounter(holes_).total(); }

HoleChoice HoleSpace::choice_at(int64_t index) const {
  const ChoiceCounter counter(holes_);
  ensure(index >= 0 && index < counter.total(), "an index outside a space");
  return counter.choice_at(index);
}

bool HoleSpace::contains(const HoleChoice& choice) const {
  if (choice.size() != holes_.size()) return false;
  for (size_t position = 0; position < holes_.size(); ++position) {
    const Hole& hole = holes_[position];
    if (choice[position] >= hole.values.size()) return false;
    if (hole.divides && !hole.allows(choice[position], holes_[*hole.divides].numbers[choice[*hole.divides]]))
      return false;
  }
  return true;
}

std::optional<HoleChoice> HoleSpace::find(const HoleValues& values) const {
  HoleChoice choice = defaults();
  for (const auto& [name, value] : values) {
    const auto hole = std::ranges::find(holes_, name, &Hole::name);
    if (hole == holes_.end()) return std::nullopt;
    choice[static_cast<size_t>(hole - holes_.begin())] =
        static_cast<size_t>(std::ranges::find(hole->values, value) - hole->values.begin());
  }
  return contains(choice) ? std::optional(choice) : std::nullopt;
}

HoleValues HoleSpace::values_of(const HoleChoice& choice) const {
  HoleValues values;
  for (size_t hole = 0; hole < holes_.size(); ++hole) values[holes_[hole].name] = holes_[hole].values[choice[hole]];
  return values;
}

}  // namespace tw
