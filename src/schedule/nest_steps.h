#pragma once

#include <span>

#include "schedule/arguments.h"

namespace tw {

/// The steps that take loops and axes alike.
std::span<const Verb> nest_verbs();

}  // namespace tw
