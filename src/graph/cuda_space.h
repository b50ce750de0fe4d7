#pragma once

#include <memory>

#include "graph/space.h"

namespace tw::graph {

/// It has a stream of its own, so that no other thread's work is captured with its own.
std::unique_ptr<Space> open_cuda_space(int ordinal);

}  // namespace tw::graph
