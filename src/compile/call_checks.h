#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "lang/module.h"
#include "runtime/view.h"

// What a call is refused for, in the same words from Python and from C++. Hints that name a language's own things are
// the caller's.
namespace tw {

/// Fails with `type` unless the caller gave memory for `count` results and the kernel has as many.
void require_result_count(const KernelSignature& kernel, size_t count, std::string_view hint);

/// Fails with `type` or `shape` unless the caller's memory for a result is what the kernel makes.
void require_result(std::string_view name, ScalarType type, std::span<const int64_t> shape, ScalarType given_type,
                    std::span<const int64_t> given_shape);

/// Fails with `shape` if the two share a byte; or, when they are one object, if two of its elements do.
void require_apart(std::string_view written_name, const View& written, std::string_view other_name, const View& other);

[[noreturn]] void fail_read_only(std::string_view written_name);

/// Bools, then integers, then floats. A number may become one of its own kind or of a higher.
constexpr int number_kind(ScalarType type) { return is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

/// The type of the number at `position`: its parameter's, which for a type parameter follows the tensors, or else the
/// number with the highest `authority`. Each argument has a `type`.
template <typename Arguments, typename IsNumber, typename Authority>
ScalarType type_for_number(const KernelSignature& kernel, const Arguments& arguments, size_t position,
                           const IsNumber& is_number, const Authority& authority) {
  const ParameterSignature& parameter = kernel.parameters[position];
  if (parameter.type) return *parameter.type;
  size_t best = position;
  for (size_t other = 0; other < arguments.size(); ++other) {
    if (other == position || kernel.parameters[other].type_parameter != parameter.type_parameter) continue;
    if (!is_number(arguments[other])) return arguments[other].type;
    if (authority(arguments[other]) > authority(arguments[best])) best = other;
  }
  return arguments[best].type;
}

/// Fails with `shape` or `type` unless the parameter, of `type`, takes a number such as one of `given_type`.
void require_takes_number(const ParameterSignature& parameter, ScalarType type, ScalarType given_type,
                          std::string_view given_type_name, std::string_view inout_hint);

[[noreturn]] void fail_number_range(const ParameterSignature& parameter, ScalarType type);

}  // namespace tw
