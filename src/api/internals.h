#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compile/kernel.h"
#include "expr/scalar.h"
#include "runtime/memory.h"
#include "runtime/view.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// The way between the public classes and what they hide, for this project's own sources.
struct Internals {
  struct Number {
    tw::ScalarType type;
    tw::Scalar value;
  };

  static Error make_error(const tw::Diagnostic& diagnostic);
  static Array make_array(tw::Block memory, tw::ScalarType type, std::vector<int64_t> shape);
  /// `source` has the name that errors show.
  static Kernel make_kernel(tw::SourceFile source, const Options& options);

  static const std::shared_ptr<const tw::Kernel>& inner(const Kernel& kernel);
  /// As they were given, before the target dropped any.
  static const tw::KernelOptions& options(const Kernel& kernel);
  static bool has_target(const Kernel& kernel);
  /// Null unless it is a copy of an Array.
  static const std::shared_ptr<void>& owner_of(const View& view) { return view.owner_; }
  /// Null for a number.
  static const View* tensor_in(const Argument& argument) { return argument.tensor_ ? &*argument.tensor_ : nullptr; }
  static Number number_in(const Argument& argument);
};

}  // namespace tilewright

namespace tw {

/// Fails with `type` for a value that is no enumerator.
ScalarType inner_type(tilewright::Type type);
constexpr tilewright::Type public_type(ScalarType type) { return static_cast<tilewright::Type>(type); }

/// `byte_strides` has room for one for each dimension. The result refers to it, and to the shape in `view`.
View inner_view(const tilewright::View& view, std::span<int64_t> byte_strides);

/// Throws the exception being handled as a tilewright::Error, if it is one of ours or a lack of memory.
[[noreturn]] void rethrow_as_public();

/// Runs the body of a public function.
template <typename Action>
decltype(auto) with_public_errors(const Action& action) {
  try {
    return action();
  } catch (const std::exception&) {
    rethrow_as_public();
  }
}

}  // namespace tw
