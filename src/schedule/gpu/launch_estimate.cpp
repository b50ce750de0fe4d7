#include "schedule/gpu/launch_estimate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "expr/simplify.h"
#include "schedule/gpu/cuts.h"
#include "tile/matrix_instruction.h"

namespace tw {
namespace {

constexpr double kLaunchNanoseconds = 2500;
/// For a thread to get the operands of one turn of an operation.
constexpr double kStepNanoseconds = 150;
/// What a multiprocessor gets from the second cache, and the share of that which a term of a tiled product is worth.
constexpr double kBytesPerNanosecond = 32;
constexpr double kBytesPerTiledTerm = 0.5;
constexpr double kBytesPerTensorCoreTerm = 0.05;

struct BlockWork {
  double steps = 0;
  double bytes = 0;
};

/// Takes each loop at its middle turn, and both sides of each branch.
class Estimate {
 public:
  explicit Estimate(const GpuDescription& gpu) : multiprocessors_(gpu.multiprocessors) {}

  double on_host(const TileBlock& block) {
    double total = 0;
    bool shares_launch = false;
    for (const TileStatement& statement : block.statements) {
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      const bool is_one_block = !has_parallel_loop(statement);
      if (is_one_block) {
        total += (shares_launch ? 0 : kLaunchNanoseconds) + time_of(in_block(statement), 1);
      } else if (loop != nullptr && loop->parallel) {
        total += kLaunchNanoseconds + of_grid(statement);
      } else {
        const double turns = loop != nullptr ? enter(*loop) : 1;
        for (const TileBlock* inner : blocks_of(statement)) total += turns * on_host(*inner);
      }
      shares_launch = is_one_block;
    }
    return total;
  }

 private:
  [[nodiscard]] double time_of(const BlockWork& work, double blocks) const {
    const double waves = std::ceil(blocks / (multiprocessors_ * kBlocksForBalance));
    return std::max(waves * work.steps * kStepNanoseconds,
                    std::ceil(blocks / multiprocessors_) * work.bytes / kBytesPerNanosecond);
  }

  double of_grid(const TileStatement& statement) {
    for_each_op(statement, [&](const TileOp& op) { is_tiled_ = is_tiled_ || op.instruction; });
    const std::vector<const TileLoop*> nest = parallel_nest(std::get<TileLoop>(statement.node));
    double blocks = 1;
    for (const TileLoop* loop : nest) blocks *= enter(*loop);
    const double time = time_of(in_block(nest.back()->body), blocks);
    is_tiled_ = false;
    return time;
  }

  BlockWork in_block(const TileBlock& block) {
    on_chip_.insert(block.locals.begin(), block.locals.end());
    BlockWork total;
    for (const TileStatement& statement : block.statements) {
      const BlockWork work = in_block(statement);
      total = {.steps = total.steps + work.steps, .bytes = total.bytes + work.bytes};
    }
    return total;
  }

  BlockWork in_block(const TileStatement& statement) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) return of_operation(*op);
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    const double turns = loop != nullptr ? enter(*loop) : 1;
    const bool is_bound = loop != nullptr && loop->binding != Binding::None;
    const Var outer_thread = std::exchange(thread_, is_bound ? loop->index : thread_);
    BlockWork total;
    for (const TileBlock* inner : blocks_of(statement)) {
      const BlockWork work = in_block(*inner);
      total = {.steps = total.steps + work.steps * (is_bound ? 1 : turns), .bytes = total.bytes + work.bytes * turns};
    }
    thread_ = outer_thread;
    return total;
  }

  BlockWork of_operation(const TileOp& op) {
    double points = 1;
    double steps = 1;
    Var thread = thread_;
    for (const Axis& axis : op.axes) {
      const double extent = enter(axis.index, index_constant(0), axis.extent);
      points *= extent;
      steps *= std::ceil(extent / axis.lanes / axis.threads / axis.unroll);
      if (axis.threads > 1) thread = axis.index;
    }
    if (op.instruction) {
      const bool uses_tensor_cores = unit_of(*op.instruction) != MatrixUnit::Thread;
      return {.bytes = points * (uses_tensor_cores ? kBytesPerTensorCoreTerm : kBytesPerTiledTerm)};
    }
    if (is_tiled_) return {};
    double terms = 1;
    for (const Expr& reduction : collect(op.value, Op::Reduce)) {
      const double count = enter(reduction[0], reduction[1], reduction[2]);
      // One that only replaces a NaN hardly ever runs.
      if (!contains(op.value, Op::IsNan) || always_evaluates(op.value, reduction)) terms = std::max(terms, count);
    }
    double bytes = 0;
    for (const Expr& access : touched_by(op)) {
      double count = points * (access == op.target ? 1 : terms);
      for (const Axis& axis : op.axes) {
        if (uses(access, axis.index)) continue;
        const bool is_kept = access == op.target && axis.kind == AxisKind::Reduce;
        count /= is_kept ? std::max(value_of(axis.extent), 1.0) : axis.lanes * axis.unroll;
      }
      bytes += count * bytes_moved(access, thread);
    }
    return {.steps = steps * terms, .bytes = bytes};
  }

  /// For one element, where neighbouring threads take neighbouring values of `thread`.
  [[nodiscard]] double bytes_moved(const Expr& access, const Var& thread) const {
    if (on_chip_.contains(access->buffer)) return 0;
    const double size = bytes_of(access.type());
    const Expr offset = element_offset(access);
    if (!thread) return size;
    if (!uses(offset, thread)) return size / kWarpThreads;
    if (contains(offset, Op::Load)) return kGpuSectorBytes;
    // Of two steps, one at most goes from the end of a row to the start of the next.
    const auto at = [&](int64_t step) { return value_of(substitute(offset, {{thread, thread + step}})); };
    const double here = at(0);
    const double stride = std::min(std::abs(here - at(-1)), std::abs(at(1) - here));
    return std::min<double>(std::max(stride, 1.0) * size, kGpuSectorBytes);
  }

  double enter(const TileLoop& loop) { return enter(loop.index, loop.begin, loop.end); }

  /// Gives the turns.
  double enter(const Var& index, const Expr& begin, const Expr& end) {
    const double first = value_of(begin);
    const double turns = std::max(value_of(end) - first, 1.0);
    middles_[index] = index_constant(static_cast<int64_t>(std::clamp(first + (turns - 1) / 2, -kFarthest, kFarthest)));
    return turns;
  }

  /// What depends on data is taken to be as small as it can be, short of a change of sign.
  [[nodiscard]] double value_of(const Expr& expr) const {
    const Interval range = substitute_and_simplify(expr, middles_)->range;
    return static_cast<double>(std::min(std::max<int64_t>(range.lowest, 0), range.highest));
  }

  static constexpr double kFarthest = 1e18;

  double multiprocessors_;
  ExprMap<Expr> middles_;
  std::unordered_set<Buffer> on_chip_;
  Var thread_;             // the index of the loop around that is bound to threads
  bool is_tiled_ = false;  // in the launch of a contraction, whose copies go on beside its products
};

}  // namespace

double estimate_nanoseconds(const TileBlock& block, const GpuDescription& gpu) { return Estimate(gpu).on_host(block); }

}  // namespace tw
