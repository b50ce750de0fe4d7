#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/passes.h"
#include "records/record.h"

namespace tw {

/// The space of the recipes' own holes.
constexpr const char* kAutomaticSpace = "automatic";

/// A record with all that the problem determines: what it is, where it runs and whose holes are filled.
Record blank_record(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options);

/// Equal for devices whose times may be compared. `threads` counts only where it shapes the code.
std::string device_key(const Target& target, int threads);

/// To base 2.
std::vector<double> logarithms_of_extents(const Record& record);
/// The logarithm of the largest factor between two records' extents. Nothing if they cannot be compared.
std::optional<double> distance_between(const Record& a, const Record& b);

}  // namespace tw
