#pragma once

#include <memory>

#include "lower/gpu/kernel_builder.h"
#include "lower/gpu/matrix/matrix_launch.h"

namespace tw {

/// A thread's totals.
struct Accumulators {
  Layout layout;
  Buffer registers;
  Expr thread;  // its number among those that compute the block's tile
};

/// A factor of a product: one stage of an operand in shared memory, or fragments that are in registers already.
struct Factor {
  const StagedOperand* staged = nullptr;
  Expr stage;
  Buffer pairs;  // of 16-bit values, in the order of the totals of a product with as many columns as this one is deep

  /// The registers of one instruction: number `row` down a warp's share, and number `step` along the depth.
  [[nodiscard]] std::vector<Expr> registers(const GpuTile& tile, const Expr& row, const Expr& step) const;
};

/// Multiplies the operands of one stage a step at a time, from fragments in registers.
class Multiplier {
 public:
  Multiplier() = default;
  virtual ~Multiplier() = default;
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  Multiplier(Multiplier&&) = delete;
  Multiplier& operator=(Multiplier&&) = delete;

  /// Loads a step's fragments into one of two sets.
  virtual void load(const Expr& stage, const Expr& step, const Expr& set) = 0;
  /// Adds the terms of a step of turn `turn`.
  virtual void multiply(const Expr& turn, const Expr& step, const Expr& set) = 0;
};

/// Any term and any reduction, by each thread on its own.
std::unique_ptr<Multiplier> make_thread_multiplier(KernelBuilder& builder, const MatrixLaunch& launch,
                                                   const Accumulators& totals);
/// By `mma.sync`.
std::unique_ptr<Multiplier> make_warp_multiplier(KernelBuilder& builder, const MatrixLaunch& launch,
                                                 const Accumulators& totals);
/// Adds a whole product to the totals, by `mma.sync`.
void add_warp_product(KernelBuilder& builder, const GpuTile& tile, const Accumulators& totals, const Factor& left,
                      const Factor& right);

/// The first row and column of the tile of the warp, or the warpgroup, that has these totals.
MatrixPoint unit_corner(const GpuTile& tile, const Accumulators& totals);
/// `count` places in an array, from `first`.
std::vector<Expr> places(const Buffer& array, const Expr& first, int64_t count);

}  // namespace tw
