#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/constant_bounds.h"
#include "tile/fusion.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// A reduction inside another needs a buffer over the outer one's axes too. It stays in place when it is so short that
/// the buffer would cost more than it does, or when the buffer would be too large even for one row of the result.
constexpr int64_t kShortestNestedReduction = 8;
constexpr int64_t kLargestNestedRow = int64_t{1} << 22;
/// A triangular product is done as a whole one, with zeros, when each element of the triangle is used this often.
constexpr int64_t kFewestUsesOfTriangle = 16;
/// Inside a loop, less work than this is done sooner where it stands.
constexpr int64_t kFewestTermsInLoop = 64;

/// Only open sizes make a triangle's side longer, and a buffer for the longest would be of no use.
constexpr int64_t kLongestVaryingAxis = int64_t{1} << 26;

using Domain = std::vector<Axis>;

bool has_constant_bounds(const Expr& expr) {
  if (expr.op() != Op::Reduce || !is_fixed_in_call(expr[1]) || !is_fixed_in_call(expr[2])) return false;
  // The position in an empty range is -1, which the two passes that find a position would not give.
  const Interval terms = simplify(expr[2] - expr[1])->range;
  return (expr[2] - expr[1])->range.is_bounded() && (terms.lowest >= 1 || !is_arg_reduction(expr->reduction));
}

std::vector<Expr> indices_of(const Domain& domain) {
  std::vector<Expr> indices;
  for (const Axis& axis : domain) indices.push_back(axis.index);
  return indices;
}

Domain used_by(const Expr& expr, Domain domain) {
  std::erase_if(domain, [&](const Axis& axis) { return !uses(expr, axis.index); });
  return domain;
}

/// Appends an axis for the bound index of `reduction`, and gives the body in terms of it.
Expr open_reduction(const Expr& reduction, AxisKind kind, Domain& axes) {
  axes.push_back(make_axis(reduction[0]->name, maximum(reduction[2] - reduction[1], index_constant(0)), kind));
  return substitute_and_simplify(reduction[3], {{reduction[0], axes.back().index + reduction[1]}});
}

/// Whether `expr` may be evaluated at every point of `axes`, whatever guards it had.
bool is_safe_over(const Expr& expr, Domain axes) {
  if (is_safe_without_guards(expr)) return true;
  const std::vector<Expr> reductions = collect(expr, Op::Reduce);
  if (contains(expr, Op::Checked) || !std::ranges::all_of(reductions, has_constant_bounds)) return false;
  for (const Expr& reduction : reductions) {
    if (reduction[1]->range.lowest < 0 || std::ranges::count(axes, reduction[0], &Axis::index) > 0) return false;
    axes.push_back({.index = reduction[0], .extent = reduction[2]});
  }
  return std::ranges::all_of(collect(expr, Op::Load),
                             [&](const Expr& access) { return is_in_range_over(access, axes); });
}

class Extractor {
 public:
  /// `loops` are the indices of the loops around the block.
  Extractor(TileBlock& block, ExprSet loops, NameSupply& names, bool fills_triangles)
      : block_(block), loops_(std::move(loops)), names_(names), fills_triangles_(fills_triangles) {}

  void run() {
    std::vector<TileStatement> statements = std::exchange(block_.statements, {});
    for (TileStatement& statement : statements) {
      auto* op = std::get_if<TileOp>(&statement.node);
      if (op != nullptr && contains(op->value, Op::Reduce)) {
        owner_ = op;
        opened_.clear();
        op->value = extract_from(with_fixed_windows(op->value), op->axes);
      }
      for (TileBlock* inner : blocks_of(statement)) {
        ExprSet loops = loops_;
        if (const auto* loop = std::get_if<TileLoop>(&statement.node)) loops.insert(loop->index);
        Extractor(*inner, std::move(loops), names_, fills_triangles_).run();
      }
      for_each_op(statement, [&](const TileOp& writer) {
        for (const Expr& stale : std::exchange(readers_[writer.target->buffer], {})) known_.erase(stale);
      });
      block_.statements.push_back(std::move(statement));
    }
  }

