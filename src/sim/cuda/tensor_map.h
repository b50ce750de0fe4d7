#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tw::sim {

constexpr int kMostTensorRank = 5;

/// What the simulator keeps in the 128 bytes of a tensor map. Dimensions run from the innermost.
struct EncodedTensorMap {
  static constexpr uint32_t kMark = 0x7E45'04A9;

  uint32_t mark = kMark;
  uint8_t rank = 0;
  uint8_t element_bytes = 0;
  uint8_t swizzle_bytes = 0;
  bool is_im2col = false;
  std::byte* base = nullptr;
  std::array<int64_t, kMostTensorRank> extents{};
  std::array<int64_t, kMostTensorRank - 1> byte_strides{};  // from dimension 1
  std::array<uint16_t, kMostTensorRank> box{};              // for im2col, the channels and the pixels

  struct Window {
    int16_t lower_corner = 0;
    int16_t upper_corner = 0;
    int16_t stride = 1;
  };
  std::array<Window, kMostTensorRank - 2> windows{};  // from dimension 1
};

static_assert(sizeof(EncodedTensorMap) <= 128);

/// The width of an im2col map's corners, and of the offsets that go with it.
constexpr int corner_bits(int rank) { return rank == 3 ? 16 : rank == 4 ? 8 : 5; }

}  // namespace tw::sim
