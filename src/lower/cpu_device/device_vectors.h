#pragma once

#include "lower/cpu_device/device_memory.h"
#include "lower/lane_ir.h"

namespace tw {

/// A CPU's Lane IR with its buffers in their homes, and with only the vectors that OpenCL C has:
///
/// - None has more than 16 lanes, and their operations are those of `in_plain_vector_ops`.
/// - Each access is to all the lanes of a vector, or to those of a mask, from a scalar offset. A `bool` is moved as a
/// `u8`.
/// - A Shuffle picks from any number of operands of one width, which may be scalars.
LaneBlock fit_to_device(const LaneBlock& body, const BufferHomes& homes);

}  // namespace tw
