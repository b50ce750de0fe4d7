#pragma once

#include "gradient/steps.h"
#include "program/specialize.h"

namespace tw::gradient {

/// The program as steps, with the `fixed` sizes as constants. A tensor that is updated after it has been read becomes
/// a new one. Fails with `unsupported` where an update does more than add, and with `name` or `shape` for a bad size.
PureKernel purify(const Program& program, const SizeValues& fixed);

}  // namespace tw::gradient
