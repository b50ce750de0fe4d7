#pragma once

#include <cstddef>
#include <span>

#include "program/program.h"

namespace tw {

/// Runs a specialised program as written, which defines what is right. `data` holds the address of element 0 of each
/// parameter and then of each result. Fails with `index`, or with `resources` when an intermediate does not fit.
void interpret(const Program& program, std::span<std::byte* const> data);

/// The `index` error for a subscript that had this value.
[[noreturn]] void fail_index(const IndexCheck& check, int64_t value);

}  // namespace tw
