#include "schedule/recipes/leeway.h"

#include <algorithm>

#include "schedule/hole.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr const char* kUsual = "usual";

}  // namespace

int64_t Leeway::scale(std::string_view role, int64_t value, std::initializer_list<int> percents) const {
  if (holes_ == nullptr) return value;
  std::vector<std::string> values;
  for (const int percent : percents) values.push_back(std::to_string(percent) + "%");
  const auto usual = static_cast<size_t>(std::ranges::find(percents, 100) - percents.begin());
  const int percent = percents.begin()[ask(role, std::move(values), usual)];
  return percent == 100 ? value : std::max<int64_t>(saturating_add(saturating_mul(value, percent), 50) / 100, 1);
}

bool Leeway::flip(std::string_view role, bool value) const {
  return holes_ != nullptr && ask(role, {kUsual, "opposite"}, 0) == 1 ? !value : value;
}

std::optional<int> Leeway::pick(std::string_view role, const std::vector<int>& numbers) const {
  if (holes_ == nullptr || numbers.empty()) return std::nullopt;
  std::vector<std::string> values = {kUsual};
  for (const int number : numbers) values.push_back(std::to_string(number));
  const size_t position = ask(role, std::move(values), 0);
  return position == 0 ? std::nullopt : std::optional(numbers[position - 1]);
}

size_t Leeway::ask(std::string_view role, std::vector<std::string> values, size_t usual) const {
  std::string name = subject_ + std::string(role);
  const auto given = holes_->values.find(name);
  const auto found = given == holes_->values.end() ? values.end() : std::ranges::find(values, given->second);
  const size_t position = found == values.end() ? usual : static_cast<size_t>(found - values.begin());
  if (is_worth_tuning_ && holes_->asked != nullptr && std::ranges::count(*holes_->asked, name, &Hole::name) == 0)
    holes_->asked->push_back({.name = std::move(name), .values = std::move(values), .default_value = usual});
  return position;
}

}  // namespace tw
