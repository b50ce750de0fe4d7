#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "builder/formula.h"

// Makes formulas, typed by the language's own rules. Each fails at once for what the language would refuse.
namespace tw::builder {

/// `type` is `bool`, `i64`, `u64` or `f64`.
FormulaRef literal(ScalarType type, Scalar value);
inline FormulaRef integer_literal(int64_t value) { return literal(ScalarType::I64, {value}); }

/// One without a name is equal to no other.
FormulaRef named_size(std::string name, std::optional<int64_t> default_value = std::nullopt);

/// An index of a tensor, from 0 to an extent that `to_extent` gave.
FormulaRef tensor_index(std::string name, FormulaRef extent);
FormulaRef reduction_axis(std::string name, const FormulaRef& lower, const FormulaRef& upper);

/// Fails unless it is an integer, of sizes alone, and not plainly negative.
FormulaRef to_extent(const FormulaRef& formula);

FormulaRef element(const TensorRef& tensor, Formulas subscripts);

/// These take the language's symbols and names. On bools, `&`, `|` and `~` become `and`, `or` and `not`, which guard.
FormulaRef unary(std::string_view symbol, FormulaRef operand);
FormulaRef binary(std::string_view symbol, FormulaRef left, FormulaRef right);
FormulaRef function_call(std::string_view name, Formulas arguments);
FormulaRef cast_to(ScalarType type, FormulaRef operand);
FormulaRef conditional(FormulaRef condition, FormulaRef if_true, FormulaRef if_false);
FormulaRef reduction(std::string_view name, FormulaRef body, Formulas axes);

/// `min` or `max`: over `second` if that is an axis, and else of the two.
FormulaRef extreme(std::string_view name, FormulaRef first, FormulaRef second);

/// The type of a tensor that holds it.
ScalarType settled_type(const FormulaRef& formula);

/// The same for a user to read, without the check that a literal fits.
inline ScalarType shown_type(const Formula& formula) {
  return formula.is_weak && is_float(formula.type) ? ScalarType::F32 : formula.type;
}

/// Fails with `type` unless an element of `type` may be updated with `value`.
void require_storable(const FormulaRef& value, ScalarType type);

}  // namespace tw::builder
