#include "program/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <numeric>
#include <random>

#include "program/real_enclosure.h"
#include "program/reference.h"
#include "program/zeroed_memory.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr size_t kMostCorners = 256;
// Vector tails and partial tiles lie within this many elements of an end.
constexpr int64_t kEndLength = 64;
// Neighbours share most of what they are computed from, so the random sample is taken in runs.
constexpr int64_t kRunLength = 16;
constexpr size_t kMostSuspectsOfAKind = 32;
constexpr int64_t kMostScannedElements = 1 << 25;
// Comparing an element takes about as long as this many steps.
constexpr int64_t kComparisonEffort = 6;

std::string value_text(ScalarType type, Scalar value) {
  if (type == ScalarType::Bool) return value.integer != 0 ? "true" : "false";
  if (type == ScalarType::U64) return std::to_string(static_cast<uint64_t>(value.integer));
  if (!is_float(type)) return std::to_string(value.integer);
  return type == ScalarType::F64 ? fmt::format("{}", value.real())
                                 : fmt::format("{}", static_cast<float>(value.real()));
}

bool holds(ScalarType type, const Enclosure& expected, Scalar got) {
  if (!is_float(type)) return got.integer >= expected.low.integer && got.integer <= expected.high.integer;
  if (std::isnan(got.real())) return expected.may_be_nan;
  return got.real() >= expected.low.real() && got.real() <= expected.high.real();
}

bool is_undecided(ScalarType type, const Enclosure& expected) {
  const Enclosure whole = anything(type);
  return expected.low.integer == whole.low.integer && expected.high.integer == whole.high.integer;
}

/// A finite range of floats as a middle and a distance that reaches halfway to the first values outside.
struct Tolerance {
  double middle = 0;
  double distance = 0;
};

std::optional<Tolerance> tolerance_of(ScalarType type, const Enclosure& expected) {
  const double low = expected.low.real();
  const double high = expected.high.real();
  if (!is_float(type) || !std::isfinite(high - low) || low == high) return std::nullopt;
  const double middle = std::midpoint(low, high);
  return Tolerance{.middle = middle, .distance = std::max(high - middle, middle - low) + ulp_at(type, middle) / 2};
}

[[noreturn]] void fail_mismatch(const Buffer& tensor, Coordinates at, const Enclosure& expected, Scalar got) {
  std::string element;
  for (const int64_t coordinate : at) element += (element.empty() ? "[" : ", ") + std::to_string(coordinate);
  if (!element.empty()) element += "]";
  const ScalarType type = tensor->type;
  const std::string low = value_text(type, expected.low);
  const std::string high = value_text(type, expected.high);
  std::string wanted = low == high ? low + " with a tolerance of 0" : fmt::format("from {} to {}", low, high);
  if (const std::optional<Tolerance> tolerance = tolerance_of(type, expected)) {
    wanted = fmt::format("{} with a tolerance of {:.3g}", value_text(type, Scalar::of_real(tolerance->middle)),
                         tolerance->distance);
  }
  fail(Code::Mismatch,
       fmt::format("{}{} is wrong: got {}, expected {}", tensor->name, element, value_text(type, got), wanted),
       tensor->loc,
       "rounding cannot explain this, so it is a bug in Tilewright: please report it with the kernel, its sizes and "
       "its schedule");
}

/// Gives the values that the element may have, of which `got` must be one.
Enclosure require_possible(const Buffer& tensor, TensorState& state, Coordinates at, Scalar got) {
  Enclosure expected = state.element(at);
  if (is_float(tensor->type)) expected = enclose_cast(tensor->type, ScalarType::F64, expected);
  if (!holds(tensor->type, expected, got)) fail_mismatch(tensor, at, expected, got);
  return expected;
}

