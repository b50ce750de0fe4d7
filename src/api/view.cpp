#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "api/internals.h"
#include "support/integer.h"

namespace tw {
namespace {

static_assert(public_type(ScalarType::U8) == tilewright::Type::U8 &&
              public_type(ScalarType::F64) == tilewright::Type::F64);

int64_t count_of(std::span<const int64_t> shape) { return dense_bytes(shape, 1); }

std::vector<int64_t> dense_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (size_t dimension = shape.size(); dimension-- > 0;) {
    strides[dimension] = stride;
    stride = saturating_mul(stride, shape[dimension]);
  }
  return strides;
}

/// Whether the distance between any two of its bytes fits in 64 bits.
bool has_possible_span(const tilewright::View& view, int element_bytes) {
  int64_t elements = 1;
  for (size_t dimension = 0; dimension < view.shape().size(); ++dimension) {
    const int64_t stride = std::abs(std::max(view.strides()[dimension], -INT64_MAX));
    elements = saturating_add(elements, saturating_mul(view.shape()[dimension] - 1, stride));
  }
  return saturating_mul(elements, element_bytes) != INT64_MAX;
}

void check(const tilewright::View& view) {
  const int element_bytes = bytes_of(inner_type(view.type()));
  const std::vector<int64_t>& shape = view.shape();
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail(Code::Shape, fmt::format("a view has the shape [{}], with a negative extent", fmt::join(shape, ", ")), {},
         "extents are 0 or more; to reverse a dimension, give it a negative stride");
  }
  if (view.strides().size() != shape.size()) {
    fail(Code::Shape,
         fmt::format("a view has the shape [{}], but the strides [{}]", fmt::join(shape, ", "),
                     fmt::join(view.strides(), ", ")),
         {}, "give a stride for each dimension, or none for a dense tensor");
  }
  if (count_of(shape) == 0) return;
  if (view.data() == nullptr) {
    fail(Code::Shape, fmt::format("a view has the shape [{}], but its address is null", fmt::join(shape, ", ")), {},
         "allocate its elements first");
  }
  if (!has_possible_span(view, element_bytes)) {
    fail(Code::Limit, fmt::format("a view of the shape [{}] spans more bytes than any memory", fmt::join(shape, ", ")),
         {}, "check its shape, and that its strides count elements");
  }
}

}  // namespace

ScalarType inner_type(tilewright::Type type) {
  if (type > tilewright::Type::F64) {
    fail(Code::Type, fmt::format("{} is not an element type", static_cast<int>(type)), {},
         "use an enumerator of tilewright::Type");
  }
  return static_cast<ScalarType>(type);
}

View inner_view(const tilewright::View& view, std::span<int64_t> byte_strides) {
  const int element_bytes = bytes_of(inner_type(view.type()));
  const size_t rank = view.shape().size();
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    byte_strides[dimension] = view.shape()[dimension] > 1 ? wrapping_mul(view.strides()[dimension], element_bytes) : 0;
  }
  // Nothing is written through a view that `is_read_only`.
  return {static_cast<std::byte*>(const_cast<void*>(view.data())), view.shape(), byte_strides.first(rank),
          element_bytes};
}

}  // namespace tw

namespace tilewright {

View::View(const void* data, Type type, std::vector<int64_t> shape, std::vector<int64_t> strides)
    : data_(data),
      type_(type),
      shape_(std::move(shape)),
      strides_(strides.empty() ? tw::dense_strides(shape_) : std::move(strides)) {
  tw::with_public_errors([&] { tw::check(*this); });
}

View::View(void* data, Type type, std::vector<int64_t> shape, std::vector<int64_t> strides)
    : View(static_cast<const void*>(data), type, std::move(shape), std::move(strides)) {
  is_read_only_ = false;
}

void View::require_count(size_t count) const {
  if (std::cmp_equal(tw::count_of(shape_), count)) return;
  throw Internals::make_error({.code = tw::Code::Shape,
                               .message = fmt::format("the shape [{}] has {} elements, but its container holds {}",
                                                      fmt::join(shape_, ", "), tw::count_of(shape_), count),
                               .hint = "to view a part of a container, pass the address of that part"});
}

size_t Array::count_as(Type wanted) const {
  const tw::ScalarType held = tw::inner_type(type());
  if (wanted == (tw::is_half(held) ? Type::U16 : type())) return static_cast<size_t>(tw::count_of(shape()));
  throw Internals::make_error({.code = tw::Code::Type,
                               .message = fmt::format("the array holds {}, but is read as {}", tw::name_of(held),
                                                      tw::name_of(tw::inner_type(wanted))),
                               .hint = "`type()` tells which it holds; f16 and bf16 are read as uint16_t"});
}

Array Internals::make_array(tw::Block memory, tw::ScalarType type, std::vector<int64_t> shape) {
  const auto deallocate = [](void* data) {
    if (data != nullptr) tw::Block::deallocate(static_cast<std::byte*>(data));
  };
  return {{memory.release(), deallocate}, tw::public_type(type), std::move(shape)};
}

Internals::Number Internals::number_in(const Argument& argument) {
  const tw::ScalarType type = tw::inner_type(argument.number_type_);
  return {type, tw::is_float(type) ? tw::Scalar::of_real(argument.real_) : tw::Scalar{argument.integer_}};
}

}  // namespace tilewright
