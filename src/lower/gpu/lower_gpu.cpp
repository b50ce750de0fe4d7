#include "lower/gpu/lower_gpu.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "expr/buffer_bytes.h"
#include "lower/gpu/arena.h"
#include "lower/gpu/host_nest.h"
#include "lower/gpu/lower_launch.h"
#include "lower/gpu/matrix/lower_matrix.h"
#include "lower/gpu/online/lower_online.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

/// Neighbours stop sharing a launch here, which bounds its parameters and the time that its compilation takes.
constexpr size_t kMostSharedAccesses = 400;
/// An OpenCL device may take as few as 128 parameters.
constexpr size_t kMostSharedOpenClAccesses = 112;

enum class Runner : uint8_t { OneBlock, Grid, Matrix, Host };

const TileOp* find_instruction(const TileStatement& statement) {
  const TileOp* found = nullptr;
  for_each_op(statement, [&](const TileOp& op) { found = op.instruction ? &op : found; });
  return found;
}

Runner runner_of(const TileStatement& statement) {
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  const bool is_grid = loop != nullptr && loop->parallel;
  if (!is_grid && has_parallel_loop(statement) &&
      (loop != nullptr ? loop->binding == Binding::None && has_static_bounds(*loop)
                       : has_stable_condition(statement))) {
    return Runner::Host;
  }
  if (find_instruction(statement) != nullptr) return Runner::Matrix;
  return is_grid ? Runner::Grid : Runner::OneBlock;
}

class ProgramLowering {
 public:
  ProgramLowering(const TileProgram& program, const std::vector<GpuArgument>& passing, const GpuDescription& gpu)
      : context_{.gpu = gpu, .alignments = alignments_},
        can_fail_(std::ranges::any_of(program.body.statements, can_fail)) {
    result_.memory = {.arguments = program.arguments, .passing = passing};
    for (size_t i = 0; i < passing.size(); ++i) alignments_[program.arguments[i]] = passing[i].alignment;
    lower(program.body, result_.steps);
    result_.memory.scratch_bytes = scratch_.peak_bytes();
  }

  GpuProgram take_result() { return std::move(result_); }

 private:
  void lower(const TileBlock& block, std::vector<GpuStep>& steps) {
    std::vector<Runner> runners;
    std::vector<size_t> stages;
    size_t accesses = 0;
    for (const TileStatement& statement : block.statements) {
      const Runner runner = runner_of(statement);
      const size_t own = accesses_of(statement).size();
      const bool joins = runner == Runner::OneBlock && !runners.empty() && runners.back() == runner &&
                         accesses + own <= (context_.gpu.has_warps() ? kMostSharedAccesses : kMostSharedOpenClAccesses);
      accesses = joins ? accesses + own : own;
      if (!joins) runners.push_back(runner);
      stages.push_back(runners.size() - 1);
    }
    const std::vector<StageLocals> locals = find_stage_locals(block, stages);
    for (size_t stage = 0; stage < runners.size(); ++stage) {
      const auto [first, last] = std::ranges::equal_range(stages, stage);
      const auto statements = block.statements.begin();
      lower_stage(runners[stage], {statements + (first - stages.begin()), statements + (last - stages.begin())},
                  locals[stage], steps);
    }
  }

  void lower_stage(Runner runner, std::span<const TileStatement> statements, const StageLocals& locals,
                   std::vector<GpuStep>& steps) {
    TileBlock alone;
    for (const Buffer& local : locals.starting) {
      if (runner == Runner::OneBlock && std::ranges::count(locals.ending, local) > 0) {
        alone.locals.push_back(local);
      } else {
        acquire(local);
      }
    }
    const TileStatement& first = statements.front();
    if (runner == Runner::OneBlock) {
      alone.statements.assign(statements.begin(), statements.end());
      launch({}, alone, steps);
    } else if (runner == Runner::Grid) {
      const std::vector<const TileLoop*> nest = parallel_nest(std::get<TileLoop>(first.node));
      launch(nest, nest.back()->body, steps);
    } else if (runner == Runner::Matrix) {
      launch_matrix(first, steps);
    } else {
      host_.follow(first, steps, std::bind_front(&ProgramLowering::lower, this));
    }
    for (const Buffer& local : locals.ending) {
      if (std::ranges::count(alone.locals, local) == 0) release(local);
    }
  }

  void acquire(const Buffer& local) { result_.memory.scratch_offsets[local] = scratch_.acquire(bytes_of(local)); }
  void release(const Buffer& local) { scratch_.release(result_.memory.scratch_offsets.at(local)); }

  void add_kernel(GpuKernel kernel, std::vector<GpuStep>& steps) {
    kernel.loop_indices = host_.loop_indices();
    steps.push_back({result_.kernels.size()});
    result_.kernels.push_back(std::move(kernel));
  }

  void launch(const std::vector<const TileLoop*>& nest, const TileBlock& body, std::vector<GpuStep>& steps) {
    LoweredLaunch lowered = lower_thread_launch(
        {.nest = nest, .body = &body, .premises = host_.premises(), .can_fail = can_fail_}, context_);
    for (const Buffer& local : lowered.scratch) acquire(local);
    for (const Buffer& local : lowered.scratch) release(local);
    add_kernel(std::move(lowered.kernel), steps);
  }

  void launch_matrix(const TileStatement& statement, std::vector<GpuStep>& steps) {
    if (!host_.premises().empty()) {
      fail(Code::Schedule,
           fmt::format("'{}' has a matrix instruction, but is under a condition or in a loop whose bounds vary",
                       find_instruction(statement)->name),
           {}, "leave out the `instruction` step, and share the operation by `spread`");
    }
    add_kernel(is_online_launch(statement) ? lower_online_launch(statement, context_)
                                           : lower_matrix_launch(statement, context_),
               steps);
  }

  Alignments alignments_;
  GpuContext context_;
  bool can_fail_;
  GpuProgram result_;
  ByteArena scratch_{kGpuScratchAlignment};
  HostNest host_;
};

}  // namespace

GpuProgram lower_for_gpu(const TileProgram& program, const std::vector<GpuArgument>& passing,
                         const GpuDescription& gpu) {
  return ProgramLowering(program, passing, gpu).take_result();
}

}  // namespace tw
