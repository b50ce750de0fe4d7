#pragma once

#include <string>
#include <vector>

#include "compile/gpu_fit.h"

namespace tw {

/// One way through the passes.
struct GpuAttempt {
  TileProgram tiles;
  Schedule schedule;
  GpuProgram launches;
  GpuSource source;
};

/// The passes from a program to its launches, which CUDA and OpenCL share. Each tries them again in its own way.
class GpuPlanner {
 public:
  GpuPlanner(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options);

  [[nodiscard]] const TileProgram& fused() const { return fused_; }
  /// For the first attempt.
  [[nodiscard]] const GpuRecipeOptions& recipes() const { return recipes_; }
  [[nodiscard]] const GpuFit& fit() const { return fit_; }

  /// By the caller's schedule if there is one.
  [[nodiscard]] GpuAttempt schedule(const GpuRecipeOptions& recipes) const;
  /// Sets its launches, whose shared memory may not fit.
  void lower(GpuAttempt& attempt) const;
  /// What holds for the whole program, and on any device.
  [[nodiscard]] std::vector<std::string> advise(const GpuAttempt& attempt) const;

 private:
  [[nodiscard]] Diagnostic with_tile(Diagnostic diagnostic, const TileProgram& tiles) const;

  const std::vector<GpuArgument>& passing_;
  const CompileOptions& options_;
  TileProgram fused_;
  GpuRecipeOptions recipes_;
  GpuFit fit_;
};

}  // namespace tw
