#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/lookup.h"
#include "tile/tile_ir.h"

namespace tw {

// What each step does. One that is not legal fails with `schedule`.

constexpr int64_t kMostLanes = 64;

struct AxisName {
  std::string op;
  std::string axis;
};

/// Puts the operations in a loop, each turn of which does `size` points of their axes. Several operations must be
/// neighbours; an intermediate that only they use then shrinks to one turn's part. The order of a lone operation's
/// Ordered axes is for the caller to keep.
void split(TileProgram& program, const std::vector<AxisName>& axis_names, int64_t size, const std::string& loop_name);

/// The dimension of `buffer` in which every access by `ops` has that operation's axis, from one common origin, as its
/// subscript.
std::optional<size_t> shared_dimension(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes,
                                       const Buffer& buffer);
/// A buffer through which a turn of a common loop over `axes` could depend on another turn.
Buffer find_conflict(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes);

/// Replaces axes, outermost first, by one that runs over all their points.
void fuse_axes(TileOp& op, const std::vector<std::string>& axis_names, const std::string& fused_name);
/// Refuses axes that `fuse_axes` would put in an order that the dependences forbid.
void check_fused_order(const Place& place, const std::vector<std::string>& axis_names);
/// Leaves `size` points in an axis, and puts a new one outside it for the rest.
void unfuse_axis(TileOp& op, const std::string& axis_name, int64_t size, const std::string& outer_name);
/// Puts the named axes in this order, in the places that they hold between them.
void reorder_axes(const Place& place, const std::vector<std::string>& axis_names);
/// This, `unroll` and `spread` take an axis that is not Ordered.
void vectorize(TileOp& op, const std::string& axis_name, int64_t lanes);
/// A reduction inside the operation whose bounds would differ between the lanes of `axis`.
Expr find_ragged_reduction(const TileOp& op, const Axis& axis);
void unroll(TileOp& op, const std::string& axis_name, int64_t count);
/// Gives neighbouring vectors of an axis to the threads of a GPU's block.
void spread(TileOp& op, const std::string& axis_name, int64_t threads);
/// Takes two points of a Reduce axis at a time, each factor's two values packed in one `i32`, for one instruction that
/// multiplies both and adds.
void pair(TileOp& op, const std::string& axis_name);
bool multiplies_short_integers(const TileOp& op);

/// Asks for what the operation will touch of a tensor `distance` points of an axis, or turns of a loop, ahead. If only
/// another operation in that loop touches the tensor, asks for all that that one will, a little in each turn.
void prefetch(TileProgram& program, const std::string& op_name, const std::string& tensor, const std::string& along,
              int64_t distance);
void stream(TileOp& op);

/// One dimension of a staged buffer.
struct Digit {
  enum class Kind : uint8_t {
    Whole,      // `i`
    Quotient,   // `i/16`
    Remainder,  // `i%16`
    Window,     // `2*p+r`: all that a sliding window touches, each element once
  };
  Kind kind = Kind::Whole;
  std::string axis;
  int64_t factor = 1;    // the divisor, or the window's stride
  std::string tap_axis;  // of a window, as is the next
  int64_t dilation = 1;
};

struct StagedForm {
  std::optional<ScalarType> type;  // narrower than the operand's own
  int64_t row_alignment = 1;       // in bytes, to which the last dimension is padded
  std::vector<Digit> layout;
};

/// Computes an operand into a new buffer just before the operation, by a new operation of the same name as the buffer.
/// Without a layout the buffer has the axes that the operand uses, in their order.
void cache_read(TileProgram& program, const std::string& op_name, const std::string& operand_name,
                const std::string& name, StagedForm form);
/// Whether `cache_read` takes `window` for this operand of `op`.
bool is_window_of(const TileOp& op, const Expr& operand, const Digit& window);

/// Makes an operation store in a new buffer, which a new operation after it copies to the target. That one also takes
/// over the finish of a reduction.
void cache_write(TileProgram& program, const std::string& op_name, const std::string& name);
/// Whether the target of a reduction can hold its partial results, so that a Reduce axis can be split.
bool can_carry_partials(const TileOp& op);
/// Whether a reduction neither starts nor finishes its target, so that it may do its terms in any groups, or none.
bool only_adds_terms(const TileOp& op);

/// Keeps an intermediate in the memory of the tensor that a later operation defines from it, element for element.
void overlay(TileProgram& program, const std::string& op_name, const std::string& tensor);
bool can_overlay(const TileBlock& block, size_t position, const Buffer& intermediate);

/// Reduces each `size` points of a Reduce axis apart, in a loop `NAME_parts` of independent turns, and adds an
/// operation `NAME` that combines the parts along an axis named as the loop is.
void factor(TileProgram& program, const AxisName& axis, int64_t size, const std::string& name);

}  // namespace tw
