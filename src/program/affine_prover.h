#pragma once

#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "expr/expr.h"

namespace tw {

/// The values of the indices at which some code runs: those of any of `parents`, or all without one, that also meet
/// `limit`. Several parents stand for an expression that is shared.
struct Domain {
  struct Range {
    Var index;
    Expr begin;
    Expr end;
  };
  struct Guard {
    Expr condition;
    bool holds = true;
  };
  std::vector<const Domain*> parents;
  std::variant<std::monostate, Range, Guard> limit;
};

struct Verdict {
  enum class Kind : uint8_t { InRange, OutOfRange, Undecided };
  Kind kind = Kind::Undecided;
  std::vector<std::pair<Var, int64_t>> indices;  // OutOfRange: the first values of the access's indices that fail
  int64_t value = 0;                             // OutOfRange: the subscript there

  /// With open sizes, the kind is never OutOfRange, and holds for the sizes that do not meet this condition.
  Expr failing_sizes;
  bool always_fails = false;  // whenever the access is made at all
};

/// Decides affine subscripts with isl, in bounded time. It remembers domains by address, so they must outlive it.
class AffineProver {
 public:
  AffineProver();
  ~AffineProver();
  AffineProver(const AffineProver&) = delete;
  AffineProver& operator=(const AffineProver&) = delete;

  /// Whether one subscript of the Load `access` is within its extent all over `domain`, whatever the data.
  Verdict decide(const Domain& domain, const Expr& access, size_t dimension, std::span<const Var> open_sizes = {});

 private:
  class Session;
  std::unique_ptr<Session> session_;
  int exhausted_budgets_ = 0;
};

}  // namespace tw
