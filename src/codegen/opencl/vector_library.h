#pragma once

#include <set>
#include <string>
#include <string_view>

#include "expr/op.h"
#include "support/scalar_type.h"

namespace tw::opencl {

struct VectorType {
  ScalarType element = ScalarType::F32;
  int lanes = 2;

  /// As `float8`.
  [[nodiscard]] std::string name() const;
  /// What a comparison of two such vectors gives.
  [[nodiscard]] VectorType mask() const { return {integer_type(bytes_of(element), true), lanes}; }
  [[nodiscard]] VectorType half() const { return {element, lanes / 2}; }
  [[nodiscard]] int bytes() const { return lanes * bytes_of(element); }
};

enum class AddressSpace : uint8_t { Global, Local, Private };

/// The functions on vectors that one source uses. Each has a form in standard OpenCL C, and many a faster one for
/// where the device's compiler is Clang and knows the processor. These methods define a function and give its name,
/// which ends in that of a vector type.
class VectorLibrary {
 public:
  /// `(pointer)`, or `(pointer, mask)`: lanes that are off touch no memory, and give 0.
  std::string load(VectorType type, AddressSpace space, bool is_masked);
  /// `(pointer, value)`, or `(pointer, value, mask)`.
  std::string store(VectorType type, AddressSpace space, bool is_masked);
  /// A store to global memory that may go around the cache, and is not sure to be seen until `FINISH_STREAMS()`.
  std::string stream(VectorType type);
  /// For `Floor`, `Ceil`, `Round`, `Min` and `Max` of floats, and for `DotPairs` and `Any`.
  std::string operation(Op op, VectorType type);
  /// Between a vector of `f32` and the bits of one of `f16`.
  std::string half_cast(int lanes, bool widens);
  /// Calls a function of scalars for each lane.
  std::string by_lanes(std::string_view function, VectorType type, bool is_binary);

  /// The macros and the functions that `code` uses.
  [[nodiscard]] std::string text_for(std::string_view code) const;

 private:
  struct Function {
    std::string stem;
    std::string signature;  // with `$F` for the name
    std::string standard;
    std::string condition;  // of the preprocessor, under which `faster` is the body
    std::string faster;
  };

  std::string define(const Function& function, VectorType type, AddressSpace space = AddressSpace::Global);
  std::string dot_pairs(VectorType type);

  std::set<std::string> names_;
  std::string text_;
};

/// Whether a variable of this name could hide one of the library's functions.
bool ends_in_vector_type(std::string_view name);

}  // namespace tw::opencl
