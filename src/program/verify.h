#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "program/program.h"

namespace tw {

/// What ran a call. Only a GPU, or an Ascend as one, is allowed the rounding of matrix instructions.
enum class Processor : uint8_t { Cpu, Gpu };

struct Verification {
  int64_t checked_elements = 0;
  int64_t undecided_elements = 0;  // also looked at, but rounding could give them any value
  int64_t total_elements = 0;      // in the results and the `inout`s
  double worst_share = 0;          // the largest error as a share of its tolerance, from 0 to 1
};

/// In steps of evaluation: about two seconds.
constexpr int64_t kVerificationEffort = 60'000'000;

/// Checks one call of a specialised program against its maths, whatever schedule ran it, and fails with `mismatch`.
/// `before` holds the address of element 0 of each parameter as it was before the call: a copy, with the same strides,
/// for an `inout`. `after` holds each parameter and then each result after the call, as `interpret` takes them.
/// Large tensors are sampled, corners and edges first; `seed` picks the rest, until `effort` is spent. Loops that
/// do not fall apart into independent slices run in full, whatever that takes. It may recurse deeply.
Verification verify(const Program& program, std::span<const std::byte* const> before,
                    std::span<const std::byte* const> after, Processor processor = Processor::Cpu, uint64_t seed = 0,
                    int64_t effort = kVerificationEffort);

class Reference;

/// The same with a reference that several calls share.
Verification verify(const Program& program, Reference& reference, std::span<const std::byte* const> after,
                    uint64_t seed, int64_t effort);
/// Checks one element of an output. Gives how far apart the values are that rounding could give it, which for an
/// integer that could be any is infinite.
double verify_element(Reference& reference, const Buffer& tensor, std::span<const int64_t> at, Scalar got);

}  // namespace tw
