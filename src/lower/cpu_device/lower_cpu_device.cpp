#include "lower/cpu_device/lower_cpu_device.h"

#include <algorithm>
#include <utility>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "lower/cpu_device/device_vectors.h"
#include "lower/gpu/host_nest.h"
#include "lower/lower.h"
#include "lower/prepare.h"
#include "lower/vectorizer.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

/// With more work-groups than cores, a driver can make up for a core that is late or slow.
constexpr int64_t kGroupsPerCore = 8;

/// The printer has a standard way for every vector, so features choose only between forms that are all right.
CpuDescription as_lowered(CpuDescription cpu) {
  // The function `fma` is exact on any device. Without it, the real functions of `f32` would need `f64`.
  cpu.features = {"fma", kThroughOpenCl};
  // No processor has vectors this wide and lacks masked loads or conversions of `f16`.
  if (cpu.vector_bytes >= 32) cpu.features = {"avx2", "f16c", "fma", kThroughOpenCl};
  return cpu;
}

/// Whether the turns of a parallel loop differ by more than their tails, as the rows of a triangle do.
bool is_uneven(const TileBlock& task) {
  bool found = false;
  const auto varies = [](const Expr& begin, const Expr& end) {
    const Interval turns = simplify(end - begin)->range;
    return turns.lowest < turns.highest;
  };
  const auto check = [&](const TileStatement& statement) {
    if (const auto* loop = std::get_if<TileLoop>(&statement.node)) found = found || varies(loop->begin, loop->end);
    const auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr) return;
    for (const Axis& axis : op->axes) found = found || axis.extents.empty();
    for (const Expr& reduction : collect(op->value, Op::Reduce)) found = found || varies(reduction[1], reduction[2]);
  };
  for (const TileStatement& statement : task.statements) for_each_statement(statement, check);
  return found;
}

class DeviceLowering {
 public:
  DeviceLowering(const TileProgram& program, const std::vector<GpuArgument>& passing, const Target& target, int threads)
      : cpu_(as_lowered(target.cpu)),
        threads_(threads),
        has_all_cores_(threads >= target.cpu.cores),
        memory_(program, passing, target.gpu.shared_bytes),
        can_fail_(std::ranges::any_of(program.body.statements, can_fail)) {
    lower_block(program.body, result_.steps);
    result_.memory = memory_.global();
  }

  GpuProgram take_result() { return std::move(result_); }

 private:
  void lower_block(const TileBlock& block, std::vector<GpuStep>& steps) {
    for (auto first = block.statements.begin(); first != block.statements.end();) {
      const auto serial_end = std::find_if(first, block.statements.end(), has_parallel_loop);
      if (serial_end != first) {
        launch({}, {.statements = {first, serial_end}}, steps);
        first = serial_end;
        continue;
      }
      if (const auto* loop = std::get_if<TileLoop>(&first->node); loop != nullptr && loop->parallel) {
        const std::vector<const TileLoop*> nest = parallel_nest(*loop);
        launch(nest, nest.back()->body, steps);
      } else {
        host_.follow(*first, steps, std::bind_front(&DeviceLowering::lower_block, this));
      }
      ++first;
    }
  }

  /// A nest of parallel loops is one loop over all their turns, and no loop at all is one turn.
  void launch(const std::vector<const TileLoop*>& nest, const TileBlock& task, std::vector<GpuStep>& steps) {
    Expr turns = index_constant(1);
    for (const TileLoop* loop : nest) turns = simplify(turns * loop->end);
    const bool deals_turns = !nest.empty() && is_uneven(task);
    const bool has_spare_groups = has_all_cores_ && !deals_turns && memory_.fits_locally(task);
    GpuKernel kernel{.blocks = std::min(turns->range.highest, threads_ * (has_spare_groups ? kGroupsPerCore : 1)),
                     .loop_indices = host_.loop_indices()};
    for (const TileStatement& statement : task.statements) {
      for_each_op(statement, [&](const TileOp& op) {
        kernel.name = op.name;
        const std::string& tensor = op.target->buffer->name;
        if (std::ranges::count(kernel.tensors, tensor) == 0) kernel.tensors.push_back(tensor);
      });
    }
    if (kernel.blocks <= 0 || kernel.tensors.empty()) return;
    kernel.block = make_var("group", ScalarType::I64, {.lowest = 0, .highest = kernel.blocks - 1});

    if (can_fail_ && (!result_.kernels.empty() || !host_.loop_indices().empty()))
      builder_.add({LaneFail{.site = kEarlierFailure, .value = index_constant(0)}});
    const auto run_turn = [&](const Expr& turn) { emit_turn(nest, turn, task); };
    under_premises(0, [&] { share_turns(kernel, turns, deals_turns, run_turn); });
    const BufferHomes homes = memory_.place(task, kernel);
    kernel.body = fit_to_device(std::exchange(builder_, {}).finish(), homes);
    steps.push_back({result_.kernels.size()});
    result_.kernels.push_back(std::move(kernel));
  }

  void under_premises(size_t first, const LaneBuilder::Body& body) {
    if (first == host_.premises().size()) {
      body();
      return;
    }
    const auto& [var, value] = host_.premises()[first];
    const Expr known = Vectorizer(builder_).emit(prepare(value, cpu_));
    if (var) builder_.add({LaneLet{.var = var, .value = known}});
    builder_.branch(var ? bool_constant(true) : known, [&] { under_premises(first + 1, body); });
  }

  /// Each work-group takes a run of the turns. Uneven ones are dealt out instead, there and back, so that every group
  /// gets as many long ones as short ones.
  void share_turns(const GpuKernel& kernel, const Expr& turns, bool deals_turns,
                   const std::function<void(const Expr&)>& run_turn) {
    const int64_t groups = kernel.blocks;
    const Expr& group = kernel.block;
    if (is_integer_constant(turns, groups)) {
      run_turn(group);
    } else if (deals_turns) {
      builder_.repeat("round", simplify(floor_div(turns + (groups - 1), groups)), [&](const Expr& round) {
        const Expr is_back = equal(floor_mod(round, 2), index_constant(1));
        const Expr seat = select(is_back, index_constant(groups - 1) - group, group);
        const Expr turn = builder_.let(simplify(round * groups + seat), "turn");
        builder_.branch(simplify(less(turn, turns)), [&] { run_turn(turn); });
      });
    } else {
      const Var turn = make_var("turn", ScalarType::I64, index_range(index_constant(0), turns));
      const auto start_of = [&](const Expr& number) { return simplify(floor_div(number * turns, groups)); };
      builder_.loop(turn, start_of(group), start_of(group + 1), [&] { run_turn(turn); });
    }
  }

  void emit_turn(const std::vector<const TileLoop*>& nest, Expr turn, const TileBlock& task) {
    for (size_t i = nest.size(); i-- > 0;) {
      const int64_t count = nest[i]->end->range.highest;
      builder_.add({LaneLet{.var = nest[i]->index, .value = i == 0 ? turn : floor_mod(turn, count)}});
      turn = floor_div(turn, count);
    }
    for (LaneStatement& statement : lower({.body = task}, cpu_).body) builder_.add(std::move(statement));
  }

  CpuDescription cpu_;
  int64_t threads_;
  bool has_all_cores_;
  DeviceMemory memory_;
  bool can_fail_;
  GpuProgram result_;
  LaneBuilder builder_;
  HostNest host_;
};

}  // namespace

GpuProgram lower_for_cpu_device(const TileProgram& program, const std::vector<GpuArgument>& passing,
                                const Target& target, int threads) {
  return DeviceLowering(program, passing, target, threads).take_result();
}

}  // namespace tw
