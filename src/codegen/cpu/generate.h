#pragma once

#include <cstdint>
#include <string>

#include "lower/lane_ir.h"
#include "target/target.h"

namespace tw {

enum class CpuOutput : uint8_t { LlvmIr, Assembly, Object };

/// Optimises and compiles Lane IR for a processor, which need not be this one.
std::string generate_cpu(const LaneProgram& program, const CpuDescription& cpu, CpuOutput output);

}  // namespace tw
