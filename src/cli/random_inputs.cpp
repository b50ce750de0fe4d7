#include "cli/random_inputs.h"

#include <algorithm>
#include <random>

#include "cli/integer_plan.h"

namespace tw {
namespace {

Interval measure_range(const Buffer& tensor, const std::byte* data) {
  const int64_t count = element_count(tensor);
  if (count == 0) return {0, 0};
  Interval range = {.lowest = INT64_MAX, .highest = INT64_MIN};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t value = load_scalar(tensor->type, data + i * bytes_of(tensor->type)).integer;
    range = {.lowest = std::min(range.lowest, value), .highest = std::max(range.highest, value)};
  }
  return range;
}

template <typename Draw>
void fill(const Buffer& tensor, std::byte* data, const Draw& draw) {
  const int64_t count = element_count(tensor);
  for (int64_t i = 0; i < count; ++i) store_scalar(tensor->type, data + i * bytes_of(tensor->type), draw(i));
}

// The standard fixes an engine's numbers but not a distribution's, so these two map the numbers themselves.

void fill_reals(const Buffer& tensor, std::byte* data, std::mt19937_64& engine) {
  fill(tensor, data,
       [&](int64_t) { return round_real(tensor->type, static_cast<double>(engine() >> 11U) * 0x1p-52 - 1); });
}

void fill_integers(const Buffer& tensor, std::byte* data, std::mt19937_64& engine, const IntegerPlan& plan) {
  const Interval range = plan.range;
  const auto choices = static_cast<uint64_t>(range.highest - range.lowest) + 1;
  const auto draw = [&](int64_t) { return Scalar{range.lowest + static_cast<int64_t>(engine() % choices)}; };
  const int64_t count = element_count(tensor);
  if (!plan.ascending || count < 2) {
    fill(tensor, data, draw);
    return;
  }
  // Offsets that reach both ends make the kernel visit all of its data.
  std::vector<int64_t> values = {range.lowest, range.highest};
  for (int64_t i = 2; i < count; ++i) values.push_back(draw(i).integer);
  std::ranges::sort(values);
  fill(tensor, data, [&](int64_t i) { return Scalar{values[static_cast<size_t>(i)]}; });
}

}  // namespace

void fill_random(const Program& program, std::span<std::byte* const> data, const std::vector<bool>& given) {
  std::vector<Buffer> random_integers;
  std::map<Buffer, Interval> given_ranges;
  for (size_t i = 0; i < given.size(); ++i) {
    const Buffer& tensor = program.parameters[i];
    if (is_integer(tensor->type) && !given[i]) random_integers.push_back(tensor);
  }
  for (size_t i = 0; i < given.size() && !random_integers.empty(); ++i) {
    const Buffer& tensor = program.parameters[i];
    if (is_integer(tensor->type) && given[i]) given_ranges[tensor] = measure_range(tensor, data[i]);
  }
  const std::map<Buffer, IntegerPlan> plans = plan_integers(program, random_integers, std::move(given_ranges));
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i]) continue;
    const Buffer& tensor = program.parameters[i];
    std::mt19937_64 engine(i);
    if (is_float(tensor->type)) {
      fill_reals(tensor, data[i], engine);
    } else {
      fill_integers(tensor, data[i], engine, is_integer(tensor->type) ? plans.at(tensor) : IntegerPlan{{0, 1}});
    }
  }
}

}  // namespace tw
