#pragma once

#include <string>
#include <string_view>

#include "compile/gpu_passes.h"
#include "compile/passes.h"

namespace tw {

/// Code as the disk cache keeps it. Only the build that wrote the bytes can read them.
std::string to_bytes(const CpuCode& code);
std::string to_bytes(const GpuCode& code);
void from_bytes(std::string_view bytes, CpuCode& code);
void from_bytes(std::string_view bytes, GpuCode& code);

}  // namespace tw
