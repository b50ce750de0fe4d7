#pragma once

#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

constexpr int kOldestCapability = 75;

/// Reads `cuda`, `cuda:1` or `cuda:sm_80`. Only the first two load the driver. Fails with `device`.
Target find_gpu(std::string_view spelling);

/// Those that are new enough. Empty where there is no driver.
std::vector<Target> present_gpus();

/// The ordinal of the GPU on which code for a CUDA target runs: its own, or the first that matches its description.
/// Fails with `device`.
int choose_gpu(const Target& target);

/// A CUDA target as it runs on the GPU `ordinal`, where the tensors are. Plain `cuda` stands for any GPU. Fails with
/// `device` when the target is another GPU, or describes one that differs.
Target place_on_gpu(const Target& target, int ordinal);

}  // namespace tw
