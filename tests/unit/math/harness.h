#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "expr/expr.h"
#include "target/target.h"

namespace tw {

/// A processor with a fused multiply-add and conversions of `f16`, or one with neither.
CpuDescription test_cpu(bool modern);

/// An expression of one or two variables, expanded for a processor and flattened so that it evaluates quickly.
class Expansion {
 public:
  Expansion(const Expr& expr, const std::vector<Var>& parameters, const CpuDescription& cpu);
  /// `op` applied to as many variables of `type` as it takes.
  static Expansion of_call(Op op, ScalarType type, const CpuDescription& cpu);

  Scalar evaluate(Scalar a, Scalar b = {});
  double operator()(double a, double b = 0) { return evaluate(Scalar::of_real(a), Scalar::of_real(b)).real(); }

  /// Whether the last evaluation's result came through a branch that calls the C library.
  [[nodiscard]] bool called_library() const { return steps_.back().called_library; }
  /// Whether any step of the last evaluation gave a subnormal number.
  [[nodiscard]] bool met_subnormal() const;

 private:
  struct Step {
    Op op;
    ScalarType type;
    ScalarType operand_type;
    std::array<size_t, 3> operands;
    Scalar value;
    bool called_library = false;
  };

  void run(Step& step) const;

  std::vector<Step> steps_;  // a blank one that unused operands name, the two parameters, then the nodes
};

/// How far `got` is from `want`, in units in the last place of `type`. A wrong sign, even of a zero, a wrong NaN and an
/// inexact zero or infinity are infinitely far.
double ulp_error(ScalarType type, double got, long double want);

/// Zeros, infinities, NaN, small whole numbers and the ends of the normal and subnormal ranges, with both signs.
std::vector<double> special_values(ScalarType type);

/// `centre` rounded to `type`, and `count` neighbours on each side.
std::vector<double> neighbourhood(ScalarType type, long double centre, int count);

/// Seeded values of a float type, the same with every standard library.
class Sampler {
 public:
  explicit Sampler(ScalarType type) : type_(type) {}

  uint64_t bits() { return engine_(); }
  double any();
  double between(double low, double high);

 private:
  ScalarType type_;
  std::mt19937_64 engine_{1};
};

}  // namespace tw
