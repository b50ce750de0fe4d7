#include "operand.h"

#include <fmt/core.h>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw::python {

void set_view(Operand& operand, ScalarType type, void* data, std::span<const int64_t> shape, const int64_t* strides,
              int64_t stride_bytes, Arena& arena) {
  const size_t rank = shape.size();
  int64_t* numbers = std::pmr::polymorphic_allocator<int64_t>(&arena).allocate(2 * rank + 1);
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    numbers[dimension] = shape[dimension];
    // CuPy 14 divides a negative stride by the element's size as if it were unsigned, which wrapping undoes.
    numbers[rank + dimension] = shape[dimension] > 1 ? wrapping_mul(strides[dimension], stride_bytes) : 0;
  }
  operand.type = type;
  operand.view = {static_cast<std::byte*>(data), {numbers, rank}, {numbers + rank, rank}, bytes_of(type)};
}

void fail_element_type(const Operand& operand, std::string_view type) {
  fail(Code::Type, fmt::format("'{}' has elements of type {}, which kernels do not have", *operand.name, type), {},
       "convert it to bool, to an integer type, or to float16, bfloat16, float32 or float64");
}

}  // namespace tw::python
