#include <algorithm>
#include <numeric>

#include "expr/simplify.h"
#include "lower/gpu/matrix/multiplier.h"

namespace tw {
namespace {

class ThreadMultiplier final : public Multiplier {
 public:
  ThreadMultiplier(KernelBuilder& builder, const MatrixLaunch& launch, const Accumulators& totals)
      : builder_(builder), launch_(launch), totals_(totals) {
    const LaneGrid lanes = *arrange_lanes(launch.tile.warp);
    counts_ = {launch.tile.warp.m / lanes.rows, launch.tile.warp.n / lanes.columns};
    fragments_.reserve(launch.operands.size());
    for (const StagedOperand& operand : launch.operands) {
      fragments_.push_back(
          builder.registers(operand.copy.op->name + "_fragment", operand.type(), 2 * count_of(operand)));
    }
  }

  void load(const Expr& stage, const Expr& step, const Expr& set) override {
    for (size_t i = 0; i < fragments_.size(); ++i) {
      const StagedOperand& operand = launch_.operands[i];
      const size_t side = side_of(operand);
      const int64_t count = count_of(operand);
      const bool is_contiguous = count > 1 && operand.along[1] != MatrixAxis::Depth;
      const int64_t run =
          is_contiguous ? std::gcd<int64_t>(run_of(side), kGpuVectorBytes / bytes_of(operand.type())) : 1;
      builder_.unrolled("run", count / run, [&](const Expr& number) {
        const Expr across = position(side, number * run);
        builder_.copy(element(fragments_[i], set * count + number * run),
                      element(operand.stages, operand.offset(stage, operand.point(across, step))), run);
      });
    }
  }

  void multiply(const Expr& turn, const Expr& step, const Expr& set) override {
    const Expr is_term = pads_with_zeros() ? bool_constant(true) : less(step, launch_.axes[2].axis->extent);
    builder_.branch(substitute_and_simplify(is_term, {{launch_.depth->index, turn}}), [&] {
      builder_.unrolled("column", counts_[1], [&](const Expr& column) {
        builder_.unrolled("row", counts_[0], [&](const Expr& number) {
          // To and fro, so that neighbouring instructions share an operand, and read fewer registers.
          const Expr is_backward = equal(floor_mod(column, 2), index_constant(1));
          const Expr row =
              builder_.let(simplify(select(is_backward, index_constant(counts_[0] - 1) - number, number)), "row");
          const Expr total = element(totals_.registers, row * counts_[1] + column);
          const Op combiner = combiner_of(launch_.product->reduction->kind);
          builder_.store(total, builder_.evaluate(call(combiner, {total, term(turn, step, set, {row, column})})));
        });
      });
    });
  }

 private:
  static size_t side_of(const StagedOperand& operand) { return operand.runs_along(MatrixAxis::Rows) ? 0 : 1; }

  [[nodiscard]] int64_t count_of(const StagedOperand& operand) const {
    const bool is_shared = !operand.runs_along(MatrixAxis::Rows) && !operand.runs_along(MatrixAxis::Columns);
    return is_shared ? 1 : counts_.at(side_of(operand));
  }

  [[nodiscard]] int64_t run_of(size_t side) const {
    return std::ranges::find(totals_.layout, side, &LayoutDigit::dimension)->extent;
  }

  /// Where in the block's tile this thread's row, or column, of this number is.
  [[nodiscard]] Expr position(size_t side, const Expr& number) const {
    return point_at(totals_.layout, totals_.thread, side == 0 ? number * counts_[1] : number).at(side);
  }

  /// Whether the zeros past the end of the depth add nothing.
  [[nodiscard]] bool pads_with_zeros() const {
    const Expr& value = launch_.product->value;
    const Expr& product = value.op() == Op::Neg ? value[0] : value;
    const auto is_padded = [&](const Expr& factor) {
      return std::ranges::any_of(launch_.operands, [&](const StagedOperand& operand) {
        return operand.runs_along(MatrixAxis::Depth) &&
               operand.access == (factor.op() == Op::Cast ? factor[0] : factor);
      });
    };
    return launch_.product->reduction->kind == ReduceKind::Sum && product.op() == Op::Mul &&
           std::ranges::all_of(product->operands, is_padded);
  }

  [[nodiscard]] Expr term(const Expr& turn, const Expr& step, const Expr& set, const MatrixPoint& numbers) const {
    ExprMap<Expr> values = {{launch_.depth->index, turn}, {launch_.axes[2].axis->index, step}};
    for (size_t side = 0; side < 2; ++side) {
      const ProductAxis& axis = launch_.axes.at(side);
      const Expr across = position(side, numbers.at(side));
      values[axis.axis->index] = floor_mod(across, axis.share);
      if (axis.loop != nullptr) values[axis.loop->index] = floor_div(across, axis.share);
    }
    for (size_t i = 0; i < fragments_.size(); ++i) {
      const StagedOperand& operand = launch_.operands[i];
      const int64_t count = count_of(operand);
      values[operand.access] = element(fragments_[i], count == 1 ? set : set * count + numbers.at(side_of(operand)));
    }
    return substitute_and_simplify(launch_.product->value, values);
  }

  KernelBuilder& builder_;
  const MatrixLaunch& launch_;
  const Accumulators& totals_;
  std::array<int64_t, 2> counts_{};  // of this thread's rows and columns
  std::vector<Buffer> fragments_;    // one for each operand
};

}  // namespace

std::unique_ptr<Multiplier> make_thread_multiplier(KernelBuilder& builder, const MatrixLaunch& launch,
                                                   const Accumulators& totals) {
  return std::make_unique<ThreadMultiplier>(builder, launch, totals);
}

}  // namespace tw
