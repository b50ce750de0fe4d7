#pragma once

#include <cstddef>

#include "target/cuda_driver.h"
#include "target/gpu_plan.h"

namespace tw::cuda {

/// Writes the driver's 128 bytes to `encoded`, which is aligned on as many.
void encode_tensor_map(const Driver& driver, const TensorMapShape& shape, Address base, void* encoded);

}  // namespace tw::cuda
