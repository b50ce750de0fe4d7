#pragma once

#include <set>
#include <string>

#include "codegen/c_like/dialect.h"

namespace tw::opencl {

/// An atomic update of one element.
struct AtomicUpdate {
  ReduceKind kind = ReduceKind::Sum;
  ScalarType type = ScalarType::I32;  // of the element
  bool is_local = false;              // in `__local` memory
  std::string array;
  c_like::Code offset;
  c_like::Code term;  // its type may be wider than the element's
};

/// The updates of a source for which OpenCL has no function: each is a loop around a compare-and-swap.
class AtomicFunctions {
 public:
  explicit AtomicFunctions(const c_like::Dialect& dialect) : dialect_(dialect) {}

  /// An element of 16 bits is swapped with its neighbour, so the array must be whole words.
  std::string statement_for(const AtomicUpdate& update);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  [[nodiscard]] std::string define(const std::string& name, const AtomicUpdate& update) const;

  const c_like::Dialect& dialect_;
  std::set<std::string> names_;
  std::string text_;
};

}  // namespace tw::opencl
