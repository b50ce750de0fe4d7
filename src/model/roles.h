#pragma once

#include <array>
#include <optional>

#include "model/formulas.h"

// What the form of a tensor's formula says of how it should be computed. No operator is known by name here.
namespace tw::model {

/// A sum of products of two tensors, in which the elements of one are used many times.
struct Product {
  const Formula* sum = nullptr;
  std::array<const Formula*, 2> factors{};
};

std::optional<Product> as_product(const BuiltTensor& tensor);

/// The one element that a tensor copies, perhaps under a condition on its indices; or null.
const Formula* moved_element(const BuiltTensor& tensor);

/// Whether the subscripts of an element divide, as those of a reshape that merges dimensions do.
bool divides(const Formula& element);

/// Whether it takes the maximum of something.
bool has_maximum(const BuiltTensor& tensor);

/// Which of its own dimensions has this formula as its index.
std::optional<size_t> dimension_of(const BuiltTensor& tensor, const Formula& subscript);

/// The position of the subscript in the second factor that is a dimension of the product, by preference one that the
/// first lacks. That factor and the product are best stored with it innermost.
std::optional<size_t> across_in(const BuiltTensor& tensor, const Product& product);

}  // namespace tw::model
