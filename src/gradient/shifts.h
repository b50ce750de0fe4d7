#pragma once

#include "gradient/steps.h"

namespace tw::gradient {

/// The maxima that only keep an `exp` from overflowing, as in a softmax or a log-sum-exp. Any other values in their
/// place would give the same results, so their gradient is exactly 0.
BufferSet find_cancelled_shifts(const PureKernel& kernel);

}  // namespace tw::gradient
