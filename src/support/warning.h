#pragma once

#include <string>

namespace tw {

/// Tells the user of something that work goes on without. The same words are told once in a process.
void warn(const std::string& message);

/// Warnings go to standard error unless there is a sink. Any thread may call the sink, in the middle of a compile.
using WarningSink = void (*)(const std::string& message);
void set_warning_sink(WarningSink sink);

}  // namespace tw
