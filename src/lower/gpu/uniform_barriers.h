#pragma once

#include "lower/gpu/gpu_program.h"

namespace tw {

/// As the site of a LaneFail: a barrier, after which the whole block ends if any of its threads has failed since the
/// last such. A thread that fails skips to the next one in the text, and ends at once only if there is none.
constexpr int kRollCall = -2;

/// For a device on which every thread of a block must reach each barrier, so that none may leave on its own. Puts a
/// roll call after each stretch between barriers in which a thread can fail, and makes room for their flags.
///
/// It also gives the barriers a form that compilers for CPUs get right. They are taken out of branches, since PoCL
/// copies all that follows such a one for each side. Where ways between barriers still part or join, a barrier comes
/// just before: PoCL may otherwise let the first thread decide a condition there for all.
void make_barriers_uniform(GpuKernel& kernel);

int count_roll_calls(const LaneBlock& block);

}  // namespace tw
