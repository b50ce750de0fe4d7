#pragma once

#include <cstddef>
#include <functional>

namespace tw {

/// Runs the tasks below `count` on every core, each on a large stack. Throws the failure of the first task that has
/// one, whichever thread came to its own first.
void compile_in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace tw
