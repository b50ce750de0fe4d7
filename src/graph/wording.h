#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tilewright/graph.h"

// Figures and tables, as plans and profiles print them.
namespace tw::graph {

/// "12 B", "1.5 GiB".
std::string describe_size(int64_t bytes);
/// "1 upload (4 KiB) and 2 downloads (8 KiB)".
std::string describe_transfers(const tilewright::Transfers& transfers);

/// A line for each row, in columns. Those from `first_figure` on are set to the right.
std::string tabulate(const std::vector<std::vector<std::string>>& rows, size_t first_figure);

}  // namespace tw::graph
