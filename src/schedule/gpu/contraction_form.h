#pragma once

#include <array>
#include <optional>

#include "schedule/gpu/recipes.h"
#include "tile/tile_demand.h"

namespace tw {

struct ContractionOperand {
  std::string name;
  Expr value;
  Expr stored;                           // the value in the type that it is staged in
  MatrixAxis across = MatrixAxis::None;  // the rows or the columns, if it uses either
  bool uses_depth = false;
  MatrixAxis contiguous = MatrixAxis::None;  // in global memory
  OperandDemand demand;                      // its place in shared memory, and its way there
  int64_t source_bytes = 0;                  // of what it reads
};

/// An operation as a batch of matrix products.
struct Contraction {
  std::string op;
  Names batch;
  std::array<std::string, 3> axes;  // in the order of MatrixAxis
  int64_t batches = 1;
  MatrixShape size;

  FactorKind kind = FactorKind::Scalar;
  bool uses_tensor_cores = false;
  std::vector<ContractionOperand> operands;
  ScalarType total_type = ScalarType::F32;
  ReduceKind reduction = ReduceKind::Sum;
  int64_t term_cost = 1;  // in instructions, as is the next
  int64_t finish_cost = 0;
  int result_bytes = 4;

  [[nodiscard]] const std::string& axis(MatrixAxis which) const { return axes.at(static_cast<size_t>(which)); }
};

/// Brings an operation into that form by steps, if it is a contraction. Operands that are awkward to copy and often
/// read are first copied whole; the operations that this adds are appended to `added`.
std::optional<Contraction> shape_contraction(Scheduler& scheduler, const std::string& op_name,
                                             const GpuRecipeOptions& options, Names& added);
/// What that would give, for an operation that no step has touched.
std::optional<Contraction> preview_contraction(const TileOp& op, const GpuDescription& gpu, bool allows_tf32,
                                               const GpuRecipeOptions& options);

/// The operands of the operation as it now is, those that contain others first.
std::vector<ContractionOperand> describe_operands(const TileOp& op, const Contraction& contraction,
                                                  const GpuDescription& gpu, const Alignments& alignments);
/// The words after `cache_read OP.OPERAND as NAME` that give an operand the type it is stored in.
std::string type_clause(const ContractionOperand& operand);

}  // namespace tw
