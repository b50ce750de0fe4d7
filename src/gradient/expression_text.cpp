#include "gradient/expression_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "expr/print.h"
#include "lang/source_limits.h"
#include "lang/value.h"
#include "lang/vocabulary.h"

namespace tw::gradient {
namespace {

using lang::Precedence;

constexpr int strength_of(Precedence precedence) { return static_cast<int>(precedence) + 1; }
constexpr int kAtom = strength_of(Precedence::Power) + 1;

std::string within(const Text& text, int least) { return text.strength < least ? "(" + text.text + ")" : text.text; }

Text cast_text(ScalarType type, const Text& text) {
  return {fmt::format("{}({})", name_of(type), text.text), kAtom, type};
}

bool is_settled(const Text& text, ScalarType type) {
  return !text.is_weak && (text.type == type || lang::computed_type(text.type) == type);
}

double read_real(std::string_view text) {
  double value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

Text constant_text(const Expr& expr) {
  const ScalarType type = expr.type();
  Text text{.text = to_string(expr), .type = is_float(type) ? ScalarType::F64 : ScalarType::I64, .is_weak = true};
  if (type == ScalarType::Bool) text.type = type;
  // The shortest digits of an `f32` are read as an `f64` first, and rounding twice can miss.
  if (is_float(type) && std::isfinite(expr->value.real()) && real_constant(type, read_real(text.text)) != expr) {
    text.text = to_string(real_constant(ScalarType::F64, expr->value.real()));
  }
  text.strength = text.text.starts_with('-') ? strength_of(Precedence::Sign) : kAtom;
  return is_half(type) || type == ScalarType::U64 ? cast_text(type, text) : text;
}

/// Makes sure that promotion brings `operands` to `type`, and returns an empty text of the type that they take.
/// `may_stay_weak` is false where weak operands would not give a weak result.
Text unify(std::span<Text> operands, ScalarType type, bool makes_floats, bool may_stay_weak = true) {
  std::optional<ScalarType> common;
  for (const Text& operand : operands) {
    if (is_settled(operand, type)) common = common.value_or(operand.type) == operand.type ? operand.type : type;
  }
  if (common) return {.type = *common};
  const bool has_type =
      std::ranges::count(operands, type, &Text::type) > 0 || (makes_floats && type == ScalarType::F64);
  if (may_stay_weak && has_type && std::ranges::all_of(operands, &Text::is_weak))
    return {.type = type, .is_weak = true};
  operands[0] = cast_text(type, operands[0]);
  return {.type = type};
}

Text infix(Text result, const Text& left, std::string_view symbol, const Text& right) {
  const Precedence precedence = lang::find_binary_operator(symbol)->precedence;
  result.strength = strength_of(precedence);
  const bool chains = precedence != Precedence::Comparison && precedence != Precedence::Power;
  result.text = fmt::format("{} {} {}", within(left, result.strength + (chains ? 0 : 1)), symbol,
                            within(right, result.strength + 1));
  return result;
}

/// A term of a sum with its factors rounded to `type`, if it is one of a contraction.
Expr with_rounded_factors(const Expr& term, ScalarType type) {
  if (term.op() == Op::Select && is_zero(term[2])) return select(term[0], with_rounded_factors(term[1], type), term[2]);
  if (term.op() != Op::Mul) return term;
  const auto has_own_index = [](const Expr& factor, const Expr& other) {
    return contains(factor, Op::Load) &&
           std::ranges::any_of(free_vars(factor), [&](const Var& var) { return !uses(other, var); });
  };
  if (!has_own_index(term[0], term[1]) || !has_own_index(term[1], term[0])) return term;
  const auto rounded = [&](const Expr& factor) { return cast(factor.type(), lang::converted(type, factor)); };
  return rounded(term[0]) * rounded(term[1]);
}

}  // namespace

std::string ExpressionWriter::take_name(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; lang::is_reserved(name) || !taken_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", wanted, number);
  }
  return name;
}

void ExpressionWriter::name_tensor(const Buffer& tensor) {
  if (!tensors_.contains(tensor)) tensors_[tensor] = {take_name(tensor->name), kAtom, tensor->type};
}

std::string ExpressionWriter::bind(const Var& var, bool is_size) {
  return vars_[var].emplace_back(Text{take_name(var->name), kAtom, ScalarType::I64, is_size}).text;
}

std::string ExpressionWriter::bind_range(const Level& range, const Expr& user) {
  ExprSet extents;
  for (const Expr& element : user ? collect(user, Op::Load) : std::vector<Expr>()) {
    for (size_t dimension = 0; dimension < element->operands.size(); ++dimension) {
      if (element[dimension] == range.index) extents.insert(element->buffer->shape[dimension]);
    }
  }
  if (is_zero(range.begin) && extents == ExprSet{range.end}) return bind(range.index);
  constexpr int kBound = strength_of(Precedence::BitOr);
  const std::string begin = is_zero(range.begin) ? "" : within(write(range.begin), kBound) + " <= ";
  const std::string end = within(write(range.end), kBound);
  return fmt::format("{}{} < {}", begin, bind(range.index), end);
}

void ExpressionWriter::release(const Var& index) {
  std::vector<Text>& bindings = vars_.at(index);
  taken_.erase(bindings.back().text);
  bindings.pop_back();
}

Text ExpressionWriter::write(const Expr& expr) {
  if (expr->tree_size > lang::kMaxOperations / 8) {
    fail(Code::Limit, "an expression of the gradient is too long", {},
         "give parts of the definition tensors of their own");
  }
  switch (expr.op()) {
    case Op::Const: return constant_text(expr);
    case Op::Var: ensure(!vars_[expr].empty(), "a gradient uses an index outside its range"); return vars_[expr].back();
    case Op::Load: return {write_element(expr->buffer, expr->operands), kAtom, tensors_.at(expr->buffer).type};
    case Op::Cast: return write_cast(expr);
    case Op::Select: return write_select(expr);
    case Op::Reduce: return write_reduction(expr);
    default: return write_operation(expr);
  }
}

Text ExpressionWriter::write_typed(const Expr& expr, bool may_be_half) {
  const Text text = write(expr);
  const bool is_right = is_settled(text, expr.type()) && (may_be_half || text.type == expr.type());
  return is_right ? text : cast_text(expr.type(), text);
}

std::string ExpressionWriter::write_element(const Buffer& tensor, const std::vector<Expr>& subscripts) {
  std::vector<std::string> texts;
  texts.reserve(subscripts.size());
  for (const Expr& subscript : subscripts) texts.push_back(write(subscript).text);
  return texts.empty() ? name_of(tensor) : fmt::format("{}[{}]", name_of(tensor), fmt::join(texts, ", "));
}

Text ExpressionWriter::write_cast(const Expr& expr) {
  const ScalarType from = expr[0].type();
  Text operand = write(expr[0]);
  if (operand.type != from && !is_settled(operand, from)) operand = cast_text(from, operand);
  const bool is_promoted = operand.is_weak || is_integer(from) || (is_half(from) && expr.type() == ScalarType::F32);
  const bool is_implied = is_float(expr.type()) && !is_half(expr.type()) && from != ScalarType::Bool && is_promoted;
  return is_implied ? operand : cast_text(expr.type(), operand);
}

Text ExpressionWriter::write_select(const Expr& expr) {
  const Text condition = write(expr[0]);
  std::array cases = {write(expr[1]), write(expr[2])};
  if (expr.type() == ScalarType::Bool) {
    const Text truth{.type = ScalarType::Bool, .is_weak = condition.is_weak && cases[0].is_weak && cases[1].is_weak};
    if (is_integer_constant(expr[2], 0)) return infix(truth, condition, "and", cases[0]);
    if (is_integer_constant(expr[1], 1)) return infix(truth, condition, "or", cases[1]);
  }
  Text result = unify(cases, expr.type(), false, condition.is_weak);
  result.text = fmt::format("{} if {} else {}", within(cases[0], 1), within(condition, 1), cases[1].text);
  return result;
}

Text ExpressionWriter::write_reduction(const Expr& expr) {
  std::vector<Var> indices;
  std::vector<std::string> ranges;
  Expr term = expr;
  do {  // NOLINT(cppcoreguidelines-avoid-do-while): an arg reduction takes just one index
    indices.push_back(term[0]);
    ranges.push_back(bind_range({term[0], term[1], term[2]}, term[3]));
    term = Expr(term[3]);
  } while (term.op() == Op::Reduce && term->reduction == expr->reduction && term->factor_type == expr->factor_type &&
           !is_arg_reduction(expr->reduction));
  Text body = write_typed(term, expr->reduction != ReduceKind::Sum || expr->factor_type.has_value());
  if (expr->factor_type && body.type == ScalarType::F32)
    body = write_typed(with_rounded_factors(term, *expr->factor_type));
  for (const Var& index : indices) release(index);
  return {fmt::format("{}[{}]({})", tw::name_of(expr->reduction), fmt::join(ranges, ", "), body.text), kAtom,
          is_arg_reduction(expr->reduction) ? ScalarType::I64 : body.type};
}

Text ExpressionWriter::write_operation(const Expr& expr) {
  const Op op = expr.op();
  const ScalarType type = expr[0].type();
  std::vector<Text> operands;
  for (const Expr& operand : expr->operands) operands.push_back(write(operand));
  const bool makes_floats = op == Op::Div || (op >= Op::Sqrt && op <= Op::Sigmoid);
  // Between weak integers, a negative power would be a fraction.
  Text result = unify(operands, type, makes_floats, op != Op::Pow || is_float(type));
  if (expr.type() == ScalarType::Bool) result.type = ScalarType::Bool;
  const bool is_logical = type == ScalarType::Bool;
  std::string_view symbol = tw::name_of(op);
  if (op == Op::Neg || op == Op::Not) {
    result.strength = strength_of(is_logical ? Precedence::Not : Precedence::Sign);
    result.text = fmt::format("{}{}", is_logical ? "not " : symbol, within(operands[0], result.strength + 1));
    return result;
  }
  if (is_logical && (op == Op::And || op == Op::Or)) symbol = op == Op::And ? "and" : "or";
  if (lang::find_binary_operator(symbol) != nullptr) return infix(result, operands[0], symbol, operands[1]);
  result.strength = kAtom;
  result.text = fmt::format("{}({}{})", symbol, operands[0].text, operands.size() > 1 ? ", " + operands[1].text : "");
  return result;
}

}  // namespace tw::gradient
