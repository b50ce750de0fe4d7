#include "runtime/view.h"

#include <algorithm>
#include <cstring>

#include "support/integer.h"

namespace tw {
namespace {

/// Calls `visit` with the address of each element, in row-major order.
template <typename Visit>
void for_each_element(const View& view, size_t dimension, std::byte* start, Visit& visit) {
  const int64_t extent = view.shape[dimension];
  const int64_t stride = view.byte_strides[dimension];
  if (dimension + 1 == view.shape.size()) {
    for (int64_t index = 0; index < extent; ++index) visit(start + index * stride);
  } else {
    for (int64_t index = 0; index < extent; ++index)
      for_each_element(view, dimension + 1, start + index * stride, visit);
  }
}

template <size_t Bytes, bool ToDense>
void copy_elements(const View& view, std::conditional_t<ToDense, std::byte, const std::byte>* dense) {
  const auto move = [swapped = view.swapped](const std::byte* from, std::byte* to) {
    std::memcpy(to, from, Bytes);
    if (swapped) std::reverse(to, to + Bytes);
  };
  auto visit = [&](std::byte* element) {
    if constexpr (ToDense) {
      move(element, dense);
    } else {
      move(dense, element);
    }
    dense += Bytes;
  };
  if (view.shape.empty()) {
    visit(view.data);
  } else {
    for_each_element(view, 0, view.data, visit);
  }
}

template <bool ToDense, typename Byte>
void copy(const View& view, Byte* dense) {
  if (is_empty(view)) return;
  switch (view.element_bytes) {
    case 1: copy_elements<1, ToDense>(view, dense); break;
    case 2: copy_elements<2, ToDense>(view, dense); break;
    case 4: copy_elements<4, ToDense>(view, dense); break;
    default: copy_elements<8, ToDense>(view, dense);
  }
}

}  // namespace

bool is_empty(const View& view) { return std::find(view.shape.begin(), view.shape.end(), 0) != view.shape.end(); }

bool is_dense(const View& view) {
  int64_t expected = view.element_bytes;
  for (size_t dimension = view.shape.size(); dimension-- > 0;) {
    if (view.shape[dimension] != 1 && view.byte_strides[dimension] != expected) return is_empty(view);
    expected = saturating_mul(expected, view.shape[dimension]);
  }
  return !view.swapped;
}

bool is_addressable(const View& view) {
  for (size_t dimension = 0; dimension < view.shape.size(); ++dimension) {
    if (view.shape[dimension] > 1 && view.byte_strides[dimension] % view.element_bytes != 0) return false;
  }
  return !view.swapped;
}

int64_t dense_bytes(std::span<const int64_t> shape, int element_bytes) {
  int64_t bytes = element_bytes;
  for (const int64_t extent : shape) bytes = saturating_mul(bytes, extent);
  return bytes;
}

std::span<std::byte> region_of(const View& view) {
  if (is_empty(view)) return {view.data, size_t{0}};
  int64_t below = 0;
  int64_t bytes = view.element_bytes;
  for (size_t dimension = 0; dimension < view.shape.size(); ++dimension) {
    const int64_t reach = (view.shape[dimension] - 1) * view.byte_strides[dimension];
    below -= std::min<int64_t>(reach, 0);
    bytes += std::abs(reach);
  }
  return {view.data - below, static_cast<size_t>(bytes)};
}

void copy_to_dense(const View& from, std::byte* to) { copy<true>(from, to); }
void copy_from_dense(const std::byte* from, const View& to) { copy<false>(to, from); }

}  // namespace tw
