#pragma once

#include <cstdint>
#include <unordered_map>

#include "lower/lane_ir.h"

namespace tw {

/// The loops that ask whether the call should stop, each with the turns from one time to the next: a power of two.
using Pauses = std::unordered_map<const LaneLoop*, int64_t>;

/// Only loops that run for tens of milliseconds pause, and about once a millisecond.
Pauses place_pauses(const LaneBlock& body);

}  // namespace tw
