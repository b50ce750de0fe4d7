#include "sim/cuda/tensor_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/cuda/simulator.h"
#include "support/diagnostic.h"

namespace tw {
namespace {

void require(bool holds, std::string_view rule, int64_t value) {
  if (!holds) fail(Code::Crash, fmt::format("the driver would refuse a tensor map: {}, not {}", rule, value));
}

void check_tensor(const TensorMapShape& shape, const std::byte* base) {
  const int64_t rank = std::ssize(shape.extents);
  require(rank >= 1 && rank <= sim::kMostTensorRank, "its rank is 1 to 5", rank);
  require(std::ssize(shape.byte_strides) == rank - 1, "it has a stride for each dimension but the first",
          std::ssize(shape.byte_strides));
  require(std::has_single_bit(static_cast<unsigned>(shape.element_bytes)) && shape.element_bytes <= 8,
          "an element has 1, 2, 4 or 8 bytes", shape.element_bytes);
  const auto misalignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(base) % 16);
  require(misalignment == 0, "its address modulo 16 is 0", misalignment);
  for (const int64_t extent : shape.extents)
    require(extent >= 1 && extent <= int64_t{1} << 32, "an extent is 1 to 2^32", extent);
  for (const int64_t stride : shape.byte_strides) {
    require(stride >= 0 && stride < int64_t{1} << 40 && stride % 16 == 0, "a stride is a multiple of 16 below 2^40",
            stride);
  }
}

void check_windows(const TensorMapShape& shape) {
  const auto rank = static_cast<int>(shape.extents.size());
  require(std::ssize(shape.windows) == rank - 2, "it has a window for each dimension but the first and the last",
          std::ssize(shape.windows));
  const int limit = 1 << (sim::corner_bits(rank) - 1);
  for (size_t i = 0; i < shape.windows.size(); ++i) {
    const TensorMapShape::Window& window = shape.windows[i];
    for (const int corner : {window.lower_corner, window.upper_corner}) {
      require(corner >= -limit && corner < limit, fmt::format("at this rank a corner is {} to {}", -limit, limit - 1),
              corner);
    }
    require(window.stride >= 1 && window.stride <= 8, "a window's stride is 1 to 8", window.stride);
    const int64_t positions = shape.extents[i + 1] + window.upper_corner - window.lower_corner;
    require(positions >= 1, "its corners leave at least one position", positions);
  }
}

void check_box(const TensorMapShape& shape) {
  const bool is_im2col = !shape.windows.empty();
  require(shape.box.size() == (is_im2col ? 2 : shape.extents.size()),
          is_im2col ? "its box has 2 sides" : "its box has a side for each dimension", std::ssize(shape.box));
  for (size_t i = 0; i < shape.box.size(); ++i) {
    const int most = is_im2col && i == 1 ? 1024 : 256;
    require(shape.box[i] >= 1 && shape.box[i] <= most, fmt::format("this side of a box is 1 to {}", most),
            shape.box[i]);
  }
  const int swizzle = shape.swizzle_bytes;
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "a swizzle spans 32, 64 or 128 bytes",
          swizzle);
  const int row_bytes = shape.box[0] * shape.element_bytes;
  require(row_bytes % 16 == 0, "a box's rows are a multiple of 16 bytes", row_bytes);
  require(swizzle == 0 || row_bytes <= swizzle, fmt::format("a box's rows fit the swizzle's {} bytes", swizzle),
          row_bytes);
  if (row_bytes < swizzle) {
    fail(Code::Crash, fmt::format("rows of {} bytes under a swizzle of {} are not simulated: their pitch in shared "
                                  "memory is undocumented",
                                  row_bytes, swizzle));
  }
}

}  // namespace

void encode_simulated_tensor_map(const TensorMapShape& shape, std::byte* base, std::span<std::byte, 128> encoded) {
  check_tensor(shape, base);
  if (!shape.windows.empty()) check_windows(shape);
  check_box(shape);
  sim::EncodedTensorMap map{.rank = static_cast<uint8_t>(shape.extents.size()),
                            .element_bytes = static_cast<uint8_t>(shape.element_bytes),
                            .swizzle_bytes = static_cast<uint8_t>(shape.swizzle_bytes),
                            .is_im2col = !shape.windows.empty(),
                            .base = base};
  std::ranges::copy(shape.extents, map.extents.begin());
  std::ranges::copy(shape.byte_strides, map.byte_strides.begin());
  std::ranges::copy(shape.box, map.box.begin());
  for (size_t i = 0; i < shape.windows.size(); ++i) {
    const TensorMapShape::Window& window = shape.windows[i];
    map.windows[i] = {static_cast<int16_t>(window.lower_corner), static_cast<int16_t>(window.upper_corner),
                      static_cast<int16_t>(window.stride)};
  }
  std::ranges::fill(encoded, std::byte{0});
  std::memcpy(encoded.data(), &map, sizeof map);
}

}  // namespace tw