 private:
  Expr extract_from(const Expr& value, const Domain& domain) {
    ExprMap<Expr> results;
    std::array<ExprSet, 2> seen;
    find(value, domain, false, seen, results);
    return substitute(value, results);
  }

  void find(const Expr& expr, const Domain& domain, bool guarded, std::array<ExprSet, 2>& seen,
            ExprMap<Expr>& results) {
    if (!contains(expr, Op::Reduce) || results.contains(expr) || !seen.at(guarded ? 1 : 0).insert(expr).second) return;
    const Expr product = fills_triangles_ ? as_whole_product(expr, domain) : Expr();
    if (const Expr& whole = product ? product : expr; can_extract(whole, domain, guarded)) {
      results[expr] = extract(whole, used_by(whole, domain));
      return;
    }
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      const bool may_be_skipped = (expr.op() == Op::Select && i > 0) || (expr.op() == Op::Reduce && i == 3);
      find(expr[i], domain, guarded || may_be_skipped, seen, results);
    }
  }

  /// A triangular sum of products with constant bounds and a guard on one factor, if that makes it a contraction.
  static Expr as_whole_product(const Expr& expr, const Domain& domain) {
    if (expr.op() != Op::Reduce || expr->reduction != ReduceKind::Sum || expr[3].op() != Op::Mul) return {};
    Expr whole = over_its_hull(expr);
    if (!whole || (whole[2]->range.highest + 1) / 2 > simplify(expr[2] - expr[1])->range.highest) return {};
    TileOp trial{.axes = as_parallel(used_by(whole, domain)),
                 .reduction = plain_reduction(ReduceKind::Sum, expr.type())};
    const auto reuses_triangle = [&](const Axis& axis) {
      return axis.largest_extent() >= kFewestUsesOfTriangle && !uses(expr[2] - expr[1], axis.index);
    };
    if (std::ranges::none_of(trial.axes, reuses_triangle)) return {};
    const Expr term = open_reduction(whole, AxisKind::Reduce, trial.axes);
    trial.value = guard_one_factor(term, trial.axes);
    return trial.value && is_contraction(trial) ? whole : Expr();
  }

  [[nodiscard]] bool can_extract(const Expr& expr, const Domain& domain, bool guarded) const {
    const bool has_order = std::ranges::count(owner_->axes, AxisKind::Ordered, &Axis::kind) > 0;
    if (!has_constant_bounds(expr) || (has_order && reads(expr, owner_->target->buffer))) return false;
    const auto may_skip_it = [&](const Axis& axis) { return !is_steady(axis) && !uses(expr, axis.index); };
    const Domain used = used_by(expr, domain);
    if ((guarded || std::ranges::any_of(domain, may_skip_it)) && !is_safe_over(expr, used)) return false;
    const auto has_no_length = [](const Axis& axis) {
      return !is_fixed_in_call(axis.extent) && axis.largest_extent() > kLongestVaryingAxis;
    };
    if (std::ranges::any_of(used, has_no_length)) return false;
    const auto is_inner = [&](const Var& var) { return !loops_.contains(var); };
    if (std::ssize(used) != std::ranges::count_if(free_vars(expr), is_inner)) return false;
    if (!loops_.empty() && !pays_in_loop(expr, used)) return false;
    if (std::ranges::all_of(used, [](const Axis& axis) { return axis.kind == AxisKind::Parallel; })) return true;
    int64_t row = 1;
    for (size_t i = used.front().kind == AxisKind::Parallel ? 1 : 0; i < used.size(); ++i) {
      row = saturating_mul(row, usual_extent(used[i]));
    }
    const bool is_reused = used.size() < count_long_axes(domain);
    return row <= kLargestNestedRow && (is_reused || usual_count(expr[2] - expr[1]) >= kShortestNestedReduction);
  }

  static bool pays_in_loop(const Expr& reduction, const Domain& used) {
    int64_t terms = 1;
    for (Expr inner = reduction; has_constant_bounds(inner); inner = inner[3])
      terms = saturating_mul(terms, std::max<int64_t>(usual_count(inner[2] - inner[1]), 0));
    for (const Axis& axis : used) terms = saturating_mul(terms, usual_extent(axis));
    return terms >= kFewestTermsInLoop;
  }

  static size_t count_long_axes(const Domain& domain) {
    return static_cast<size_t>(
        std::ranges::count_if(domain, [](const Axis& axis) { return axis.largest_extent() > 1; }));
  }

  /// A load of the reduction's result, at the indices of `domain`.
  Expr extract(const Expr& reduction, const Domain& domain) {
    if (is_arg_reduction(reduction->reduction)) return extract_position(reduction, domain);
    const Expr key = canonical(reduction, domain);
    if (const auto found = known_.find(key); found != known_.end()) return load(found->second, indices_of(domain));
    Domain axes = as_parallel(domain);
    Expr body = reduction;
    std::optional<ScalarType> factor_type;
    while (has_constant_bounds(body) && body->reduction == reduction->reduction) {
      factor_type = body->factor_type;
      body = open(body, AxisKind::Reduce, axes);
    }
    const Expr zero_padded = reduction->reduction == ReduceKind::Sum ? guard_one_factor(body, axes) : Expr();
    Expr result = define(name_of(reduction->reduction), axes, zero_padded ? zero_padded : body, reduction->reduction,
                         factor_type);
    // A skipped term differs from a zero factor only when the other factor is not finite, and then the sum is NaN.
    if (zero_padded && is_float(body.type())) return select(call(Op::IsNan, {result}), reduction, result);
    if (std::ranges::all_of(domain, is_steady)) {
      known_[key] = result->buffer;
      for (const Expr& access : collect(key, Op::Load)) readers_[access->buffer].push_back(key);
    }
    return result;
  }

  /// `a * b if c else 0` as `(a if c else 0) * b`, which is a product again; nothing if the term has another form.
  static Expr guard_one_factor(const Expr& term, const Domain& axes) {
    if (term.op() != Op::Select || contains(term, Op::Reduce)) return {};
    const Expr zero = integer_constant(term.type(), 0);
    const bool inverted = term[1] == zero;
    const Expr& product = term[inverted ? 2 : 1];
    if (term[inverted ? 1 : 2] != zero || product.op() != Op::Mul) return {};
    const auto widens = [&](const Expr& factor) {
      return used_by(select(term[0], factor, zero), axes).size() > used_by(factor, axes).size();
    };
    for (size_t side = 0; side < 2; ++side) {
      if (widens(product[side]) || !is_safe_over(product[1 - side], axes)) continue;
      return (inverted ? select(term[0], zero, product[side]) : select(term[0], product[side], zero)) *
             product[1 - side];
    }
    return {};
  }

  /// The first index at which the body equals its extreme. If that is NaN, no number equals it.
  Expr extract_position(const Expr& reduction, const Domain& domain) {
    Domain axes = as_parallel(domain);
    Expr candidate = open(reduction, AxisKind::Parallel, axes);
    // Both passes must see the same bits, which two evaluations of a sum of products need not give.
    if (arithmetic_cost(candidate) > 0 || contains(candidate, Op::Reduce))
      candidate = define("candidate", axes, candidate, std::nullopt);
    axes.back().kind = AxisKind::Reduce;
    const ReduceKind kind = reduction->reduction == ReduceKind::ArgMin ? ReduceKind::Min : ReduceKind::Max;
    Expr is_extreme = equal(candidate, define(name_of(kind), axes, candidate, kind));
    if (is_float(candidate.type())) is_extreme = either(is_extreme, call(Op::IsNan, {candidate}));
    const ScalarType type = axes.back().largest_extent() <= INT32_MAX ? ScalarType::I32 : ScalarType::I64;
    const Expr position = select(is_extreme, cast(type, axes.back().index), cast(type, axes.back().extent));
    return cast(ScalarType::I64, define(name_of(reduction->reduction), axes, position, ReduceKind::Min)) + reduction[1];
  }

  Expr open(const Expr& reduction, AxisKind kind, Domain& axes) {
    Expr body = open_reduction(reduction, kind, axes);
    opened_.push_back({.name = axes.back().name, .value = simplify(axes.back().index + reduction[1])});
    return body;
  }

  /// Axes start at 0, and the kernel's indices need not.
  [[nodiscard]] std::vector<SourceIndex> source_indices_over(const Domain& axes) const {
    std::vector<SourceIndex> indices = owner_->indices;
    indices.insert(indices.end(), opened_.begin(), opened_.end());
    const auto is_in_scope = [&](const Var& var) {
      return loops_.contains(var) || std::ranges::count(axes, var, &Axis::index) > 0;
    };
    std::erase_if(indices, [&](const SourceIndex& index) {
      const auto variables = free_vars(index.value);
      return !std::ranges::all_of(variables, is_in_scope);
    });
    return indices;
  }

  static Domain as_parallel(Domain domain) {
    for (Axis& axis : domain) axis.kind = AxisKind::Parallel;
    return domain;
  }

  /// Emits an operation onto a new buffer over the parallel axes, and gives the load of its element.
  Expr define(std::string_view suffix, const Domain& axes, const Expr& value, std::optional<ReduceKind> kind,
              std::optional<ScalarType> factor_type = std::nullopt) {
    const Expr inner = extract_from(value, axes);
    BufferNode buffer{.name = names_.claim(owner_->name + "_" + std::string(suffix)), .type = value.type()};
    std::vector<Expr> subscripts;
    for (const Axis& axis : axes) {
      if (axis.kind != AxisKind::Parallel) continue;
      buffer.shape.push_back(is_fixed_in_call(axis.extent) ? axis.extent : index_constant(axis.largest_extent()));
      subscripts.push_back(axis.index);
    }
    const Expr element = load(make_buffer(std::move(buffer)), std::move(subscripts));
    TileOp op{.name = element->buffer->name, .axes = axes, .target = element, .value = inner};
    if (kind) {
      op.reduction = plain_reduction(*kind, value.type());
      op.reduction->factor_type = factor_type;
    }
    op.indices = source_indices_over(axes);
    renew_axes(op);
    block_.locals.push_back(element->buffer);
    block_.statements.push_back({std::move(op)});
    return element;
  }

  /// Equal for two reductions that differ only in the names of their indices.
  Expr canonical(const Expr& reduction, const Domain& domain) {
    ExprMap<Expr> renamed;
    for (const Axis& axis : domain) renamed[axis.index] = placeholder(renamed.size(), axis.extent);
    for (const Expr& inner : collect(reduction, Op::Reduce)) renamed[inner[0]] = placeholder(renamed.size(), inner[2]);
    return substitute(reduction, renamed);
  }

  Var placeholder(size_t position, const Expr& end) {
    const Expr key = is_fixed_in_call(end) ? end : index_constant(end->range.highest);
    Var& var = placeholders_[{position, key->fingerprint}];
    if (!var) var = make_var("_");
    return var;
  }

  TileBlock& block_;
  ExprSet loops_;
  const TileOp* owner_ = nullptr;
  NameSupply& names_;
  bool fills_triangles_;
  std::vector<SourceIndex> opened_;  // of the owner's reductions
  ExprMap<Buffer> known_;
  std::unordered_map<Buffer, std::vector<Expr>> readers_;  // among the keys of `known_`
  std::map<std::pair<size_t, Fingerprint>, Var> placeholders_;
};

}  // namespace

void extract_reductions(TileProgram& program, bool fills_triangles) {
  NameSupply names = names_in(program);
  Extractor(program.body, {}, names, fills_triangles).run();
}

}  // namespace tw
