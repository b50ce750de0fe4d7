#pragma once

#include <span>

#include "schedule/arguments.h"

namespace tw {

/// The steps that share an operation among the threads of a block.
std::span<const Verb> thread_verbs();
/// The steps that build a contraction's launch.
std::span<const Verb> matrix_verbs();

}  // namespace tw
