#include "tune/cost_model.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "support/digest.h"

namespace tw {
namespace {

/// Fitting takes the cube of this, and must stay well below the time of a trial.
constexpr size_t kMostSamples = 120;
constexpr size_t kMostForeignSamples = 60;
/// Of one measurement, as a share of the time.
constexpr double kNoise = 0.04;
constexpr double kLeastNoiseVariance = 0.01;
/// How alike another shape's times are at best, and how fast that fades with the square of the distance.
constexpr double kForeignLikeness = 0.85;
constexpr double kFading = 0.1;
/// Of the variance, the share that each hole causes on its own, whatever the others are.
constexpr double kSeparateShare = 0.4;
constexpr int kWeightSteps = 2;
constexpr double kLargestWeightStep = 0.4;

/// The base 2 logarithm of `32` or `50%`.
std::optional<double> magnitude_of(std::string_view value) {
  if (value.ends_with('%')) value.remove_suffix(1);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size() || number < 0) return std::nullopt;
  return std::log2(std::max(static_cast<double>(number), 0.5));
}

double place_of(const std::string& value, bool is_numeric) {
  return is_numeric ? magnitude_of(value).value_or(0) : static_cast<double>(digest(value) >> 12U);
}

double dot(const std::vector<double>& a, const std::vector<double>& b, size_t count) {
  return std::transform_reduce(a.begin(), a.begin() + static_cast<ptrdiff_t>(count), b.begin(), 0.0);
}

double shape_likeness(const std::vector<double>& a, const std::vector<double>& b) {
  if (a == b) return 1;
  const size_t count = std::max(a.size(), b.size());
  double squares = 0;
  for (size_t i = 0; i < count; ++i) squares += std::pow((a.empty() ? 0 : a[i]) - (b.empty() ? 0 : b[i]), 2);
  return kForeignLikeness * std::exp(-kFading * squares / static_cast<double>(count));
}

}  // namespace

CostModel::CostModel(const HoleSpace& space)
    : space_(space),
      usual_weight_(std::min(1.0, 3 / std::max(static_cast<double>(space.holes().size()), 1.0))),
      weights_(space.holes().size(), usual_weight_) {
  for (const Hole& hole : space.holes()) {
    Scale& scale = scales_.emplace_back();
    scale.is_numeric =
        std::ranges::all_of(hole.values, [](const std::string& value) { return magnitude_of(value).has_value(); });
    for (const std::string& value : hole.values) scale.places.push_back(place_of(value, scale.is_numeric));
    scale.span = std::max(std::ranges::max(scale.places) - std::ranges::min(scale.places), 2.0);
  }
}

void CostModel::add(const HoleValues& values, double relative, std::vector<double> shape) {
  Sample& sample = all_.emplace_back(Sample{.shape = std::move(shape), .relative = relative > 0 ? relative : HUGE_VAL});
  for (size_t position = 0; position < scales_.size(); ++position) {
    const Hole& hole = space_.holes()[position];
    const auto found = values.find(hole.name);
    sample.places.push_back(place_of(found != values.end() ? found->second : hole.values[hole.default_value],
                                     scales_[position].is_numeric));
  }
}

void CostModel::fit() {
  choose_samples();
  for (int step = 0; step < kWeightSteps; ++step) {
    factorise();
    adjust_weights();
  }
  factorise();
  // The model's own estimate, since the best measurement is likely a lucky one.
  best_score_ = -HUGE_VAL;
  for (size_t i = 0; i < used_.size(); ++i) {
    if (used_[i].shape.empty()) best_score_ = std::max(best_score_, scores_[i] - noise_ * coefficients_[i]);
  }
  if (best_score_ == -HUGE_VAL) best_score_ = 0;
}

double CostModel::expected_gain(const HoleChoice& choice) const {
  Sample point;
  for (size_t hole = 0; hole < choice.size(); ++hole) point.places.push_back(scales_[hole].places[choice[hole]]);
  std::vector<double> shared(used_.size());
  std::ranges::transform(used_, shared.begin(), [&](const Sample& sample) { return covariance(point, sample); });
  const double lead = dot(shared, coefficients_, used_.size()) - best_score_;
  solve_lower(shared);
  const double doubt = std::sqrt(std::max(1 - dot(shared, shared, used_.size()), 1e-9));
  const double z = lead / doubt;
  return lead * std::erfc(-z / std::numbers::sqrt2) / 2 +
         doubt * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
}

