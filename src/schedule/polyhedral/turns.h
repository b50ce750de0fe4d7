#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

// What the schedulers for CPUs and for GPUs both need when they make a loop of a row.

/// The name of the last index that a row has in the statement with the most.
std::string name_after(const Row& row);

/// Takes from one turn of a nest the locals in which some row carries a value: they must live outside its loop.
std::vector<Buffer> take_carried_locals(Nest& turn, const Nest& nest, const std::vector<Row>& rows,
                                        const std::map<Buffer, size_t>& local_depths);

}  // namespace tw::polyhedral
