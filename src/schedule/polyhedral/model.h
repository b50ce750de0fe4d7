#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/affine_translator.h"
#include "schedule/analysis/touches.h"
#include "tile/tile_ir.h"

namespace tw::polyhedral {

/// That of `T = T + e` and the like, or of a reduction that only adds to its target.
std::optional<Accumulation> plain_accumulation_of(const TileOp& op);

/// A loop around an operation, or one of its axes.
struct Dimension {
  std::string name;
  Var index;
};

/// The elements of one buffer that each instance of a statement may touch. A subscript that is not affine may be any.
struct Access {
  Expr element;         // a Load
  bool writes = false;  // for an accumulation, this stands for its read of the target too
  bool is_exact = true;
  /// From instances to subscripts. A local of a block has first the indices of the loops around that block, since
  /// each of their turns has a copy of its own.
  isl::Map elements;
};

/// An operation, with an instance for each point of its loops and axes. A reduction that is no Accumulation has one for
/// each result, which reads all the terms.
struct Statement {
  const TileOp* op = nullptr;
  std::vector<Dimension> dimensions;  // the loops, outermost first, and then the axes, those that reduce last
  std::vector<const TileLoop*> loops;
  isl::Set instances;    // over the dimensions
  bool is_exact = true;  // else a bound or a condition around it is not affine, and `instances` has too many
  std::optional<Accumulation> accumulation;
  std::vector<Access> accesses;  // the write first; the loads of the bounds and conditions around it are among them
};

/// Pairs of instances that touch one element, which at least one of them writes.
struct Conflicts {
  isl::Map ordered;    // these must keep their order
  isl::Map commuting;  // both accumulate: they may run in either order, but not at once
};

/// Neighbouring statements of Tile IR as integer sets, in the order written. The indices of the loops around them are
/// parameters. Whatever asks isl a question fails with `limit` once the budget is spent; objects taken from a model
/// must not outlive it, nor it the statements.
class Model {
 public:
  Model(std::span<const TileStatement> region, std::span<const TileLoop* const> around, uint64_t budget);

  [[nodiscard]] const std::vector<Statement>& statements() const { return statements_; }
  /// The values that the parameters take.
  [[nodiscard]] const isl::Set& context() const { return context_; }
  [[nodiscard]] AffineTranslator& translator() const { return translator_; }

  /// The pairs of an instance of `a` and one of `b` in which the first runs earlier. Both are among `statements()`.
  [[nodiscard]] static isl::Map earlier(const Statement& a, const Statement& b);
  /// Those among the earlier pairs, through one buffer or, without one, through any.
  [[nodiscard]] static Conflicts conflicts(const Statement& a, const Statement& b, const Buffer& through = nullptr);

 private:
  mutable AffineTranslator translator_;  // first, so that it outlives its objects
  isl::Set context_;
  std::vector<Statement> statements_;
};

/// How many leading dimensions two statements share: their common loops, or all of them if they are one statement.
size_t common_depth(const Statement& a, const Statement& b);
/// Those of the pairs that have the same value in a dimension.
isl::Map agreeing(const isl::Map& pairs, size_t dimension);

}  // namespace tw::polyhedral
