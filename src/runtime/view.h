#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tw {

/// A caller's tensor as it lies in memory.
struct View {
  std::byte* data = nullptr;  // element 0
  std::span<const int64_t> shape;
  std::span<const int64_t> byte_strides;
  int element_bytes = 1;
  bool swapped = false;  // its byte order is not this machine's
};

bool is_empty(const View& view);
/// Row-major without gaps, in this machine's byte order.
bool is_dense(const View& view);
/// Whether generated code can use it where it lies: in this machine's byte order, with strides of whole elements.
bool is_addressable(const View& view);
/// The bytes of a dense copy, saturating.
int64_t dense_bytes(std::span<const int64_t> shape, int element_bytes);

/// From the first byte of the lowest element to the last byte of the highest.
std::span<std::byte> region_of(const View& view);

void copy_to_dense(const View& from, std::byte* to);
void copy_from_dense(const std::byte* from, const View& to);

/// The question is NP-complete, so the search gives up on contrived strides after some milliseconds.
enum class Overlap : uint8_t { No, Yes, Undecided };

/// Whether two elements share a byte.
Overlap self_overlap(const View& view);
/// Whether any byte belongs to both. Views that only interleave do not overlap.
Overlap overlap(const View& a, const View& b);

}  // namespace tw
