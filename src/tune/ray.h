#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// A worker's command for each node of a Ray cluster that may have a device of this kind, or for each of its GPUs. Ray
/// is Python's, so each command is a relay in `tilewright._ray`.
std::vector<std::string> list_ray_workers(const std::string& python, const std::string& address, std::string_view kind,
                                          const std::function<bool()>& gives_up);

}  // namespace tw
