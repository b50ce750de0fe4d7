#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "schedule/hole_values.h"

namespace tw {

struct Hole;

/// The holes of the recipes, which are the decisions that a tuner may overrule.
struct RecipeHoles {
  HoleValues values;                   // a hole that is absent keeps the recipe's own decision
  std::vector<Hole>* asked = nullptr;  // gains each hole that is worth tuning, as a recipe comes to it
};

/// The holes of one operation, or of the whole program. A value is relative to what the recipe's model decided, so
/// later decisions still adapt to earlier ones, and a choice carries over to other sizes.
class Leeway {
 public:
  /// One that changes nothing.
  Leeway() = default;
  Leeway(const RecipeHoles& holes, std::string subject, bool is_worth_tuning)
      : holes_(&holes), subject_(std::move(subject)), is_worth_tuning_(is_worth_tuning) {}

  [[nodiscard]] bool is_worth_tuning() const { return is_worth_tuning_; }

  /// `value` times one of `percents`, which ascend and hold 100. It is at least 1, unless it is left as it is.
  [[nodiscard]] int64_t scale(std::string_view role, int64_t value,
                              std::initializer_list<int> percents = {25, 50, 100, 200, 400}) const;
  /// `value`, or its opposite.
  [[nodiscard]] bool flip(std::string_view role, bool value) const;
  /// One of `numbers`, or nothing to leave the decision to the recipe.
  [[nodiscard]] std::optional<int> pick(std::string_view role, const std::vector<int>& numbers) const;

 private:
  [[nodiscard]] size_t ask(std::string_view role, std::vector<std::string> values, size_t usual) const;

  const RecipeHoles* holes_ = nullptr;
  std::string subject_;
  bool is_worth_tuning_ = false;
};

}  // namespace tw
