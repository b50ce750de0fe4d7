#pragma once

#include <unordered_map>

#include "expr/expr.h"

namespace tw {

/// The alignment in bytes of element 0 of the arguments. Every other buffer is aligned for any access.
using Alignments = std::unordered_map<Buffer, int>;

/// Whether the `count` elements that a Load or a Read names, as `lane` runs from 0 to `count`, are consecutive and
/// aligned on their whole size, whatever its other variables are.
bool is_aligned_run(const Expr& access, const Var& lane, int64_t count, const Alignments& alignments);

/// From the first element to the end of the last, for strides that are not negative.
int64_t span_bytes(const Buffer& buffer);
/// Whether each element of a buffer that starts on a multiple of `alignment` lies in an aligned word that is all the
/// buffer's own, so that an atomic update of the word touches nothing else.
bool fills_words(const Buffer& buffer, int64_t alignment, int64_t word_bytes);

}  // namespace tw
