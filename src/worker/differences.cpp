#include "worker/differences.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "expr/scalar.h"

namespace tw {
namespace {

constexpr size_t kOfEachKind = 4;
constexpr size_t kRunBytes = 256;

class Highest {
 public:
  void offer(double score, int64_t position) {
    if (score <= entries_.front().first) return;
    entries_.front() = {score, position};
    std::ranges::sort(entries_);
  }

  void add_to(std::vector<int64_t>& positions) const {
    for (const auto& [score, position] : entries_) {
      if (score > 0) positions.push_back(position);
    }
  }

 private:
  std::array<std::pair<double, int64_t>, kOfEachKind> entries_{};
};

double read_number(ScalarType type, const char* address) {
  if (type == ScalarType::F32) {
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }
  const Scalar value = load_scalar(type, reinterpret_cast<const std::byte*>(address));
  return is_float(type) ? value.real() : static_cast<double>(value.integer);
}

}  // namespace

std::vector<int64_t> find_differences(ScalarType type, std::string_view got, std::string_view expected) {
  const auto step = static_cast<size_t>(bytes_of(type));
  Highest absolute;
  Highest relative;
  Highest scattered;
  for (size_t run = 0; run < got.size(); run += kRunBytes) {
    if (got.substr(run, kRunBytes) == expected.substr(run, kRunBytes)) continue;
    for (size_t at = run; at < std::min(run + kRunBytes, got.size()); at += step) {
      const double a = read_number(type, &got[at]);
      const double b = read_number(type, &expected[at]);
      // Integers of 64 bits may differ where their nearest doubles do not.
      const bool is_same = is_float(type) ? a == b || (std::isnan(a) && std::isnan(b))
                                          : got.substr(at, step) == expected.substr(at, step);
      if (is_same) continue;
      const auto position = static_cast<int64_t>(at / step);
      const double gap = std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
      absolute.offer(gap, position);
      relative.offer(gap / (std::abs(a) + std::abs(b)) > 0 ? gap / (std::abs(a) + std::abs(b)) : 1, position);
      scattered.offer(static_cast<double>((at * 0x9E3779B97F4A7C15 >> 32U) + 1), position);
    }
  }
  std::vector<int64_t> positions;
  for (const Highest& kind : {absolute, relative, scattered}) kind.add_to(positions);
  return positions;
}

}  // namespace tw
