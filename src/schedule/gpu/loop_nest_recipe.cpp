#include <algorithm>
#include <span>

#include "expr/simplify.h"
#include "schedule/gpu/cuts.h"
#include "schedule/gpu/launch_estimate.h"
#include "schedule/polyhedral/polyhedral.h"

namespace tw {
namespace {

/// What takes no longer than a few launches has nothing to gain from more of them.
constexpr double kLeastNanoseconds = 10'000;
/// The estimates are rough, so the order written stays unless the new one is clearly better.
constexpr double kLeastGain = 1.5;

/// Whether it has loops, or terms in an order, that the recipes for operations would leave as they are.
bool has_written_order(const TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  if (op == nullptr) return std::holds_alternative<TileLoop>(statement.node);
  const Expr place = element_offset(op->target);
  if (contains(place, Op::Load) || contains(op->target, Op::Checked)) return false;
  const auto is_triangular = [](const Expr& reduction) {
    const Expr terms = simplify(reduction[2] - reduction[1]);
    return !as_integer(terms) && !contains(terms, Op::Load);
  };
  return point_count(*op, AxisKind::Ordered) > 1 || std::ranges::any_of(collect(op->value, Op::Reduce), is_triangular);
}

/// Adds the names of the outermost statements that are affine.
void find_nests(const TileStatement& statement, Names& nests) {
  if (has_written_order(statement) && polyhedral::is_affine(statement)) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    nests.push_back(op != nullptr ? op->name : std::get<TileLoop>(statement.node).name);
    return;
  }
  for (const TileBlock* block : blocks_of(statement)) {
    for (const TileStatement& inner : block->statements) find_nests(inner, nests);
  }
}

/// Schedules a copy of some of the program's outermost statements, and estimates that.
double try_out(const GpuSite& site, const std::vector<TileStatement>& statements) {
  const TileProgram& program = site.scheduler.program();
  TileProgram trial{.arguments = program.arguments,
                    .body = {.locals = program.body.locals, .statements = statements},
                    .allows_tf32 = program.allows_tf32};
  const Target target{.kind = TargetKind::Cuda, .gpu = site.scheduler.gpu()};
  Scheduler scheduler(trial, target, 1);
  for (const TileStatement& statement : statements)
    schedule_gpu_statement({.scheduler = scheduler, .options = site.options}, statement);
  return estimate_nanoseconds(trial.body, target.gpu);
}

}  // namespace

std::vector<TileStatement> reorder_loop_nests(const GpuSite& site, const TileStatement& statement) {
  Names nests;
  find_nests(statement, nests);
  if (nests.empty() || !site.options.tile.threads.empty() || !site.options.stages_data) return {statement};
  const double as_written = try_out(site, {statement});
  if (as_written < kLeastNanoseconds) return {statement};

  Scheduler& scheduler = site.scheduler;
  std::string op_name;
  for_each_op(statement, [&](const TileOp& op) { op_name = op.name; });
  if (op_name.empty()) return {statement};
  const Section section = scheduler.section(op_name, op_name);
  const size_t remarks = scheduler.program().remarks.size();
  std::vector<TileStatement> reordered;
  const bool gains = scheduler.attempt(section, [&] {
    for (const std::string& name : nests) scheduler.step("polyhedral {} blocks {}", name, site.multiprocessors());
    std::ranges::copy(scheduler.statements(section), std::back_inserter(reordered));
    // A step that ran out of its budget has kept the order, and stays for the sake of its remark.
    return scheduler.program().remarks.size() > remarks || try_out(site, reordered) * kLeastGain < as_written;
  });
  if (!gains) return {statement};
  scheduler.reserve_names();
  return reordered;
}

}  // namespace tw
