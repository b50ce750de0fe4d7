#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tw::opencl {

/// The notes of a failed build: the line of `source` that the first error blames, where the log names one, and the log
/// from that error on.
std::vector<std::string> explain_build_log(std::string_view log, std::string_view source);

/// Whether such notes say that a function has more local memory than the device.
bool blames_local_memory(const std::vector<std::string>& notes);

}  // namespace tw::opencl
