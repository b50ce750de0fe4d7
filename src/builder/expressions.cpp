#include "builder/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "builder/names.h"
#include "builder/source.h"
#include "lang/hints.h"
#include "lang/operations.h"
#include "lang/source_limits.h"
#include "support/phrases.h"

namespace tw::builder {
namespace {

using lang::Value;
using Values = std::vector<Value>;

/// Arithmetic on literals that is longer than this prints as its value.
constexpr int64_t kMostUnfoldedSize = 16;

/// The typing rules ask no more of an operand than its type, and its value if it is a literal.
Value stand_in(const Formula& formula) {
  if (formula.value) return lang::weak_value(constant(formula.type, *formula.value));
  return {.expr = make_var({}, lang::computed_type(formula.type)),
          .type = formula.type,
          .typing = formula.is_weak ? lang::Typing::Weak : lang::Typing::Fixed};
}

/// The rules' hints are written in the kernel language, whose casts the builders spell otherwise.
Diagnostic in_builder_terms(Diagnostic diagnostic) {
  for (auto type = ScalarType::Bool; type <= ScalarType::F64; type = ScalarType(static_cast<int>(type) + 1)) {
    if (diagnostic.hint.find(fmt::format("`{}(", name_of(type))) == std::string::npos) continue;
    diagnostic.hint += fmt::format("; a builder writes `{0}(x)` as `cast(x, \"{0}\")`", name_of(type));
    break;
  }
  return diagnostic;
}

/// Applies one of the language's rules. Only its errors quote the operands, so only for those are they printed.
template <typename Rule>
auto apply_rule(const Formulas& operands, const Rule& rule) {
  Values values;
  values.reserve(operands.size());
  for (const FormulaRef& operand : operands) values.push_back(stand_in(*operand));
  try {
    return rule(values);
  } catch (const Error&) {
    std::vector<std::string> texts;
    texts.reserve(operands.size());
    for (size_t position = 0; position < operands.size(); ++position) {
      values[position].source.text = texts.emplace_back(to_text(operands[position]));
    }
    try {
      return rule(values);
    } catch (const Error& quoting) {
      throw Error(in_builder_terms(quoting.diagnostic()));
    }
  }
}

FormulaRef make_typed(FormulaKind kind, std::string_view symbol, Formulas operands, const Value& typed) {
  Formula formula;
  formula.kind = kind;
  formula.symbol = symbol;
  formula.operands = std::move(operands);
  formula.type = typed.type;
  formula.is_weak = typed.is_weak();
  if (typed.is_literal()) formula.value = typed.expr->value;
  const FormulaRef made = make_formula(std::move(formula));
  return made->value && made->size > kMostUnfoldedSize ? literal(made->type, *made->value) : made;
}

template <typename Rule>
FormulaRef make_by_rule(FormulaKind kind, std::string_view symbol, Formulas operands, const Rule& rule) {
  const Value typed = apply_rule(operands, rule);
  return make_typed(kind, symbol, std::move(operands), typed);
}

/// Checked to be an integer, and folded if it is made of literals.
FormulaRef to_integer(const FormulaRef& formula, std::string_view role) {
  if (formula->type != ScalarType::I64) {
    apply_rule({formula}, [&](const Values& values) { return lang::to_index(values[0], role); });
  }
  return formula->value && formula->kind != FormulaKind::Literal ? literal(formula->type, *formula->value) : formula;
}

FormulaRef make_index(FormulaKind kind, std::string name, Formulas bounds) {
  Formula formula;
  formula.kind = kind;
  formula.name = std::move(name);
  formula.operands = std::move(bounds);
  return make_formula(std::move(formula));
}

[[noreturn]] void fail_rank(const BuiltTensor& tensor, size_t given) {
  const std::string name = shown_name(tensor);
  const size_t rank = tensor.shape.size();
  if (rank == 0) {
    fail(Code::Shape, fmt::format("'{}' is one value, and takes no subscripts", name), {},
         fmt::format("write `{}` alone", name));
  }
  const std::string subscripts = rank > 4 ? "i, j, k, l, ..." : std::string("i, j, k, l").substr(0, 3 * rank - 2);
  std::string cure = fmt::format("write `{}[{}]`", name, subscripts);
  if (rank > 1) cure += fmt::format(", or `{}({})` in C++", name, subscripts);
  if (given == 0) {
    fail(Code::Shape, fmt::format("the tensor '{}' is used without subscripts, where one element is meant", name), {},
         "an expression is about one element: " + cure + "; `ops` works on whole tensors");
  }
  fail(Code::Shape,
       fmt::format("'{}' has {}, but is given {}", name, counted(rank, "dimension"), counted(given, "subscript")), {},
       cure);
}

void check_axes(std::string_view name, const Formulas& axes) {
  if (axes.size() > lang::kMaxRank) {
    fail(Code::Limit, fmt::format("this reduction has {} axes; the limit is {}", axes.size(), lang::kMaxRank), {},
         "merge some axes into one");
  }
  for (const FormulaRef& axis : axes) {
    if (axis->kind != FormulaKind::Axis) {
      fail(Code::Type, fmt::format("'{}' reduces over axes, and `{}` is not one", name, lang::excerpt(to_text(axis))),
           {}, "make one with `k = reduce_axis(n)`, and use it in the subscripts");
    }
    if (std::ranges::count(axes, axis) > 1) {
      fail(Code::Name, fmt::format("'{}' is given the axis '{}' twice", name, to_text(axis)), {},
           "make an axis for each dimension that is reduced");
    }
  }
}

/// An axis whose bounds use another must be reduced first, or with it.
void check_nesting(const Formula& reduced) {
  for (const Formula* remaining : reduced.free) {
    for (size_t position = 1; position < reduced.operands.size(); ++position) {
      if (!holds(remaining->free, *reduced.operands[position])) continue;
      const auto [inner, outer] = std::pair(shown_name(*remaining), shown_name(*reduced.operands[position]));
      fail(Code::Name, fmt::format("the bounds of the axis '{}' use '{}', which is reduced before it", inner, outer),
           {}, fmt::format("reduce over '{}' first, or over both at once", inner));
    }
  }
}

void put_outer_axes_first(Formulas& axes) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (std::any_of(axis + 1, axes.end(), [&](const FormulaRef& later) { return holds((*axis)->free, *later); })) {
      std::ranges::sort(axes, {}, &Formula::serial);
      return;
    }
  }
}

}  // namespace

