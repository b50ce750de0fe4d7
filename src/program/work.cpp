#include "program/work.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>

#include "expr/traverse.h"
#include "program/sizes.h"

namespace tw {
namespace {

/// The elements that a tensor holds in memory: a broadcast dimension has only one.
double stored_elements(const Buffer& tensor) {
  const std::vector<int64_t> extents = extents_of(tensor);
  const std::vector<int64_t> strides = strides_of(tensor);
  double count = 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    count *= static_cast<double>(strides[i] == 0 ? std::min<int64_t>(extents[i], 1) : extents[i]);
  }
  return count;
}

class WorkCounter {
 public:
  /// The operations of `block` when it runs `runs` times.
  double count(const Statements& block, double runs) {
    double operations = 0;
    for (const Statement& statement : block) {
      seen_ = ExprMap<Indices>();
      operations += std::visit([&](const auto& node) { return count(node, runs); }, statement.node);
    }
    return operations;
  }

  double bytes(const Buffer& tensor) {
    const double whole = stored_elements(tensor);
    if (tensor->role == BufferRole::Result) return whole * bytes_of(tensor->type);
    return (std::min(whole, reads_[tensor]) + std::min(whole, writes_[tensor])) * bytes_of(tensor->type);
  }

 private:
  using Indices = std::vector<uint64_t>;  // the serial numbers of those that an expression uses, sorted

  struct Range {
    double trips = 0;
    bool is_loop = false;
  };

  double count(const Definition& definition, double runs) {
    for (size_t i = 0; i < definition.indices.size(); ++i) {
      add_range(definition.indices[i], index_constant(0), definition.tensor->shape[i], {}, false);
    }
    return count(definition.value, runs);
  }

  double count(const Update& update, double runs) {
    double operations = count(update.value, runs);
    Indices used;
    for (const Expr& subscript : update.target->operands) {
      operations += count(subscript, runs);
      merge(used, seen_[subscript]);
    }
    writes_[update.target->buffer] += std::min(runs, points(used, true));
    return operations;
  }

  double count(const ForStatement& loop, double runs) {
    const double operations = count(loop.begin, runs) + count(loop.end, runs);
    std::vector<Expr> uses;
    if (contains(loop.begin, Op::Load) || contains(loop.end, Op::Load)) gather_expressions(loop.body, uses);
    return operations + count(loop.body, runs * add_range(loop.index, loop.begin, loop.end, uses, true));
  }

  double count(const IfStatement& branch, double runs) {
    const double operations = count(branch.condition, runs);
    return operations + std::max(count(branch.then_body, runs), count(branch.else_body, runs));
  }

  /// A node counts once for each value of the indices that it uses, as a compiler hoists it out of the others.
  double count(const Expr& expr, double runs) {
    if (seen_.contains(expr)) return 0;
    double operations = 0;
    Indices used;
    if (expr.op() == Op::Var) used = {expr->newest_var};
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (expr.op() == Op::Reduce && i == 3) add_range(expr[0], expr[1], expr[2], {expr[3]}, false);
      operations += count(expr[i], runs);
      merge(used, seen_[expr[i]]);
    }
    const bool is_on_data = contains(expr, Op::Load) || is_float(expr.type());
    // `sum[r, s]` is a sum of sums, but adds each term once.
    const bool combines =
        expr.op() == Op::Reduce && (expr[3].op() != Op::Reduce || expr[3]->reduction != expr->reduction);
    if (combines || (expr.op() >= Op::Neg && is_on_data)) operations += runs * points(used, false);
    if (expr.op() == Op::Load && runs > 0) reads_[expr->buffer] += points(used, true);
    if (expr.op() == Op::Reduce) std::erase(used, expr[0]->newest_var);
    seen_[expr] = std::move(used);
    return operations;
  }

  static void merge(Indices& into, const Indices& more) {
    Indices merged;
    std::ranges::set_union(into, more, std::back_inserter(merged));
    into = std::move(merged);
  }

  static void gather_expressions(const Statements& block, std::vector<Expr>& out) {
    for (const Statement& statement : block) {
      if (const auto* definition = std::get_if<Definition>(&statement.node)) out.push_back(definition->value);
      if (const auto* update = std::get_if<Update>(&statement.node))
        out.insert(out.end(), {update->target, update->value});
      if (const auto* loop = std::get_if<ForStatement>(&statement.node)) gather_expressions(loop->body, out);
      if (const auto* branch = std::get_if<IfStatement>(&statement.node)) gather_expressions(branch->then_body, out);
    }
  }

  double points(const Indices& indices, bool with_loops) {
    double count = 1;
    for (const uint64_t index : indices) {
      if (with_loops || !ranges_[index].is_loop) count *= ranges_[index].trips;
    }
    return count;
  }

  /// A range that depends on outer indices is measured at their middles, which is right for a triangle.
  double add_range(const Var& index, const Expr& begin, const Expr& end, const std::vector<Expr>& uses, bool is_loop) {
    const auto at_middle = [&](const Expr& bound) {
      return as_integer(rewrite(bound, [&](const Expr& node) {
        const auto middle = middles_.find(node);
        return middle != middles_.end() ? middle->second : fold_node(node);
      }));
    };
    const std::optional<int64_t> first = at_middle(begin);
    const std::optional<int64_t> past = at_middle(end);
    double trips = 0;
    if (first && past) {
      trips = std::max(static_cast<double>(*past) - static_cast<double>(*first), 0.0);
      middles_[index] = index_constant(*past > *first ? std::midpoint(*first, *past - 1) : *first);
    } else {
      Indices outer = seen_[begin];
      merge(outer, seen_[end]);
      trips = subscripted_extent(index, uses) / std::max(points(outer, true), 1.0);
    }
    ranges_[index->newest_var] = {.trips = trips, .is_loop = is_loop};
    return trips;
  }

  /// Loaded bounds, as in a sparse matrix, are taken to share out a dimension that the index subscripts.
  static double subscripted_extent(const Var& index, const std::vector<Expr>& uses) {
    for (const Expr& use : uses) {
      for (const Expr& access : collect(use, Op::Load)) {
        for (size_t i = 0; i < access->operands.size(); ++i) {
          const Expr& subscript = access[i].op() == Op::Checked ? access[i][0] : access[i];
          if (subscript == index) return static_cast<double>(access->buffer->shape[i]->value.integer);
        }
      }
    }
    return 1;
  }

  ExprMap<Indices> seen_;  // in this statement
  std::map<uint64_t, Range> ranges_;
  ExprMap<Expr> middles_;
  std::unordered_map<Buffer, double> reads_;
  std::unordered_map<Buffer, double> writes_;
};

}  // namespace

Work count_work(const Program& program) {
  WorkCounter counter;
  Work work{.operations = counter.count(program.body, 1)};
  for (const Buffer& tensor : program.parameters) work.bytes += counter.bytes(tensor);
  for (const Buffer& tensor : program.results) work.bytes += counter.bytes(tensor);
  return work;
}

}  // namespace tw
