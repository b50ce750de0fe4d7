#pragma once

#include "schedule/recipes/analysis.h"

namespace tw {

// Sequences of steps that several recipes use.

/// Unfuses each axis that the operation divides by a factor of its extent, as a grouped convolution does its channels.
void expose_digits(Scheduler& scheduler, const std::string& op_name);

/// Orders `axes` as given, and fuses those neighbours that every access runs through as if they were one. Gives the
/// axes that result.
Names fuse_dense(Scheduler& scheduler, const std::string& op_name, const Names& axes);

/// A block of nested axes: the outer ones have one point in it, the one at `position` has `size`, the rest are whole.
struct Blocking {
  size_t position = 0;
  int64_t size = 1;
  int64_t points = 1;  // in one block
  int64_t count = 1;   // of blocks
};

/// Blocks of about one size, with no more than `points` unless `size` must grow to a multiple of `granule` points.
Blocking plan_blocks(const std::vector<int64_t>& extents, int64_t points, int64_t granule = 1);
void split_blocks(Scheduler& scheduler, const std::string& op_name, const Names& axes, const Blocking& blocking,
                  Names* loops = nullptr);

/// Shares out nested parallel axes among the threads, if the operation is large enough.
void distribute(Scheduler& scheduler, const std::string& op_name, const Names& axes, int64_t granule);

/// Runs nested loops on the threads, down to the first inner one whose count varies.
void share_out(Scheduler& scheduler, Names loops);

/// The dimensions for a copy of `operand`, in the order of its own memory, with each sliding window as one dimension.
Names natural_layout(const TileOp& op, const Expr& operand);
bool has_window(const TileOp& op, const Expr& operand);

/// Staging one operand changes any other that contains it.
bool has_operand(const TileOp& op, const Expr& operand);
/// Stages an operand, and schedules the copy, whose name it gives.
std::string stage_operand(Scheduler& scheduler, const std::string& op_name, const Expr& operand, const Names& layout,
                          bool aligns_rows = false);

/// Whether an operand is small, shared by many points, and dear to compute or awkward to read along `along`.
bool is_worth_staging(const TileOp& op, const Expr& operand, const Axis& along, const CpuDescription& cpu);
/// Stages each such operand.
void stage_shared_operands(Scheduler& scheduler, const std::string& op_name, const std::string& along);

/// Cuts the reduced axes into parts, as threads need when there are few results, and accuracy does when there are very
/// many terms. Gives the loop over the parts, if it made one.
Names factor_terms(Scheduler& scheduler, const std::string& op_name, int64_t parts, int64_t granule);

/// Asks for the next few lines of `access` along the lanes. A vector that straddles two lines is slow unless both are
/// in the first cache, and a store that misses it holds up those after it.
void prefetch_along_lanes(Scheduler& scheduler, const std::string& op_name, const Expr& access,
                          const std::string& axis);

/// The same for each large argument that an operation with little arithmetic goes through once.
void prefetch_arguments(Scheduler& scheduler, const std::string& op_name, const std::string& axis);

/// Moves the finish of a reduction to an operation of its own, and schedules that.
void detach_finish(Scheduler& scheduler, const std::string& op_name);

/// Fuses what it can of the reduced axes, and unrolls the innermost ones to about `steps` steps a turn; wholly, if that
/// takes no more than `whole_steps`.
void unroll_reduced_axes(Scheduler& scheduler, const std::string& op_name, const Names& axes, int64_t steps,
                         int64_t whole_steps);

}  // namespace tw
