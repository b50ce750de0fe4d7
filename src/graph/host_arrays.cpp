#include "graph/host_arrays.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace tw::graph {
namespace {

/// A piece that differs is still in the first cache when it is copied.
constexpr int64_t kPieceBytes = 8 << 10;

int64_t bytes_in(const View& view) { return dense_bytes(view.shape, view.element_bytes); }

bool refresh_dense(const std::byte* from, std::byte* copy, int64_t bytes) {
  bool is_changed = false;
  for (int64_t start = 0; start < bytes; start += kPieceBytes) {
    const auto length = static_cast<size_t>(std::min(kPieceBytes, bytes - start));
    if (std::memcmp(copy + start, from + start, length) == 0) continue;
    std::memcpy(copy + start, from + start, length);
    is_changed = true;
  }
  return is_changed;
}

bool refresh_row(const View& row, std::byte* copy) {
  std::array<std::byte, kPieceBytes> piece;
  const int64_t extent = row.shape.empty() ? 1 : row.shape[0];
  const int64_t stride = row.shape.empty() ? 0 : row.byte_strides[0];
  bool is_changed = false;
  for (int64_t start = 0; start < extent; start += kPieceBytes / row.element_bytes) {
    const int64_t count = std::min(kPieceBytes / row.element_bytes, extent - start);
    copy_to_dense({row.data + start * stride, {&count, 1}, {&stride, 1}, row.element_bytes, row.swapped}, piece.data());
    is_changed |= refresh_dense(piece.data(), copy + start * row.element_bytes, count * row.element_bytes);
  }
  return is_changed;
}

}  // namespace

void gather(const View& from, std::byte* to) {
  if (is_dense(from)) {
    std::copy_n(from.data, bytes_in(from), to);
  } else {
    copy_to_dense(from, to);
  }
}

void scatter(const std::byte* from, const View& to) {
  if (is_dense(to)) {
    std::copy_n(from, bytes_in(to), to.data);
  } else {
    copy_from_dense(from, to);
  }
}

bool refresh(const View& array, std::byte* copy) {
  if (is_empty(array)) return false;
  if (is_dense(array)) return refresh_dense(array.data, copy, bytes_in(array));
  if (array.shape.size() <= 1) return refresh_row(array, copy);
  View part{array.data, array.shape.subspan(1), array.byte_strides.subspan(1), array.element_bytes, array.swapped};
  const int64_t part_bytes = bytes_in(part);
  bool is_changed = false;
  for (int64_t index = 0; index < array.shape[0]; ++index) {
    part.data = array.data + index * array.byte_strides[0];
    is_changed |= refresh(part, copy + index * part_bytes);
  }
  return is_changed;
}

}  // namespace tw::graph
