#pragma once

#include <string>
#include <string_view>

#include "target/ascend.h"

namespace tw::sim::ascend {

/// Each `__global__` function gains an entry with this before its name.
constexpr std::string_view kEntryPrefix = "tw_enter_";

/// CCE source as C++ for the host's compiler, in which each instruction is a call of the simulator.
std::string translate(std::string_view source, const AscendDescription& chip);

}  // namespace tw::sim::ascend
