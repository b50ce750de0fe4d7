#pragma once

#include <string>

#include "target/target.h"

namespace tw {

/// This machine's processor, with the cores that the calling thread may use now.
CpuDescription host_cpu();
std::string host_cpu_name();

}  // namespace tw
