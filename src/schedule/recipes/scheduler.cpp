#include "schedule/recipes/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "schedule/apply.h"
#include "schedule/lookup.h"
#include "schedule/recipes/analysis.h"
#include "support/integer.h"
#include "tile/mentions.h"

namespace tw {
namespace {

std::string qualified(const std::string& op_name, const Names& axes) {
  std::string text;
  for (const std::string& axis : axes) text += fmt::format(" {}.{}", op_name, axis);
  return text;
}

/// Adds each operation's name and a rough measure of its work, in the order of the program.
void weigh(const TileBlock& block, double turns, std::vector<std::pair<std::string, double>>& weights) {
  // Bounds that depend on data have no useful range.
  constexpr double kMostCountedTurns = 1 << 16;
  for (const TileStatement& statement : block.statements) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      const auto cost = static_cast<double>(kCheapCost + arithmetic_cost(op->value));
      weights.emplace_back(op->name, turns * cost * static_cast<double>(point_count(*op)));
    }
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    const double own = loop != nullptr ? static_cast<double>((loop->end - loop->begin)->range.highest) : 1;
    for (const TileBlock* inner : blocks_of(statement))
      weigh(*inner, turns * std::clamp(own, 1.0, kMostCountedTurns), weights);
  }
}

}  // namespace

Scheduler::Scheduler(TileProgram& program, const Target& target, int threads, RecipeHoles holes)
    : program_(program), target_(target), threads_(threads), names_(names_in(program)), holes_(std::move(holes)) {}

void Scheduler::number_operations() {
  // The holes of other operations would cost trials, and could gain little.
  constexpr size_t kMostTunedOperations = 6;
  constexpr double kSmallestTunedShare = 0.02;
  if (holes_.values.empty() && holes_.asked == nullptr) return;
  std::vector<std::pair<std::string, double>> weights;
  weigh(program_.body, 1, weights);
  std::vector<size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t position) { return weights[position].second; });
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const auto& [name, weight] = weights[order[rank]];
    const bool is_heavy = rank < kMostTunedOperations && weight >= kSmallestTunedShare * weights[order[0]].second;
    leeways_[name] = Leeway(holes_, fmt::format("op{}.", order[rank] + 1), is_heavy);
  }
}

Leeway Scheduler::leeway(const std::string& op_name) const {
  const auto found = leeways_.find(op_name);
  return found == leeways_.end() ? Leeway() : found->second;
}

Leeway Scheduler::leeway(const std::vector<TileOp>& ops) const {
  const auto found = std::ranges::find_if(ops, [&](const TileOp& op) { return leeway(op.name).is_worth_tuning(); });
  return found == ops.end() ? Leeway() : leeway(found->name);
}

Leeway Scheduler::leeway() const { return {holes_, "", true}; }

TileOp Scheduler::op(const std::string& name) const { return find_op(program_, name).op(); }

TileLoop Scheduler::loop(const std::string& name) const { return find_loop(program_, name).loop(); }

std::vector<TileLoop*> Scheduler::loops_around(const std::string& op_name) const {
  return find_op(program_, op_name).loops;
}

Axis Scheduler::axis(const std::string& op_name, const std::string& axis_name) const {
  const TileOp& op = find_op(program_, op_name).op();
  return op.axes[find_axis(op, axis_name)];
}

Section Scheduler::section(const std::string& first_op, const std::string& last_op) const {
  return {find_op(program_, first_op).root, program_.body.statements.size() - find_op(program_, last_op).root - 1};
}

std::span<const TileStatement> Scheduler::statements(Section section) const {
  const std::span<const TileStatement> all = program_.body.statements;
  return all.first(all.size() - section.after).subspan(section.before);
}

std::string Scheduler::new_name(const std::string& wanted) {
  if (has_unknown_names_) {
    for_each_name(program_.body, [&](const std::string& name) {
      if (name.starts_with(wanted)) names_.reserve(name);
    });
  }
  return names_.claim(wanted);
}

bool Scheduler::attempt(Section section, const std::function<bool()>& write) {
  const std::vector<TileStatement> saved(statements(section).begin(), statements(section).end());
  const size_t steps = steps_.size();
  const size_t locals = program_.body.locals.size();
  const size_t remarks = program_.remarks.size();
  if (write()) return true;
  steps_.resize(steps);
  program_.body.locals.resize(locals);
  program_.remarks.resize(remarks);
  std::vector<TileStatement>& all = program_.body.statements;
  const auto gap = all.erase(all.begin() + static_cast<ptrdiff_t>(section.before),
                             all.end() - static_cast<ptrdiff_t>(section.after));
  all.insert(gap, saved.begin(), saved.end());
  return false;
}

int Scheduler::threads_for(const std::string& op_name) const {
  return std::ranges::any_of(find_op(program_, op_name).loops, &TileLoop::parallel) ? 1 : threads_;
}

void Scheduler::split(const std::string& op_name, const std::string& axis_name, int64_t size, Names* loops) {
  if (size >= axis(op_name, axis_name).largest_extent()) return;
  const std::string loop = new_name(fmt::format("{}_{}", op_name, axis_name));
  step("split {}.{} by {} as {}", op_name, axis_name, size, loop);
  if (loops != nullptr) loops->push_back(loop);
}

void Scheduler::parallel(const Names& loops) {
  if (!loops.empty()) step("parallel {}", fmt::join(loops, " "));
}

void Scheduler::reorder(const std::string& op_name, const Names& axes) {
  const TileOp& op = find_op(program_, op_name).op();
  if (std::ranges::is_sorted(axes, {}, [&](const std::string& name) { return find_axis(op, name); })) return;
  step("reorder{}", qualified(op_name, axes));
}

std::string Scheduler::fuse(const std::string& op_name, const Names& axes) {
  if (axes.size() == 1) return axes.front();
  std::string name = new_axis_name(find_op(program_, op_name).op(), fmt::format("{}", fmt::join(axes, "")));
  step("fuse{} as {}", qualified(op_name, axes), name);
  return name;
}

void Scheduler::vectorize(const std::string& op_name, const std::string& axis_name, int64_t lanes) {
  if (lanes > 1) step("vectorize {}.{} by {}", op_name, axis_name, lanes);
}

void Scheduler::unroll(const std::string& op_name, const std::string& axis_name, int64_t count) {
  const Axis current = axis(op_name, axis_name);
  count = std::min(count, ceil_div(current.largest_extent(), current.lanes));
  if (count > 1) step("unroll {}.{} by {}", op_name, axis_name, count);
}

void Scheduler::apply_text(const std::string& text) {
  Step step = parse_schedule(text).front();
  try {
    apply(program_, step, target_);
  } catch (const Error& error) {
    fail_internal(fmt::format("a recipe's step `{}` was refused: {}", text, error.diagnostic().message));
  }
  steps_.push_back(std::move(step));
}

std::string new_axis_name(const TileOp& op, const std::string& wanted) {
  NameSupply names;
  for (const Axis& axis : op.axes) names.claim(axis.name);
  return names.claim(wanted);
}

}  // namespace tw
