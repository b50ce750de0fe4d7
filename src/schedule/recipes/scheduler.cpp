#include "schedule/recipes/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/apply.h"
#include "schedule/lookup.h"
#include "support/integer.h"

namespace tw {
namespace {

std::string qualified(const std::string& op_name, const Names& axes) {
  std::string text;
  for (const std::string& axis : axes) text += fmt::format(" {}.{}", op_name, axis);
  return text;
}

}  // namespace

Scheduler::Scheduler(TileProgram& program, const Target& target, int threads)
    : program_(program), target_(target), threads_(threads), names_(names_in(program)) {}

TileOp Scheduler::op(const std::string& name) const { return find_op(program_, name).op(); }

TileLoop Scheduler::loop(const std::string& name) const { return find_loop(program_, name).loop(); }

std::vector<TileLoop*> Scheduler::loops_around(const std::string& op_name) const {
  return find_op(program_, op_name).loops;
}

Axis Scheduler::axis(const std::string& op_name, const std::string& axis_name) const {
  const TileOp& op = find_op(program_, op_name).op();
  return op.axes[find_axis(op, axis_name)];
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
