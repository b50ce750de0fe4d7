#include "schedule/analysis/lane_plan.h"

#include <algorithm>

namespace tw {
namespace {

class LanePlanner {
 public:
  LanePlanner(const TileLoop& loop, std::vector<LoopTotal> totals) : loop_(loop), plan_{.totals = std::move(totals)} {}

  std::optional<LanePlan> run() {
    size_t count = 0;
    do {
      count = plan_.varying.size();
      if (!follow(loop_.body, {})) return std::nullopt;
    } while (count != plan_.varying.size());
    return std::move(plan_);
  }

 private:
  /// `masked` are the `var`s from outside a branch that only some lanes take.
  bool follow(const TileBlock& block, const std::unordered_set<Buffer>& masked) {
    if (std::ranges::any_of(block.locals, [](const Buffer& local) { return !local->shape.empty(); })) return false;
    const std::unordered_set<Buffer> outer = locals_;
    locals_.insert(block.locals.begin(), block.locals.end());
    const bool fits = std::ranges::all_of(block.statements, [&](const TileStatement& statement) {
      return std::visit([&](const auto& node) { return this->follow(node, masked); }, statement.node);
    });
    locals_ = outer;
    return fits;
  }

  bool follow(const TileOp& op, const std::unordered_set<Buffer>& masked) {
    const Buffer& target = op.target->buffer;
    const std::vector<Expr> roots = expressions_of(op);
    const auto differs = [&](const Expr& expr) { return varies(expr, loop_, plan_); };
    if (locals_.contains(target) && (masked.contains(target) || std::ranges::any_of(roots, differs)))
      plan_.varying.insert(target);
    const auto is_plain = [&](const Axis& axis) {
      return axis.lanes == 1 && axis.unroll == 1 && !differs(axis.extent);
    };
    // Giving the loop its lanes leaves no axes in it.
    if (loop_.lanes > 1 && (!op.axes.empty() || op.reduction)) return false;
    const bool is_whole = !op.reduction || (as_integer(op.reduction->first) && as_integer(op.reduction->last) == 1);
    return is_whole && std::ranges::all_of(op.axes, is_plain) &&
           std::ranges::all_of(roots, [&](const Expr& root) { return has_common_bounds(root); });
  }

  bool follow(const TileLoop& loop, const std::unordered_set<Buffer>& masked) {
    return !loop.parallel && loop.lanes == 1 && !varies(loop.begin, loop_, plan_) && !varies(loop.end, loop_, plan_) &&
           follow(loop.body, masked);
  }

  bool follow(const TileBranch& branch, const std::unordered_set<Buffer>& masked) {
    const std::unordered_set<Buffer> inside = varies(branch.condition, loop_, plan_) ? locals_ : masked;
    return has_common_bounds(branch.condition) && follow(branch.then_body, inside) && follow(branch.else_body, inside);
  }

  [[nodiscard]] bool has_common_bounds(const Expr& expr) const {
    return std::ranges::none_of(collect(expr, Op::Reduce), [&](const Expr& reduction) {
      return varies(reduction[1], loop_, plan_) || varies(reduction[2], loop_, plan_);
    });
  }

  const TileLoop& loop_;
  LanePlan plan_;
  std::unordered_set<Buffer> locals_;  // in scope
};

}  // namespace

std::optional<LanePlan> plan_lanes(const TileStatement& statement) {
  std::optional<std::vector<LoopTotal>> totals = find_totals(statement);
  if (!totals) return std::nullopt;
  return LanePlanner(std::get<TileLoop>(statement.node), std::move(*totals)).run();
}

bool varies(const Expr& expr, const TileLoop& loop, const LanePlan& plan) {
  return uses(expr, loop.index) || std::ranges::any_of(collect(expr, Op::Load), [&](const Expr& access) {
           return plan.varying.contains(access->buffer);
         });
}

}  // namespace tw