/// Checks the elements of one tensor, the likeliest to be wrong first, until all are done or its effort is spent.
class TensorChecker {
 public:
  TensorChecker(const Buffer& tensor, const std::byte* data, Reference& reference, Verification& verification)
      : tensor_(tensor),
        extents_(extents_of(tensor)),
        strides_(extents_.size()),
        count_(element_count(tensor)),
        got_(tensor, data),
        expected_(reference.final_state(tensor)),
        reference_(reference),
        verification_(verification),
        done_(allocate_zeroed(count_ / 8 + 1, 1, tensor)),
        at_(extents_.size()) {
    std::exclusive_scan(extents_.rbegin(), extents_.rend(), strides_.rbegin(), int64_t{1}, std::multiplies());
  }

  void run(int64_t budget, std::mt19937_64& random) {
    // The first element may have to run whole loops, which the others then share.
    check(count_ - 1);
    const int64_t start = effort();
    const std::vector<int64_t> corners = find_corners(random);
    check_each(corners, start + 4 * budget);
    const int64_t rest = effort();
    check_each(find_suspects(), rest + budget / 10);
    check_each(find_ends(), rest + budget / 4);
    check_edges(corners, rest + budget * 3 / 4, random);
    in_random_order((count_ - 1) / kRunLength + 1, rest + budget, random, [&](int64_t run) {
      for (int64_t i = run * kRunLength; i < std::min((run + 1) * kRunLength, count_); ++i) {
        if (effort() < rest + budget) check(i);
      }
    });
  }

  [[nodiscard]] int64_t effort() const { return reference_.effort() + own_effort_; }

 private:
  void locate(int64_t position) {
    for (size_t i = at_.size(); i-- > 0;) {
      at_[i] = position % extents_[i];
      position /= extents_[i];
    }
  }

  void check(int64_t position) {
    ++own_effort_;
    std::byte& flags = done_.get()[position / 8];
    const std::byte flag = std::byte{1} << (position % 8);
    if ((flags & flag) != std::byte{0}) return;
    flags |= flag;
    own_effort_ += kComparisonEffort;
    locate(position);
    const ScalarType type = tensor_->type;
    const Scalar got = got_.element(at_).low;
    const Enclosure expected = require_possible(tensor_, expected_, at_, got);
    ++(is_undecided(type, expected) ? verification_.undecided_elements : verification_.checked_elements);
    const std::optional<Tolerance> tolerance = tolerance_of(type, expected);
    if (!tolerance || std::isnan(got.real())) return;
    const double share = std::fabs(got.real() - tolerance->middle) / tolerance->distance;
    verification_.worst_share = std::max(verification_.worst_share, share);
  }

  void check_each(const std::vector<int64_t>& positions, int64_t effort_limit) {
    for (const int64_t position : positions) {
      if (effort() < effort_limit) check(position);
    }
  }

  /// Visits each number below `count` once. Steps of the golden ratio spread any first part of them evenly.
  template <typename Visit>
  void in_random_order(int64_t count, int64_t effort_limit, std::mt19937_64& random, const Visit& visit) {
    if (count == 0) return;
    auto step = static_cast<int64_t>(static_cast<double>(count) * (std::numbers::phi - 1));
    while (std::gcd(step, count) != 1) ++step;
    auto number = static_cast<int64_t>(random() % static_cast<uint64_t>(count));
    for (int64_t i = 0; i < count && effort() < effort_limit; ++i) {
      visit(number);
      number = (number + step) % count;
    }
  }

  [[nodiscard]] std::vector<int64_t> find_corners(std::mt19937_64& random) const {
    std::vector<int64_t> corners = {0};
    for (size_t i = extents_.size(); i-- > 0;) {
      const int64_t across = (extents_[i] - 1) * strides_[i];
      const size_t known = corners.size();
      for (size_t corner = 0; corner < known && across > 0; ++corner) {
        if (known < kMostCorners) {
          corners.push_back(corners[corner] + across);
        } else if (corner > 0 && random() % 2 == 0) {
          corners[corner] += across;
        }
      }
    }
    return corners;
  }

  /// The elements next to the first one and the last one, along each dimension.
  [[nodiscard]] std::vector<int64_t> find_ends() const {
    std::vector<int64_t> ends;
    for (int64_t distance = 1; distance < kEndLength; ++distance) {
      for (size_t i = 0; i < extents_.size(); ++i) {
        if (distance >= extents_[i]) continue;
        ends.push_back(count_ - 1 - distance * strides_[i]);
        ends.push_back(distance * strides_[i]);
      }
    }
    return ends;
  }

