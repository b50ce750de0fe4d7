#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lower/gpu/matrix/matrix_launch.h"
#include "tile/online_demand.h"

namespace tw {

/// A local that lives in registers as tensor cores leave their totals. One with no columns has a value for each row,
/// which the four threads that share the row all hold.
struct FragmentShape {
  int64_t columns = 0;  // padded
};

/// A map over fragments, or a reduction along their rows.
struct FragmentStep {
  const Axis* row = nullptr;
  const Axis* column = nullptr;  // null in a map over the rows alone
  Buffer target;
  Expr value;
  std::optional<Reduction> reduction;  // along `column`
  Expr repair;                         // takes the place of a value that is NaN, which is rare
  bool packs = false;                  // the target is a product's factor: pairs of its type, with zeros past `column`

  [[nodiscard]] int64_t columns() const;
};

struct OnlineProduct {
  GpuTile tile;
  Buffer totals;
  const StagedOperand* left = nullptr;  // null if it is `weights`
  Buffer weights;
  const StagedOperand* right = nullptr;
};

/// Stores a fragment in global memory.
struct FragmentStore {
  MatrixOp op;  // with no second axis for one value of each row
  Expr fragment;
};

/// The parts of a launch of this form:
///
///     parallel grid { maps; copies; for turns { copies; early products; maps, row reductions; late products } maps }
///
/// An early product multiplies two staged operands afresh. A late one adds the product of a map's result and a staged
/// operand to totals that nothing later in the turn touches.
struct OnlineLaunch {
  std::vector<const TileLoop*> grid;
  const TileLoop* loop = nullptr;
  /// What the loop's bounds load, and the variables that stand for it everywhere.
  std::vector<std::pair<Var, Expr>> loaded;

  std::deque<StagedOperand> resident;
  std::deque<StagedOperand> early_operands;
  std::deque<StagedOperand> late_operands;
  std::vector<OnlineProduct> early;
  std::vector<OnlineProduct> late;

  std::unordered_map<Buffer, FragmentShape> fragments;
  std::vector<FragmentStep> before;
  std::vector<FragmentStep> steps;  // of a turn
  std::vector<FragmentStep> after;
  std::vector<FragmentStore> stores;

  std::string name;  // of the first product
  OnlineDemand demand;

  [[nodiscard]] bool is_resident(const StagedOperand* operand) const;

  // What the pointers above point into.
  std::unique_ptr<TileStatement> statement;
  std::unique_ptr<Axis> lone_row;
  std::deque<TileOp> storing_ops;
};

/// Fails with `schedule` if the statement has another form, and with `unsupported` if the chip lacks an instruction.
OnlineLaunch recognise_online_launch(const TileStatement& statement, const GpuDescription& gpu);

}  // namespace tw
