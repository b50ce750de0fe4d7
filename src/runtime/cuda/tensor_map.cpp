#include "runtime/cuda/tensor_map.h"

#include <algorithm>
#include <array>

#include "support/diagnostic.h"

namespace tw::cuda {
namespace {

constexpr size_t kMostDimensions = 5;

template <typename Number>
using PerDimension = std::array<Number, kMostDimensions>;

template <typename Number, typename Given>
PerDimension<Number> converted(const std::vector<Given>& numbers) {
  ensure(numbers.size() <= kMostDimensions, "a tensor map has at most five dimensions");
  PerDimension<Number> result{};
  std::ranges::transform(numbers, result.begin(), [](Given number) { return static_cast<Number>(number); });
  return result;
}

/// A copy moves bits, so only their number matters.
MapElement element_of(int bytes) {
  using enum MapElement;
  return bytes == 1 ? U8 : bytes == 2 ? U16 : bytes == 4 ? U32 : U64;
}

MapSwizzle swizzle_of(int bytes) {
  using enum MapSwizzle;
  return bytes == 0 ? None : bytes == 32 ? Bytes32 : bytes == 64 ? Bytes64 : Bytes128;
}

}  // namespace

void encode_tensor_map(const Driver& driver, const TensorMapShape& shape, Address base, void* encoded) {
  constexpr std::string_view kAction = "describe a tensor to the GPU's copy engine";
  const auto rank = static_cast<uint32_t>(shape.extents.size());
  const auto extents = converted<uint64_t>(shape.extents);
  const auto strides = converted<uint64_t>(shape.byte_strides);
  const auto box = converted<uint32_t>(shape.box);
  const MapElement element = element_of(shape.element_bytes);
  const MapSwizzle swizzle = swizzle_of(shape.swizzle_bytes);
  PerDimension<uint32_t> steps = {1, 1, 1, 1, 1};
  if (shape.windows.empty()) {
    driver.check(
        driver.encode_tiled_map(encoded, element, rank, base, extents.data(), strides.data(), box.data(), steps.data(),
                                MapInterleave::None, swizzle, MapPromotion::Bytes128, MapFill::Zeros),
        kAction);
    return;
  }
  ensure(shape.windows.size() + 2 == rank, "an im2col map has a window between its channels and its images");
  PerDimension<int> lower{};
  PerDimension<int> upper{};
  for (size_t at = 0; at < shape.windows.size(); ++at) {
    lower[at] = shape.windows[at].lower_corner;
    upper[at] = shape.windows[at].upper_corner;
    steps[at + 1] = static_cast<uint32_t>(shape.windows[at].stride);
  }
  driver.check(driver.encode_im2col_map(encoded, element, rank, base, extents.data(), strides.data(), lower.data(),
                                        upper.data(), box[0], box[1], steps.data(), MapInterleave::None, swizzle,
                                        MapPromotion::Bytes128, MapFill::Zeros),
               kAction);
}

}  // namespace tw::cuda
