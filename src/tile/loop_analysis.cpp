#include "tile/loop_analysis.h"

#include <algorithm>
#include <unordered_map>

#include "expr/linear.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A subscript as `stride * index + fixed + inner`, where only `inner` moves within a turn.
struct Slice {
  int64_t stride = 0;
  Expr fixed;
  Interval inner;
};

class TurnAnalysis {
 public:
  explicit TurnAnalysis(const TileStatement& statement) : index_(std::get<TileLoop>(statement.node).index) {
    for (const Expr& access : accesses_of(statement)) {
      accesses_[access->buffer].push_back(access);
      for (const Var& var : collect(access, Op::Var)) inner_vars_.insert(var);
    }
    ExprSet bound;
    for_each_statement(statement, [&](const TileStatement& inner) { note(inner, bound); });
    std::erase_if(inner_vars_, [&](const Var& var) { return !bound.contains(var); });
  }

  [[nodiscard]] bool are_independent() const {
    return std::ranges::all_of(writers_, [&](const auto& entry) {
      return locals_.contains(entry.first) || is_sliced(entry.first) || is_atomic(entry.first, entry.second);
    });
  }

 private:
  void note(const TileStatement& statement, ExprSet& bound) {
    for (const TileBlock* block : blocks_of(statement)) locals_.insert(block->locals.begin(), block->locals.end());
    std::vector<Expr> roots;
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      writers_[op->target->buffer].push_back(op);
      for (const Axis& axis : op->axes) bound.insert(axis.index);
      if (op->reduction) bound.insert(op->reduction->total);
      for (const Expr& access : loads_of(*op)) read_.insert(access->buffer);
      roots = expressions_of(*op);
    } else {
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      if (loop != nullptr) bound.insert(loop->index);
      roots = loop != nullptr ? std::vector{loop->begin, loop->end}
                              : std::vector{std::get<TileBranch>(statement.node).condition};
      for (const Expr& root : roots) {
        for (const Expr& access : collect(root, Op::Load)) read_.insert(access->buffer);
      }
    }
    for (const Expr& root : roots) {
      for (const Expr& reduction : collect(root, Op::Reduce)) bound.insert(reduction[0]);
    }
  }

  [[nodiscard]] Slice slice_of(const Expr& subscript) const {
    const LinearForm form = linear_form(subscript.op() == Op::Checked ? subscript[0] : subscript);
    LinearForm fixed;
    LinearForm inner{.constant = form.constant};
    for (const auto& [atom, coefficient] : form.terms) {
      if (atom == index_) continue;
      const bool moves = contains(atom, Op::Load) || std::ranges::any_of(collect(atom, Op::Var), [&](const Var& var) {
                           return inner_vars_.contains(var);
                         });
      (moves ? inner : fixed).add(atom, coefficient);
    }
    return {.stride = form.coefficient_of(index_), .fixed = to_expr(fixed), .inner = to_expr(inner)->range};
  }

  [[nodiscard]] bool is_sliced(const Buffer& buffer) const {
    const std::vector<Expr>& accesses = accesses_.at(buffer);
    for (size_t dimension = 0; dimension < buffer->shape.size(); ++dimension) {
      Slice all = slice_of(accesses.front()[dimension]);
      const auto joins = [&](const Expr& access) {
        const Slice slice = slice_of(access[dimension]);
        all.inner = {.lowest = std::min(all.inner.lowest, slice.inner.lowest),
                     .highest = std::max(all.inner.highest, slice.inner.highest)};
        return slice.stride == all.stride && slice.fixed == all.fixed;
      };
      // A product that wraps could bring two turns to one element.
      if (!std::ranges::all_of(accesses, joins) || !(index_ * all.stride)->range.is_bounded()) continue;
      const int64_t width = checked_sub(all.inner.highest, all.inner.lowest).value_or(INT64_MAX);
      if (width < all.stride || -width > all.stride) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_atomic(const Buffer& buffer, const std::vector<const TileOp*>& writers) const {
    return !read_.contains(buffer) && std::ranges::all_of(writers, [&](const TileOp* op) {
      return op->atomic && op->reduction->kind == writers.front()->reduction->kind;
    });
  }

  Var index_;
  ExprSet inner_vars_;  // the index is one
  std::unordered_set<Buffer> locals_;
  std::unordered_set<Buffer> read_;
  std::unordered_map<Buffer, std::vector<Expr>> accesses_;
  std::unordered_map<Buffer, std::vector<const TileOp*>> writers_;
};

}  // namespace

std::unordered_set<Buffer> buffers_written_by(const TileStatement& statement) {
  std::unordered_set<Buffer> written;
  for_each_op(statement, [&](const TileOp& op) { written.insert(op.target->buffer); });
  return written;
}

bool has_independent_turns(const TileStatement& statement) {
  return std::get<TileLoop>(statement.node).independent || TurnAnalysis(statement).are_independent();
}

bool has_static_bounds(const TileLoop& loop) {
  const Expr turns = loop.end - loop.begin;
  return turns->range.is_bounded() && !contains(turns, Op::Load) && !contains(turns, Op::Reduce);
}

bool has_stable_condition(const TileStatement& statement) {
  const Expr& condition = std::get<TileBranch>(statement.node).condition;
  return std::ranges::none_of(buffers_written_by(statement),
                              [&](const Buffer& buffer) { return reads(condition, buffer); });
}

}  // namespace tw