FormulaRef literal(ScalarType type, Scalar value) {
  Formula formula;
  formula.type = type == ScalarType::U64 && value.integer >= 0 ? ScalarType::I64 : type;
  formula.is_weak = true;
  formula.value = value;
  return make_formula(std::move(formula));
}

FormulaRef named_size(std::string name, std::optional<int64_t> default_value) {
  if (default_value && *default_value < 0) {
    fail(Code::Shape, fmt::format("the default of a size is {}, but sizes are 0 or more", *default_value), {},
         "for a number that may be negative, use a placeholder of rank 0");
  }
  Formula formula;
  formula.kind = FormulaKind::Size;
  formula.name = std::move(name);
  formula.default_value = default_value;
  formula.is_weak = true;
  return make_formula(std::move(formula));
}

FormulaRef tensor_index(std::string name, FormulaRef extent) {
  static const FormulaRef zero = integer_literal(0);
  return make_index(FormulaKind::Index, std::move(name), {zero, std::move(extent)});
}

FormulaRef reduction_axis(std::string name, const FormulaRef& lower, const FormulaRef& upper) {
  return make_index(FormulaKind::Axis, std::move(name), {to_integer(lower, "a bound"), to_integer(upper, "a bound")});
}

FormulaRef to_extent(const FormulaRef& formula) {
  FormulaRef extent = to_integer(formula, "an extent");
  if (!extent->uses_sizes_alone) {
    fail(Code::Shape,
         fmt::format("a tensor's extent may use sizes alone, but `{}` uses {}", lang::excerpt(to_text(extent)),
                     extent->free.empty() ? "data" : "an index"),
         {}, "use a size, or the largest extent with a `where` around the value");
  }
  if (extent->value && extent->value->integer < 0) {
    fail(Code::Shape, fmt::format("an extent is {}, but extents are 0 or more", to_text(extent)), {},
         "for one that is known only at the call, use a size such as \"n\"");
  }
  if (!extent->is_printable()) {
    fail(Code::Limit, "an extent is too long to be written as source", {}, "give it a size of its own");
  }
  return extent;
}

FormulaRef element(const TensorRef& tensor, Formulas subscripts) {
  if (subscripts.size() != tensor->shape.size()) fail_rank(*tensor, subscripts.size());
  for (FormulaRef& subscript : subscripts) subscript = to_integer(subscript, "a subscript");
  Formula formula;
  formula.kind = FormulaKind::Element;
  formula.operands = std::move(subscripts);
  formula.tensor = tensor;
  formula.type = tensor->type;
  return make_formula(std::move(formula));
}

