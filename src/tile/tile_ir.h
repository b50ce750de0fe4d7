#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"
#include "expr/traverse.h"

namespace tw {

enum class AxisKind : uint8_t {
  Parallel,  // its points touch different elements of the target, and may run in any order or at once
  Reduce,    // its points are combined into one element
  Ordered,   // its points may depend on each other, as in a scatter or a scan
};

/// One dimension of a tile operation, from 0 to `extent`.
struct Axis {
  std::string name;
  Var index;
  Expr extent;                   // may use the loops around the operation, never another axis
  std::vector<int64_t> extents;  // every value that `extent` takes, largest first; empty if they are not known
  AxisKind kind = AxisKind::Parallel;
  int lanes = 1;    // points in one vector
  int threads = 1;  // of a GPU's block, which take neighbouring vectors in one turn
  int unroll = 1;   // vectors, or points, that one thread takes in one turn

  // What splitting has left of the axis: its point 0 is point `origin` of `whole` points, or of an unknown number if 0.
  Expr origin;
  int64_t whole = 0;

  [[nodiscard]] int64_t largest_extent() const { return extents.empty() ? extent->range.highest : extents.front(); }
  [[nodiscard]] bool is_constant() const { return extents.size() == 1; }
};

/// An axis with a fresh index. `extents` may be in any order, and is not needed for a constant extent.
Axis make_axis(std::string name, const Expr& extent, AxisKind kind, std::vector<int64_t> extents = {});

/// What an operation with Reduce axes does with the combined `value` at each of its other points:
///
///     total  = combined if first else combine(target, combined)
///     target = finish if last else total
///
/// So an operation stays whole when a Reduce axis is split: the target carries the partial result between the turns.
struct Reduction {
  ReduceKind kind = ReduceKind::Sum;  // never an arg reduction
  Var total;
  Expr finish;  // the fused epilogue: an expression of `total` and the other axes, of the target's type
  Expr first;
  Expr last;
  std::optional<ScalarType> factor_type;  // to which a matrix instruction may round the factors of a term
};

/// The extents of a product along its rows, its columns and its depth.
struct MatrixShape {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool operator==(const MatrixShape&) const = default;
};

/// A request to bring memory into the cache, which may name any address.
struct Prefetch {
  Expr access;  // a Load: made at each point of the operation, or once for each value of `line`
  Var line;     // runs from 0 to `lines`, spread over the operation's turns
  int64_t lines = 0;
};

/// One of the kernel's own indices at a point of an operation, by which a message can name that point.
struct SourceIndex {
  std::string name;
  Expr value;
};

/// Sets `target` to `value` at every point of `axes`, or to its reduction. It is a copy when `value` only moves data, a
/// map when it computes, a reduce when it has a reduction, and an mma when that reduction reuses its operands.
///
/// Axes run as nested loops in their order, the Reduce ones inside all others. The points of one turn of the other
/// axes, `lanes * unroll` along each, are the register tile: they are computed together, and accumulated in registers.
struct TileOp {
  std::string name;
  std::vector<Axis> axes;
  Expr target;  // a Load
  Expr value;
  std::optional<Reduction> reduction;
  std::vector<Prefetch> prefetches;
  bool streams = false;  // its stores go around the cache
  bool atomic = false;   // it adds to its target atomically, so that its Ordered axes are Parallel ones
  std::optional<MatrixShape> instruction;  // of a GPU, which computes it on operands that are staged
  std::vector<SourceIndex> indices;        // outermost first; not always all of them
  bool keeps_order = false;                // a Reduce axis is to become a loop where it stands, once the steps end
};

struct TileStatement;

struct TileBlock {
  std::vector<Buffer> locals;  // hold anything on entry, and are dead on exit
  std::vector<TileStatement> statements;
};

/// Who, within a GPU's block, takes one turn each of a loop.
enum class Binding : uint8_t { None, Threads, Warps, Warpgroups };

struct TileLoop {
  std::string name;
  Var index;
  Expr begin;
  Expr end;
  bool independent = false;  // its turns may run at once
  bool parallel = false;     // they do: on a CPU's threads, or a block of a GPU for each
  Binding binding = Binding::None;
  int stages = 1;  // turns whose staged operands are in memory, or on their way, at once
  int group = 1;   // of a parallel loop: this many of its turns are visited together, for each turn of the next loop
  int teams = 0;   // of the outermost parallel loop: if not 0, blocks stay and take turn after turn, this many at once
  int unroll = 1;  // copies of the body in one turn, which are made once the steps end
  int lanes = 1;   // on a CPU: turns that run in step, one in each lane of a vector
  TileBlock body;
};

struct TileBranch {
  Expr condition;
  TileBlock then_body;
  TileBlock else_body;
};

struct TileStatement {
  std::variant<TileOp, TileLoop, TileBranch> node;
};

/// The level that schedules transform: loops and allocations around tile operations.
struct TileProgram {
  std::vector<Buffer> arguments;  // the parameters, then the results
  TileBlock body;
  bool allows_tf32 = false;
  std::vector<std::string> remarks;  // of steps that did less than was asked, for `check` to pass on
};

/// A reduction that starts afresh and stores its total as it is.
Reduction plain_reduction(ReduceKind kind, ScalarType type);

/// The target, the value and, with a reduction, its finish.
std::vector<Expr> expressions_of(const TileOp& op);
/// The distinct Loads that an operation evaluates. Its target is one only if an expression reads it.
std::vector<Expr> loads_of(const TileOp& op);
/// Its loads and its target.
std::vector<Expr> touched_by(const TileOp& op);
/// Whether a part of an operation uses its total, or the index of a reduction inside one of its expressions.
bool uses_inner_value(const TileOp& op, const Expr& part);
/// Replaces each of `expressions_of(op)`, the accesses of its prefetches, and its `indices`.
void transform_expressions(TileOp& op, const std::function<Expr(const Expr&)>& transform);
/// Substitutes in all of `expressions_of(op)`, and simplifies them.
void substitute_in(TileOp& op, const ExprMap<Expr>& replacements);
/// Gives a copied operation indices of its own, and axes whose names differ.
void renew_axes(TileOp& op);
/// The product of the largest extents, saturating: of all axes, or of one kind.
int64_t point_count(const TileOp& op, std::optional<AxisKind> kind = std::nullopt);

/// The blocks directly inside a statement.
std::vector<const TileBlock*> blocks_of(const TileStatement& statement);
std::vector<TileBlock*> blocks_of(TileStatement& statement);
/// Calls `action` on the statement and on every one inside it, outermost first.
void for_each_statement(const TileStatement& statement, const std::function<void(const TileStatement&)>& action);
void for_each_op(const TileStatement& statement, const std::function<void(const TileOp&)>& action);
bool has_parallel_loop(const TileStatement& root);
/// A parallel loop and those directly inside it, which are launched together.
std::vector<const TileLoop*> parallel_nest(const TileLoop& outermost);
/// Every Load and every target in a statement, loop bounds and conditions included.
std::vector<Expr> accesses_of(const TileStatement& statement);

}  // namespace tw
