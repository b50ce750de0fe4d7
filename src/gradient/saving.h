#pragma once

#include "gradient/steps.h"

namespace tw::gradient {

/// The intermediate tensors that a forward pass should keep for one that reads `needed`: those that cost a reduction
/// or a scatter. The rest are computed again. So are the products under one of the `shifts` of a softmax, which the
/// forward pass need never hold whole.
std::vector<Buffer> choose_saved(const PureKernel& kernel, const BufferSet& needed, const BufferSet& shifts);

/// The steps that `needed` depend on, in order, where the tensors `given` need none.
Steps steps_for(const Steps& steps, BufferSet needed, const BufferSet& given);

BufferSet tensors_read(const Steps& steps);

}  // namespace tw::gradient
