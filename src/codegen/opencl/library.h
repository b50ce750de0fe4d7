#pragma once

#include <string>
#include <string_view>

#include "target/opencl_description.h"

namespace tw::opencl {

/// The extension that has atomic updates of 64 bits.
constexpr std::string_view kWideAtomics = "cl_khr_int64_base_atomics";

/// `code` after just the extensions, the types and the helper functions that it needs. Fails with `unsupported` if the
/// device lacks one of those extensions.
std::string complete_source(std::string_view code, const OpenClDescription& device);

bool is_in_library(std::string_view name);

}  // namespace tw::opencl
