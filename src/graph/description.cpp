#include "graph/description.h"

#include <fmt/format.h>

#include <algorithm>

namespace tw::graph {

std::string to_string(const TensorType& type) {
  return fmt::format("{}[{}]", name_of(type.element), fmt::join(type.shape, ", "));
}

std::string to_string(const Number& number) {
  if (is_float(number.type)) return fmt::format("{}", number.value.real());
  if (number.type == ScalarType::Bool) return number.value.integer != 0 ? "true" : "false";
  if (number.type == ScalarType::U64) return std::to_string(static_cast<uint64_t>(number.value.integer));
  return std::to_string(number.value.integer);
}

int64_t turns_in(const Number& count, std::string_view what) {
  if (!is_integer(count.type)) fail(Code::Type, fmt::format("{} must be an integer, not {}", what, to_string(count)));
  if (count.value.integer < 0) {
    fail(Code::Limit, fmt::format("{} must be from 0 to {}, not {}", what, INT64_MAX, to_string(count)));
  }
  return count.value.integer;
}

int64_t Description::turns_of(const Count& count) const {
  const auto* name = std::get_if<std::string>(&count);
  if (name == nullptr) return std::get<int64_t>(count);
  const std::string what = fmt::format("'{}', the count of a repeat,", *name);
  const auto found = numbers.find(*name);
  if (found != numbers.end()) return turns_in(found->second, what);
  fail(arrays.contains(*name) ? Code::Type : Code::Name, what + " is not bound to a number", {},
       "bind that name to an integer first");
}

void require_name(std::string_view name, std::string_view role) {
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  if (name.empty()) fail(Code::Name, fmt::format("the name of a {} is empty", role));
  if (std::ranges::any_of(name, is_control)) {
    fail(Code::Name, fmt::format("the name of a {} holds a control character", role), {}, "use printable text");
  }
}

}  // namespace tw::graph
