#include "api/numbers.h"

#include <utility>

#include "compile/call_checks.h"

namespace tw {
namespace {

using tilewright::Internals;

/// Presents arguments as `type_for_number` reads them.
struct ArgumentTypes {
  struct Item {
    ScalarType type;
    bool is_number;
  };

  std::span<const tilewright::Argument> arguments;

  [[nodiscard]] size_t size() const { return arguments.size(); }
  Item operator[](size_t position) const {
    if (const tilewright::View* tensor = Internals::tensor_in(arguments[position])) {
      return {inner_type(tensor->type()), false};
    }
    return {Internals::number_in(arguments[position]).type, true};
  }
};

}  // namespace

bool fits(Internals::Number number, ScalarType type) {
  const int64_t bits = number.value.integer;
  if (bits < 0 && is_signed(number.type) != is_signed(type)) return false;
  return wrap_integer(type, bits).integer == bits;
}

Internals::Number convert_number(const KernelSignature& kernel, std::span<const tilewright::Argument> arguments,
                                 size_t position) {
  const auto is_number = [](ArgumentTypes::Item item) { return item.is_number; };
  const auto authority = [](ArgumentTypes::Item item) {
    return std::pair(number_kind(item.type), bytes_of(item.type));
  };
  const ScalarType type = type_for_number(kernel, ArgumentTypes{arguments}, position, is_number, authority);
  const ParameterSignature& parameter = kernel.parameters[position];
  const Internals::Number given = Internals::number_in(arguments[position]);
  require_takes_number(parameter, type, given.type, name_of(given.type),
                       "pass a view of rank 0, such as tilewright::View(&value, {})");
  if (is_integer(type) && !fits(given, type)) fail_number_range(parameter, type);
  return {type, cast_scalar(type, given.type, given.value)};
}

}  // namespace tw
