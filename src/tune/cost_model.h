#pragma once

#include <vector>

#include "schedule/hole_space.h"

namespace tw {

/// Learns the time of a choice from those that were measured, at this shape and at others: a Gaussian process over the
/// holes' values, with a learned weight for each hole. A search has tens of samples, from which boosted trees learn
/// little, and it needs to know where the model is unsure.
class CostModel {
 public:
  explicit CostModel(const HoleSpace& space);

  /// `relative` is a time over the automatic schedule's, or 0 for a failure. `shape` holds the base 2 logarithms of the
  /// extents over those being tuned, and is empty for those themselves.
  void add(const HoleValues& values, double relative, std::vector<double> shape = {});
  void fit();

  /// By how much a choice is expected to beat the best so far, in the model's own units.
  [[nodiscard]] double expected_gain(const HoleChoice& choice) const;

 private:
  struct Scale {
    bool is_numeric = false;
    double span = 1;
    std::vector<double> places;  // of its values
  };

  struct Sample {
    std::vector<double> places;  // one for each hole
    std::vector<double> shape;
    double relative = 0;
  };

  struct Likeness {
    double joint = 0;
    double separate = 0;
  };

  [[nodiscard]] Likeness likeness(const Sample& a, const Sample& b) const;
  [[nodiscard]] double gap(size_t hole, double a, double b) const;
  [[nodiscard]] double covariance(const Sample& a, const Sample& b) const;
  void choose_samples();
  void factorise();
  void adjust_weights();
  void solve_lower(std::vector<double>& values) const;
  void solve(std::vector<double>& values) const;

  const HoleSpace& space_;
  std::vector<Scale> scales_;
  double usual_weight_;
  std::vector<double> weights_;
  std::vector<Sample> all_;

  // What `fit` leaves.
  std::vector<Sample> used_;
  std::vector<double> scores_;  // of mean 0 and variance 1; higher is faster
  double noise_ = 0;
  std::vector<std::vector<double>> factor_;  // Cholesky's, of the covariances
  std::vector<double> coefficients_;
  double best_score_ = 0;
};

}  // namespace tw
