#include "compile/call_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

namespace tw {

void require_result_count(const KernelSignature& kernel, size_t count, std::string_view hint) {
  const size_t wanted = kernel.results.size();
  if (count == wanted) return;
  fail(Code::Type,
       fmt::format("'{}' has {} result{}, but `out` holds {}", kernel.name, wanted, wanted == 1 ? "" : "s", count),
       kernel.loc, std::string(hint));
}

void require_result(std::string_view name, ScalarType type, std::span<const int64_t> shape, ScalarType given_type,
                    std::span<const int64_t> given_shape) {
  if (given_type != type) {
    fail(Code::Type, fmt::format("'{}' is {}, but its `out` is {}", name, name_of(type), name_of(given_type)));
  }
  if (!std::ranges::equal(given_shape, shape)) {
    fail(Code::Shape, fmt::format("'{}' has the shape [{}], but its `out` has [{}]", name, fmt::join(shape, ", "),
                                  fmt::join(given_shape, ", ")));
  }
}

void require_apart(std::string_view written_name, const View& written, std::string_view other_name, const View& other) {
  const Overlap found = &other == &written ? self_overlap(written) : overlap(written, other);
  if (found == Overlap::No) return;
  fail(Code::Shape,
       fmt::format("'{}' is written, and {} {}", written_name, found == Overlap::Yes ? "overlaps" : "may overlap",
                   &other == &written ? "itself" : fmt::format("'{}'", other_name)),
       {}, "pass a copy; to update a tensor in place, pass it once, as an inout");
}

void fail_read_only(std::string_view written_name) {
  fail(Code::Type, fmt::format("'{}' is written, but its array is read-only", written_name), {}, "pass a copy");
}

void require_takes_number(const ParameterSignature& parameter, ScalarType type, ScalarType given_type,
                          std::string_view given_type_name, std::string_view inout_hint) {
  if (parameter.rank > 0) {
    fail(Code::Shape,
         fmt::format("'{}' is a tensor of rank {}, but its argument is a number", parameter.name, parameter.rank),
         parameter.loc, "pass an array");
  }
  if (parameter.inout) {
    fail(Code::Type, fmt::format("'{}' is inout, and a number cannot be updated in place", parameter.name),
         parameter.loc, std::string(inout_hint));
  }
  if (number_kind(given_type) > number_kind(type)) {
    fail(Code::Type,
         fmt::format("'{}' takes {}, but its argument is of type {}", parameter.name, name_of(type), given_type_name),
         parameter.loc, is_integer(type) ? "pass an int" : "pass a bool");
  }
}

void fail_number_range(const ParameterSignature& parameter, ScalarType type) {
  fail(Code::Type, fmt::format("'{}' takes {}, which cannot hold its argument", parameter.name, name_of(type)),
       parameter.loc, "pass a number in range, or give the parameter a wider type");
}

}  // namespace tw
