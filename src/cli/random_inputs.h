#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "program/program.h"

namespace tw {

/// Fills the dense parameters of a specialised program that are not `given`, with the same values at every run.
/// `data` holds each parameter's address, and the given ones have their values already.
void fill_random(const Program& program, std::span<std::byte* const> data, const std::vector<bool>& given);

}  // namespace tw
