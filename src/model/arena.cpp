#include "model/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "support/integer.h"

namespace tw::model {

int64_t ArenaPlan::total_bytes() const {
  return std::accumulate(slot_bytes.begin(), slot_bytes.end(), int64_t{0}, saturating_add);
}

ArenaPlan plan_arena(const Steps& steps, bool is_on_host) {
  constexpr size_t kNone = SIZE_MAX;
  ArenaPlan plan{.slot_of = std::vector<size_t>(steps.values.size(), kNone)};
  std::vector<size_t> last_use(steps.values.size());
  for (size_t at = 0; at < steps.steps.size(); ++at) {
    for (const size_t value : steps.steps[at].values) last_use[value] = at;
  }
  for (const size_t output : steps.outputs) last_use[output] = kNone;
  std::multimap<int64_t, size_t> vacant;
  const auto place = [&](size_t value) {
    const int64_t bytes =
        round_up(std::clamp<int64_t>(steps.values[value].type.bytes(), 1, INT64_MAX / 2), kCacheLineBytes);
    // The smallest that is large enough, or else the largest, which grows.
    auto slot = vacant.lower_bound(bytes);
    if (slot == vacant.end() && !vacant.empty()) --slot;
    plan.slot_of[value] = slot == vacant.end() ? plan.slot_bytes.size() : slot->second;
    plan.slot_bytes.resize(std::max(plan.slot_bytes.size(), plan.slot_of[value] + 1));
    plan.slot_bytes[plan.slot_of[value]] = std::max(plan.slot_bytes[plan.slot_of[value]], bytes);
    if (slot != vacant.end()) vacant.erase(slot);
  };
  for (size_t input = 0; input < steps.inputs && !is_on_host; ++input) place(input);
  for (size_t at = 0; at < steps.steps.size(); ++at) {
    const std::vector<size_t>& values = steps.steps[at].values;
    if (!is_on_host || last_use[values.back()] != kNone) place(values.back());
    for (const size_t value : values) {
      if (last_use[value] != at || plan.slot_of[value] == kNone) continue;
      vacant.emplace(plan.slot_bytes[plan.slot_of[value]], plan.slot_of[value]);
      // A step may take one value twice.
      last_use[value] = steps.steps.size();
    }
  }
  return plan;
}

}  // namespace tw::model
