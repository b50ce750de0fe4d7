#pragma once

#include <array>
#include <optional>

#include "expr/buffer_bytes.h"
#include "schedule/recipes/scheduler.h"
#include "tile/access.h"

namespace tw {

/// Stands for the stride of an access that jumps about.
constexpr int64_t kIrregularStride = int64_t{1} << 40;

/// An operation with no more arithmetic than this waits for memory or for latency, not for its instructions.
constexpr int64_t kCheapCost = 8;
/// See `should_stream`.
constexpr double kStreamingShare = 0.5;

/// How far, in elements and in either direction, a Load moves for the first step of an axis.
int64_t stride_along(const Expr& access, const Axis& axis);
/// The largest such stride among the loads of `expr`.
int64_t largest_stride_along(const Expr& expr, const Axis& axis);

/// Along which of two axes, either of which may be null, the largest load of `expr` is nearer to contiguous.
size_t contiguous_axis(const TileOp& op, const Expr& expr, const std::array<const Axis*, 2>& axes);

/// The axes of one kind that have more than one point, in the operation's order.
Names long_axes(const TileOp& op, AxisKind kind);
const Axis& axis_named(const TileOp& op, const std::string& name);
std::vector<int64_t> extents_of(const TileOp& op, const Names& axes);
int64_t point_count(const TileOp& op, const Names& axes);
/// `axes` from the largest stride of `access` to the smallest; those that it does not use come first.
Names by_stride(const TileOp& op, Names axes, const Expr& access);

/// At most how many elements an access or an operand takes over the whole operation.
int64_t footprint(const TileOp& op, const Expr& expr);
/// The Load of `expr` with the largest footprint; nothing if it has none.
Expr dominant_load(const TileOp& op, const Expr& expr);

/// Lanes that fill one register with the widest type that the operation computes in.
int64_t native_lanes(const TileOp& op, const CpuDescription& cpu);
/// As `native_lanes`, but fewer for a short axis, and 1 for one that cannot be vectorised.
int64_t lanes_for(const TileOp& op, const Axis& axis, const CpuDescription& cpu);

/// A rough time for the whole operation on one core.
double estimate_cycles(const TileOp& op, const CpuDescription& cpu);
/// Into how many tasks work is worth dividing: 1 when waking a thread would cost more than it saves.
int64_t count_tasks(double cycles, int threads);
/// The same, unless a tuner knows better.
int64_t count_tasks(double cycles, int threads, const Leeway& leeway);
/// For one operation, among the threads that it may still use.
int64_t count_tasks(const TileOp& op, const Scheduler& scheduler);

/// Whether rows this many bytes apart fall into so few sets of the first cache that `rows` of them push each other out.
bool rows_collide(int64_t stride_bytes, int64_t rows);

/// Whether the stores of a map should go around the cache: its result is written once, in whole cache lines, and the
/// kernel's arguments take more than `share` of the last cache, so the result would not be found there afterwards.
bool should_stream(const Scheduler& scheduler, const TileOp& op, double share);

/// Whether each step of a reduction is one fused instruction: it adds, or subtracts, a product of floats.
bool is_multiply_add(const TileOp& op);

/// Whether an operand is a load, perhaps cast: as cheap to read in place as from a copy.
bool is_plain(const Expr& operand);
/// Whether it is that inside its bounds, and a constant outside them.
bool only_pads(const Expr& operand);
/// Whether every axis has extents that are known, as staging needs.
bool has_known_extents(const TileOp& op);
/// The `d` of an `axis // d` or `axis % d` in `expr`.
std::optional<int64_t> divisor_of(const Expr& expr, const Axis& axis);

}  // namespace tw
