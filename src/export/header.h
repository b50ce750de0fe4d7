#pragma once

#include <string>
#include <vector>

#include "export/function.h"

namespace tw {

/// `NAME.h`, for C99 and C++. Users' names stand only in comments and in those of functions.
std::string write_header(const std::string& name, const std::vector<ExportedFunction>& functions, bool needs_libm);

}  // namespace tw