FormulaRef unary(std::string_view symbol, FormulaRef operand) {
  static constexpr auto kSymbols = std::to_array<std::string_view>({"-", "+", "~", "not"});
  if (symbol == "~" && operand->type == ScalarType::Bool) symbol = "not";
  const auto* known = std::ranges::find(kSymbols, symbol);
  ensure(known != kSymbols.end(), "there is no such operator");
  return make_by_rule(FormulaKind::Unary, *known, {std::move(operand)},
                      [&](const Values& values) { return lang::apply_unary({symbol}, values[0]); });
}

FormulaRef binary(std::string_view symbol, FormulaRef left, FormulaRef right) {
  if (left->type == ScalarType::Bool && right->type == ScalarType::Bool) {
    symbol = symbol == "&" ? "and" : symbol == "|" ? "or" : symbol;
  }
  const lang::BinaryOperator* known = lang::find_binary_operator(symbol);
  ensure(known != nullptr, "there is no such operator");
  return make_by_rule(FormulaKind::Binary, known->symbol, {std::move(left), std::move(right)},
                      [&](const Values& values) { return lang::apply_binary({symbol}, values[0], values[1]); });
}

FormulaRef function_call(std::string_view name, Formulas arguments) {
  const lang::BuiltinFunction* known = lang::find_builtin_function(name);
  ensure(known != nullptr && arguments.size() == known->arity, "there is no such function");
  return make_by_rule(FormulaKind::Call, known->name, std::move(arguments),
                      [&](const Values& values) { return lang::apply_function(*known, {name}, values); });
}

FormulaRef cast_to(ScalarType type, FormulaRef operand) {
  // A half is computed in `f32`, so even a cast to its own type rounds.
  if (operand->type == type && !operand->is_weak && !is_half(type)) return operand;
  return make_by_rule(FormulaKind::Call, name_of(type), {std::move(operand)},
                      [&](const Values& values) { return lang::explicit_cast(values[0], type); });
}

FormulaRef conditional(FormulaRef condition, FormulaRef if_true, FormulaRef if_false) {
  return make_by_rule(FormulaKind::Conditional, {}, {std::move(condition), std::move(if_true), std::move(if_false)},
                      [](const Values& values) { return lang::apply_conditional(values[1], values[0], values[2]); });
}

FormulaRef reduction(std::string_view name, FormulaRef body, Formulas axes) {
  const std::optional<ReduceKind> kind = lang::find_reduction(name);
  ensure(kind.has_value(), "there is no such reduction");
  check_axes(name, axes);
  if (is_arg_reduction(*kind) && axes.size() != 1) {
    fail(Code::Shape, fmt::format("'{}' takes one axis, but is given {}", name, axes.size()), {},
         "use one flat axis `k`, with subscripts such as `k // n` and `k % n`");
  }
  const Value typed = apply_rule({body}, [&](const Values& values) {
    const lang::IndexRange range{make_var({}), index_constant(0), index_constant(0)};
    return lang::apply_reduction(*kind, {&range, 1}, values[0]);
  });
  if (axes.empty()) return body->type == typed.type && !body->is_weak ? body : cast_to(typed.type, std::move(body));
  put_outer_axes_first(axes);
  axes.insert(axes.begin(), std::move(body));
  FormulaRef reduced = make_typed(FormulaKind::Reduction, name_of(*kind), std::move(axes), typed);
  check_nesting(*reduced);
  return reduced;
}

FormulaRef extreme(std::string_view name, FormulaRef first, FormulaRef second) {
  if (second->kind != FormulaKind::Axis) return function_call(name, {std::move(first), std::move(second)});
  if (!holds(first->free, *second)) {
    fail(Code::Type,
         fmt::format("'{}' would reduce `{}` over the axis '{}', which it does not use", name,
                     lang::excerpt(to_text(first)), shown_name(*second)),
         {}, fmt::format("to compare with the axis itself, use `{}imum`", name));
  }
  return reduction(name, std::move(first), {std::move(second)});
}

ScalarType settled_type(const FormulaRef& formula) {
  return apply_rule({formula}, [](const Values& values) { return lang::settled(values[0]).type; });
}

void require_storable(const FormulaRef& value, ScalarType type) {
  apply_rule({value}, [&](const Values& values) {
    if (is_integer(type) && is_float(value->type)) {
      fail(Code::Type, fmt::format("a tensor of {} cannot be updated with a float", name_of(type)), {},
           "write " + lang::cast_text(type, values[0]));
    }
    return lang::adapted(values[0], type);
  });
}

}  // namespace tw::builder