/// Neighbouring sizes are alike, but never wholly: one may divide an extent that the other does not.
double CostModel::gap(size_t hole, double a, double b) const {
  if (a == b) return 0;
  const double distance = (a - b) / scales_[hole].span;
  return scales_[hole].is_numeric ? 0.05 + 8 * distance * distance : 0.5;
}

CostModel::Likeness CostModel::likeness(const Sample& a, const Sample& b) const {
  double distance = 0;
  double separate = 0;
  for (size_t hole = 0; hole < weights_.size(); ++hole) {
    const double own = gap(hole, a.places[hole], b.places[hole]);
    distance += weights_[hole] * own;
    separate += 1 / (1 + 3 * own);
  }
  const double of_shapes = shape_likeness(a.shape, b.shape);
  return {.joint = (1 - kSeparateShare) * of_shapes * std::exp(-distance),
          .separate = kSeparateShare * of_shapes * separate / static_cast<double>(weights_.size())};
}

double CostModel::covariance(const Sample& a, const Sample& b) const {
  const auto [joint, separate] = likeness(a, b);
  return joint + separate;
}

void CostModel::choose_samples() {
  used_.clear();
  std::vector<Sample> sorted = all_;
  std::ranges::stable_sort(sorted, {}, &Sample::relative);
  for (const bool is_foreign : {true, false}) {
    std::vector<Sample> group;
    std::ranges::copy_if(sorted, std::back_inserter(group),
                         [&](const Sample& one) { return one.shape.empty() != is_foreign; });
    // The fastest half, and an even spread of the others.
    const size_t room = std::min(is_foreign ? kMostForeignSamples : kMostSamples - used_.size(), group.size());
    const size_t half = room / 2;
    for (size_t i = 0; i < room; ++i)
      used_.push_back(group[i < half ? i : half + (i - half) * (group.size() - half) / (room - half)]);
  }
  // The root of the speed, so that the model spends little on telling the slow from the hopeless.
  const double fastest = sorted.empty() || sorted.front().relative == HUGE_VAL ? 1 : sorted.front().relative;
  scores_.clear();
  for (const Sample& sample : used_) scores_.push_back(std::sqrt(fastest / sample.relative));
  const double count = std::max(static_cast<double>(scores_.size()), 1.0);
  const double mean = std::reduce(scores_.begin(), scores_.end()) / count;
  for (double& score : scores_) score -= mean;
  const double deviation = std::max(std::sqrt(dot(scores_, scores_, scores_.size()) / count), kNoise);
  for (double& score : scores_) score /= deviation;
  noise_ = kLeastNoiseVariance + std::pow(kNoise / 2 / deviation, 2);
}

void CostModel::factorise() {
  factor_.assign(used_.size(), {});
  for (size_t row = 0; row < used_.size(); ++row) {
    std::vector<double>& own = factor_[row];
    own.resize(row + 1);
    for (size_t column = 0; column < row; ++column)
      own[column] =
          (covariance(used_[row], used_[column]) - dot(own, factor_[column], column)) / factor_[column][column];
    own[row] = std::sqrt(std::max(1 + noise_ - dot(own, own, row), noise_));
  }
  coefficients_ = scores_;
  solve(coefficients_);
}

/// One step up the likelihood of the scores, with each weight's logarithm drawn towards the usual one.
void CostModel::adjust_weights() {
  std::vector<double> slopes(weights_.size());
  for (size_t row = 0; row < used_.size(); ++row) {
    std::vector<double> inverse(used_.size());
    inverse[row] = 1;
    solve(inverse);
    for (size_t column = 0; column < row; ++column) {
      const double pull =
          (coefficients_[row] * coefficients_[column] - inverse[column]) * likeness(used_[row], used_[column]).joint;
      for (size_t hole = 0; hole < weights_.size(); ++hole)
        slopes[hole] -= pull * weights_[hole] * gap(hole, used_[row].places[hole], used_[column].places[hole]);
    }
  }
  for (size_t hole = 0; hole < weights_.size(); ++hole) {
    const double slope = slopes[hole] - 2 * std::log(weights_[hole] / usual_weight_);
    weights_[hole] *= std::exp(kLargestWeightStep * std::tanh(slope / 2));
  }
}

void CostModel::solve_lower(std::vector<double>& values) const {
  for (size_t row = 0; row < values.size(); ++row)
    values[row] = (values[row] - dot(factor_[row], values, row)) / factor_[row][row];
}

void CostModel::solve(std::vector<double>& values) const {
  solve_lower(values);
  for (size_t row = values.size(); row-- > 0;) {
    values[row] /= factor_[row][row];
    for (size_t column = 0; column < row; ++column) values[column] -= factor_[row][column] * values[row];
  }
}

}  // namespace tw
