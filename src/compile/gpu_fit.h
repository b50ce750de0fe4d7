#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/cuda/generate.h"
#include "codegen/cuda/nvrtc.h"
#include "compile/passes.h"
#include "schedule/gpu/recipes.h"

namespace tw {

/// Judges launches against the chip, from the lowering's own plan and the assembler's own report.
class GpuFit {
 public:
  /// `fused` is the program before any step, from which better tiles are found.
  GpuFit(const TileProgram& fused, const GpuDescription& gpu, const GpuRecipeOptions& options)
      : fused_(fused), gpu_(gpu), options_(options) {}

  /// The tile that the recipes would give an operation, as `--tile` takes it; empty if it is no contraction.
  [[nodiscard]] std::string default_tile(const std::string& op_name, bool is_online, int caution = 0) const;

  /// These fail with `resources` unless the launch is sure to be accepted: the first by what is known before
  /// assembling.
  void require_room(const GpuKernel& kernel) const;
  void require_launchable(const GpuKernel& kernel, const FunctionResources& resources) const;

  [[nodiscard]] LaunchReport describe(const GpuKernel& kernel, const FunctionResources& resources) const;
  [[nodiscard]] std::vector<std::string> advise(const GpuKernel& kernel, const FunctionResources& resources) const;

 private:
  [[nodiscard]] const TileOp* find_fused(const std::string& op_name) const;
  [[noreturn]] void refuse_launch(const GpuKernel& kernel, const std::string& why, std::string hint) const;

  const TileProgram& fused_;
  const GpuDescription& gpu_;
  const GpuRecipeOptions& options_;
};

}  // namespace tw
