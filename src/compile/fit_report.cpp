#include "compile/fit_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "lower/open_entry.h"
#include "support/integer.h"

namespace tw {
namespace {

LaunchReport describe_launch(const TileStatement& root, int threads, const Evaluate& evaluate) {
  LaunchReport report;
  for_each_op(root, [&](const TileOp& op) {
    const std::string& name = op.target->buffer->name;
    if (std::ranges::find(report.tensors, name) == report.tensors.end()) report.tensors.push_back(name);
  });
  for_each_statement(root, [&](const TileStatement& statement) {
    const auto* outermost = std::get_if<TileLoop>(&statement.node);
    if (outermost == nullptr) return;
    int64_t tasks = 1;
    for (const TileLoop* loop : parallel_nest(*outermost))
      tasks = saturating_mul(tasks, std::max<int64_t>(evaluate(loop->end)->range.highest, 1));
    report.tasks = std::max(report.tasks, tasks);
  });
  report.threads = static_cast<int>(std::min<int64_t>(threads, report.tasks));
  const OpenScratch scratch = measure_scratch({.body = {.statements = {root}}});
  report.scratch_bytes = evaluate(scratch.shared_bytes + scratch.thread_bytes)->range.highest;
  return report;
}

int64_t count_accumulators(const TileOp& op, const CpuDescription& cpu) {
  int64_t count = 1;
  for (const Axis& axis : op.axes) {
    if (axis.kind != AxisKind::Reduce || axis.lanes > 1) count *= axis.unroll;
    count *= ceil_div(int64_t{axis.lanes} * bytes_of(op.value.type()), cpu.vector_bytes);
  }
  return count;
}

}  // namespace

std::vector<LaunchReport> describe_launches(const TileProgram& tiles, int threads, const Evaluate& evaluate) {
  std::vector<LaunchReport> launches;
  launches.reserve(tiles.body.statements.size());
  for (const TileStatement& statement : tiles.body.statements)
    launches.push_back(describe_launch(statement, threads, evaluate));
  return launches;
}

std::vector<std::string> advise_on_checks(const Program& program) {
  std::vector<std::string> advice;
  advice.reserve(program.checks.size());
  for (const IndexCheck& check : program.checks) {
    advice.push_back(
        fmt::format("line {}: subscript {} of '{}' cannot be proven in range, so it is checked as the kernel runs",
                    check.loc.line, check.dimension + 1, check.tensor_name));
  }
  return advice;
}

std::vector<std::string> advise(const Program& program, const TileProgram& tiles, const CpuDescription& cpu) {
  std::vector<std::string> advice = advise_on_checks(program);
  advice.insert(advice.end(), tiles.remarks.begin(), tiles.remarks.end());
  for (const TileStatement& statement : tiles.body.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      if (op.reduction && count_accumulators(op, cpu) > cpu.vector_registers) {
        advice.push_back(fmt::format("'{}' keeps {} accumulators in {} registers, so some will spill: unroll it less",
                                     op.name, count_accumulators(op, cpu), cpu.vector_registers));
      }
      const auto is_scalar = [](const Axis& axis) { return axis.lanes == 1; };
      if (point_count(op) >= cpu.l1_bytes && std::ranges::all_of(op.axes, is_scalar)) {
        advice.push_back(fmt::format("'{}' runs one element at a time: none of its axes is vectorized", op.name));
      }
    });
  }
  return advice;
}

}  // namespace tw
