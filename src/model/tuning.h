#pragma once

#include <vector>

#include "model/plan.h"
#include "tune/tune.h"

namespace tw::model {

struct KernelTuning {
  size_t step = 0;   // the first that has the kernel
  double share = 0;  // of the model's time, before
  TuneReport report;
};

/// Shares the budget, and any limit on trials, among the kernels by their time in a run, and tunes them from the
/// dearest on. One whose part is too small to find anything is left out.
std::vector<KernelTuning> tune_plan(Plan& plan, std::span<const HostTensor> inputs, const TuneOptions& options,
                                    const Observer& observer);

/// A line for each kernel.
std::string describe(const Plan& plan, const std::vector<KernelTuning>& tunings);

}  // namespace tw::model