  void check_edges(const std::vector<int64_t>& corners, int64_t effort_limit, std::mt19937_64& random) {
    // Every element of a vector is on its edge, and the random sample takes them faster.
    if (std::ranges::count(extents_, count_) > 0) return;
    const int64_t spokes = std::reduce(extents_.begin(), extents_.end());
    in_random_order(saturating_mul(spokes, std::ssize(corners)), effort_limit, random, [&](int64_t number) {
      const int64_t corner = corners[static_cast<size_t>(number / spokes)];
      int64_t coordinate = number % spokes;
      size_t dimension = 0;
      while (coordinate >= extents_[dimension]) coordinate -= extents_[dimension++];
      locate(corner);
      check(corner + (coordinate - at_[dimension]) * strides_[dimension]);
    });
  }

  /// Elements that look as if nothing had written them: the largest, some that are not finite, and some zeros. Finding
  /// them costs little beside computing even a few elements.
  std::vector<int64_t> find_suspects() {
    std::vector<int64_t> suspects = {0};
    std::vector<int64_t> zeros;
    double largest = 0;
    Box whole{.first = std::vector<int64_t>(extents_.size()), .last = extents_};
    for (int64_t& last : whole.last) --last;
    std::vector<int64_t> at = whole.first;
    for (int64_t position = 0; position < std::min(count_, kMostScannedElements); ++position, whole.advance(at)) {
      const Scalar value = got_.element(at).low;
      const double size = std::fabs(is_float(tensor_->type) ? value.real() : static_cast<double>(value.integer));
      if (!std::isfinite(size)) {
        if (suspects.size() <= kMostSuspectsOfAKind) suspects.push_back(position);
      } else if (size > largest) {
        largest = size;
        suspects[0] = position;
      } else if (size == 0 && zeros.size() < kMostSuspectsOfAKind) {
        zeros.push_back(position);
      }
    }
    suspects.insert(suspects.end(), zeros.begin(), zeros.end());
    return suspects;
  }

  Buffer tensor_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> strides_;  // of positions, which count elements in row-major order
  int64_t count_;
  StoredTensor got_;
  TensorState& expected_;
  Reference& reference_;
  Verification& verification_;
  ZeroedMemory done_;  // a bit for each position
  std::vector<int64_t> at_;
  int64_t own_effort_ = 0;
};

}  // namespace

Verification verify(const Program& program, std::span<const std::byte* const> before,
                    std::span<const std::byte* const> after, Processor processor, uint64_t seed, int64_t effort) {
  Reference reference(program, before, processor == Processor::Gpu);
  return verify(program, reference, after, seed, effort);
}

double verify_element(Reference& reference, const Buffer& tensor, std::span<const int64_t> at, Scalar got) {
  const Enclosure expected = require_possible(tensor, reference.final_state(tensor), at, got);
  const auto [low, high] = std::pair(expected.low, expected.high);
  if (is_float(tensor->type)) return low.real() < high.real() ? high.real() - low.real() : 0;
  const bool is_any = tensor->type != ScalarType::Bool && is_undecided(tensor->type, expected);
  return is_any ? HUGE_VAL : static_cast<double>(high.integer) - static_cast<double>(low.integer);
}

Verification verify(const Program& program, Reference& reference, std::span<const std::byte* const> after,
                    uint64_t seed, int64_t effort) {
  ensure(after.size() == program.parameters.size() + program.results.size(), "each tensor has one address");
  std::vector<Buffer> tensors = program.parameters;
  tensors.insert(tensors.end(), program.results.begin(), program.results.end());
  std::vector<size_t> outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]->role != BufferRole::Input && element_count(tensors[i]) > 0) outputs.push_back(i);
  }
  Verification verification;
  std::mt19937_64 random(seed);
  for (const size_t output : outputs) {
    verification.total_elements += element_count(tensors[output]);
    TensorChecker(tensors[output], after[output], reference, verification).run(effort / std::ssize(outputs), random);
  }
  return verification;
}

}  // namespace tw
