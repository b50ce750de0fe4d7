#pragma once

#include "schedule/polyhedral/nest.h"
#include "schedule/polyhedral/options.h"

namespace tw::polyhedral {

/// Parts that get loops in common. Groups run one after another.
struct Group {
  std::vector<size_t> members;
  std::optional<Row> row;  // with one, they are several components that share this loop
};

/// The components of a nest, with those fused that can then pass over memory once. Their row carries nothing but the
/// terms of small tensors that it only adds to, of which each thread may have a copy.
std::vector<Group> fuse_passes(const Nest& nest, const Options& options);

/// The components of a nest, with those fused that are recurrences along one innermost loop as written: each then
/// hides the latency of the others.
std::vector<Group> fuse_recurrences(const Nest& nest);

}  // namespace tw::polyhedral
