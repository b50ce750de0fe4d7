#include "program/tally.h"

#include <algorithm>
#include <limits>

#include "program/real_enclosure.h"

namespace tw {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A blocked sum passes a term through at most this many additions in its block, and then one for each other block.
constexpr double kLongestBlock = 4096;
constexpr double kShortestBlock = 1024;
// More roundings, for terms that are rescaled as an earlier reduction is moved across this one.
constexpr double kRescalings = 8;
// Roundings that do not conspire add up like a random walk. This multiple of the root of their number, each at its
// largest, is at least 7 standard deviations.
constexpr double kRandomWalk = 4;

}  // namespace

void Tally::add(const Enclosure& term) {
  const double low = term.low.real();
  const double high = term.high.real();
  may_be_nan_ = may_be_nan_ || term.may_be_nan;
  is_reduced_ = is_reduced_ || term.is_reduced;
  if (!std::isfinite(high - low)) {
    is_nan_ = is_nan_ || std::isnan(low);
    has_plus_infinity_ = has_plus_infinity_ || low == kInfinity;
    has_minus_infinity_ = has_minus_infinity_ || high == -kInfinity;
  }
  low_ += low;
  high_ += high;
  gains_ += std::max(high, 0.0);
  losses_ -= std::min(low, 0.0);
  peak_ = std::max({peak_, high_, -low_});
  lanes_[static_cast<size_t>(count_) % lanes_.size()] += static_cast<float>(high);
  ++count_;
}

/// Each addition errs by at most half an ulp of its result, so a term that passes through `depth` of them bounds the
/// error by `depth` half-ulps of the largest partial sum.
double Tally::rounding_error(ScalarType type, Order order) const {
  if (count_ <= 1) return 0;
  const auto additions = static_cast<double>(count_ - 1);
  // A matrix instruction carries one total through all its terms, and cuts each sum short: a whole ulp, not half.
  double depth = order == Order::Blocked && !truncates_
                     ? std::min(additions, kLongestBlock + additions / kShortestBlock)
                     : additions;
  if (is_reduced_) depth += kRescalings;
  // Only an order that sorts the terms by sign reaches `extreme`. A schedule cannot see the data, so roundings may all
  // lean one way only on the partial sums of blocks and lanes; any other order gets the random walk.
  const double extreme = std::max(gains_, losses_);
  double lane_mass = 0;
  for (const float lane : lanes_) lane_mass += std::fabs(lane);
  const double ordinary = 2 * peak_ + lane_mass / 2;
  const FloatFormat& format = format_of(type);
  const double unit = format.epsilon / (truncates_ ? 1 : 2) * (1 + depth * format.epsilon);
  const double compiled = std::fmin(unit * depth * extreme,  //
                                    unit * depth * ordinary + unit * kRandomWalk * std::sqrt(depth) * extreme);
  const double own = additions * format_of(ScalarType::F64).epsilon / 2 * peak_;
  // Unrounded products, and terms wider than the type, can underflow; a matrix instruction may flush a subnormal sum.
  return compiled + own + (extreme > 0 ? additions * format.tiniest / (truncates_ ? format.epsilon : 1) : 0);
}

Enclosure Tally::total(ScalarType type, Order order) const {
  if (is_nan_ || (has_plus_infinity_ && has_minus_infinity_)) return exactly(type, Scalar::of_real(kNan));
  const FloatFormat& format = format_of(type);
  const double limit = format.largest / (1 + static_cast<double>(count_) * format.epsilon);
  const bool may_overflow_up = gains_ > limit;
  const bool may_overflow_down = losses_ > limit;
  if (has_plus_infinity_ || has_minus_infinity_) {
    Enclosure result = exactly(type, Scalar::of_real(has_plus_infinity_ ? kInfinity : -kInfinity));
    result.may_be_nan = may_be_nan_ || (may_overflow_up && may_overflow_down);
    return result;
  }
  const double error = rounding_error(type, order);
  if ((may_overflow_up && may_overflow_down) || !std::isfinite(error)) return anything(type);
  const double low = may_overflow_down ? -kInfinity : round_real(type, low_ - error).real();
  const double high = may_overflow_up ? kInfinity : round_real(type, high_ + error).real();
  // The sign of a zero depends on whether the sum starts from 0 or from its first term.
  return {.low = Scalar::of_real(low == 0 && count_ > 0 ? -0.0 : low),
          .high = Scalar::of_real(high == 0 ? 0.0 : high),
          .may_be_nan = may_be_nan_,
          .is_reduced = true};
}

ProductTally::ProductTally(ScalarType type) : type_(type), product_(exactly(type, Scalar::of_real(1))) {}

void ProductTally::multiply(const Enclosure& factor) {
  product_ = enclose(Op::Mul, type_, product_, factor);
  const double low = std::fabs(factor.low.real());
  const double high = std::fabs(factor.high.real());
  if (std::isfinite(low + high)) growth_ *= std::max({low, high, 1.0});
  if (low + high > 0) shrinkage_ *= std::min({low, high, 1.0});
  ++count_;
}

Enclosure ProductTally::total() const {
  const FloatFormat& format = format_of(type_);
  const double drift = 1 + count_ * format.epsilon;
  if (growth_ * drift > format.largest) return anything(type_);
  Enclosure result = count_ > 1 ? widen(type_, product_, 2 * count_ * drift) : product_;
  if (shrinkage_ < drift * format.tiniest / format.epsilon) {
    if (!std::isfinite(result.high.real() - result.low.real())) return anything(type_);
    const double lost_to_underflow = count_ * format.tiniest * growth_;
    result.low = round_real(type_, result.low.real() - lost_to_underflow);
    result.high = round_real(type_, result.high.real() + lost_to_underflow);
  }
  result.is_reduced = true;
  return result;
}

}  // namespace tw
