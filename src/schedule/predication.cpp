#include "schedule/predication.h"

#include <algorithm>

#include "schedule/analysis/lane_plan.h"
#include "tile/access.h"

namespace tw {
namespace {

/// A dearer branch is worth skipping where no lane takes it.
constexpr int64_t kDearestBranch = 16;

/// Whether it can have had no part in proving a subscript, so that what it guards is in range without it.
bool is_on_data(const Expr& condition) {
  bool is_on_indices = false;
  visit(condition, [&](const Expr& part) {
    is_on_indices =
        is_on_indices || (part.type() == ScalarType::Bool && part.op() != Op::Const && !contains(part, Op::Load));
  });
  return !is_on_indices;
}

class Predicator {
 public:
  Predicator(const TileLoop& loop, LanePlan plan, NameSupply& names)
      : loop_(loop), plan_(std::move(plan)), names_(names) {}

  void rewrite_branches(TileBlock& block) {
    std::vector<TileStatement> statements;
    for (TileStatement& statement : block.statements) {
      if (is_worth_it(statement)) {
        append(statement, Expr(), block.locals, statements);
        continue;
      }
      for (TileBlock* inner : blocks_of(statement)) rewrite_branches(*inner);
      statements.push_back(std::move(statement));
    }
    block.statements = std::move(statements);
  }

 private:
  [[nodiscard]] bool is_worth_it(const TileStatement& statement) const {
    const auto* branch = std::get_if<TileBranch>(&statement.node);
    if (branch == nullptr || !varies(branch->condition, loop_, plan_)) return false;
    // A loop ends early only while a flag guards its body.
    bool can = branch->condition.op() != Op::Load || !branch->condition->operands.empty();
    bool stores = false;
    int64_t cost = 0;
    for_each_statement(statement, [&](const TileStatement& inner) {
      const auto* op = std::get_if<TileOp>(&inner.node);
      const auto* choice = std::get_if<TileBranch>(&inner.node);
      can = can && (op != nullptr ? has_own_target(*op) : choice != nullptr && is_on_data(choice->condition));
      stores = stores || (op != nullptr && !op->target->operands.empty());
      cost += op != nullptr ? std::min(arithmetic_cost(op->value), kDearestBranch) : 0;
    });
    return can && stores && cost < kDearestBranch;
  }

  [[nodiscard]] bool has_own_target(const TileOp& op) const {
    const bool is_total = std::ranges::count(plan_.totals, op.target->buffer, &LoopTotal::buffer) > 0;
    return !is_total && !contains(op.target, Op::Checked) &&
           (op.target->operands.empty() || access_stride(op.target, loop_.index) == 1);
  }

  void append(const TileStatement& statement, const Expr& guard, std::vector<Buffer>& locals,
              std::vector<TileStatement>& out) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      out.push_back({TileOp{.name = op->name, .target = op->target, .value = select(guard, op->value, op->target)}});
      return;
    }
    const auto& branch = std::get<TileBranch>(statement.node);
    const auto guarded = [&](const Expr& test) { return guard ? select(guard, test, bool_constant(false)) : test; };
    // What the branch writes may change its condition.
    locals.push_back(make_buffer({.name = names_.claim("taken"), .type = ScalarType::Bool, .role = BufferRole::Local}));
    const Expr taken = load(locals.back(), {});
    out.push_back({TileOp{.name = taken->buffer->name, .target = taken, .value = guarded(branch.condition)}});
    for (const TileBlock* side : blocks_of(statement)) {
      locals.insert(locals.end(), side->locals.begin(), side->locals.end());
      const Expr own = side == &branch.then_body ? taken : guarded(negation(taken));
      for (const TileStatement& inner : side->statements) append(inner, own, locals, out);
    }
  }

  const TileLoop& loop_;
  LanePlan plan_;
  NameSupply& names_;
};

}  // namespace

void predicate_stores(TileStatement& statement, NameSupply& names) {
  std::optional<LanePlan> plan = plan_lanes(statement);
  auto& loop = std::get<TileLoop>(statement.node);
  if (plan) Predicator(loop, std::move(*plan), names).rewrite_branches(loop.body);
}

}  // namespace tw
