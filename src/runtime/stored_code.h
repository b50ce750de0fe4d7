#pragma once

#include <string>
#include <string_view>

#include "runtime/code.h"

namespace tw {

/// Code as the disk cache keeps it and as workers get it, so a change here is a new version of their protocol.
std::string to_bytes(const CpuCode& code);
std::string to_bytes(const GpuCode& code);
void from_bytes(std::string_view bytes, CpuCode& code);
void from_bytes(std::string_view bytes, GpuCode& code);

}  // namespace tw
