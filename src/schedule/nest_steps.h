#pragma once

#include <span>

#include "schedule/arguments.h"
#include "target/target.h"

namespace tw {

/// The steps that take loops and axes alike.
std::span<const Verb> nest_verbs(TargetKind kind);

}  // namespace tw
