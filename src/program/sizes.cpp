#include "program/sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "expr/open_size.h"
#include "expr/print.h"
#include "expr/simplify.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Whether `expr`, whose operands are constants, wraps around.
bool wraps(const Expr& expr) {
  if (!is_integer(expr.type()) || expr.op() < Op::Neg) return false;
  const auto real = [&](const Expr& value) { return cast_scalar(ScalarType::F64, value.type(), value->value).real(); };
  const double a = real(expr[0]);
  const double b = real(expr->operands.back());
  double exact = 0;
  switch (expr.op()) {
    case Op::Neg: exact = -a; break;
    case Op::Abs: exact = std::fabs(a); break;
    case Op::Add: exact = a + b; break;
    case Op::Sub: exact = a - b; break;
    case Op::Mul: exact = a * b; break;
    case Op::FloorDiv: exact = b == 0 ? 0 : a / b; break;
    case Op::Pow: exact = b < 0 ? 0 : std::pow(a, b); break;
    case Op::Shl: exact = a == 0 || b < 0 ? 0 : a * std::exp2(b); break;
    default: return false;
  }
  // Wrapping moves a value by a multiple of 2^bits, which no rounding of a `double` comes near.
  return std::fabs(exact - real(fold_node(expr))) > std::ldexp(1.0, bits_of(expr.type()) - 1);
}

/// Evaluates the parts of an extent that depend on sizes alone, refusing to wrap.
class ExtentEvaluator {
 public:
  ExtentEvaluator(const ExprMap<Expr>& sizes, std::string subject, SourceLoc loc)
      : sizes_(sizes), subject_(std::move(subject)), loc_(loc) {}

  Expr evaluate(const Expr& expr) {
    if (const auto size = sizes_.find(expr); size != sizes_.end()) return size->second;
    if (expr->operands.empty() || expr.op() == Op::Load) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr value = evaluate_operation(expr);
    return done_[expr] = std::move(value);
  }

 private:
  Expr evaluate_operation(const Expr& expr) {
    if (expr.op() == Op::Select) {
      if (const auto condition = as_integer(evaluate(expr[0]))) return evaluate(expr[*condition != 0 ? 1 : 2]);
    }
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(evaluate(operand));
    const Expr rebuilt = with_operands(expr, std::move(operands));
    Expr folded = fold_node(rebuilt);
    if (folded.op() == Op::Const && wraps(rebuilt)) {
      fail(Code::Limit, fmt::format("{} overflows {} in {}", subject_, name_of(expr.type()), to_string(rebuilt)), loc_,
           "use smaller sizes");
    }
    return folded;
  }

  const ExprMap<Expr>& sizes_;
  std::string subject_;
  SourceLoc loc_;
  ExprMap<Expr> done_;
};

template <typename Items, typename Show>
std::string join(const Items& items, const Show& show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + show(item);
  return text;
}

std::string shape_text(const std::vector<int64_t>& extents) {
  return "[" + join(extents, [](int64_t extent) { return std::to_string(extent); }) + "]";
}

std::string dimension_text(const Buffer& tensor, size_t dimension) {
  return fmt::format("dimension {} of '{}'", dimension, tensor->name);
}

int64_t evaluate_extent(const Buffer& tensor, size_t dimension, const ExprMap<Expr>& sizes) {
  ExtentEvaluator evaluator(sizes, dimension_text(tensor, dimension), tensor->loc);
  const std::optional<int64_t> extent = as_integer(evaluator.evaluate(tensor->shape[dimension]));
  if (!extent) {
    fail(Code::Shape, dimension_text(tensor, dimension) + " is not plain arithmetic on sizes", tensor->loc,
         "write the extent with sizes, literals and operators, and no reduction");
  }
  return *extent;
}

class SizeBinder {
 public:
  explicit SizeBinder(const Program& program) : program_(program) {}

  void take_given(const std::string& name, int64_t value) {
    const Size& size = find_size(program_, name);
    if (!values_.contains(size.var)) bind(size, value, "as given");
  }

  void take_open(const Size& open) { values_[find_size(program_, open.var->name).var] = open.var; }

  void take_from_shape(const Buffer& parameter, const std::vector<int64_t>& shape) {
    if (shape.size() != parameter->shape.size()) {
      const std::string declared = join(parameter->shape, [](const Expr& extent) { return to_string(extent); });
      fail(Code::Shape,
           fmt::format("'{}' has rank {}, but its argument has rank {}, with shape {}", parameter->name,
                       parameter->shape.size(), shape.size(), shape_text(shape)),
           parameter->loc, declared.empty() ? "pass a scalar" : fmt::format("pass a tensor of shape [{}]", declared));
    }
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const Expr& extent = parameter->shape[dimension];
      if (extent.op() != Op::Var || values_.contains(extent)) continue;
      bind({.var = extent, .loc = parameter->loc}, shape[dimension], "from " + dimension_text(parameter, dimension));
    }
  }

  void take_default(const Size& size) {
    if (values_.contains(size.var)) return;
    const std::string& name = size.var->name;
    if (!size.default_value) {
      fail(Code::Name, fmt::format("size '{}' has no value", name), size.loc,
           size.declared
               ? fmt::format("give it as `--size {0}=VALUE` to the command or `{0}=VALUE` in a Python call, or "
                             "declare a default: `{0}: size = VALUE`",
                             name)
               : fmt::format("give it as `--size {}=VALUE`, or pass an argument that has it as a dimension", name));
    }
    bind(size, *size.default_value, "by default");
  }

  void check_shape(const Buffer& parameter, const std::vector<int64_t>& shape) const {
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      if (has_open_size(substitute(parameter->shape[dimension], values_))) continue;
      const int64_t expected = evaluate_extent(parameter, dimension, values_);
      if (expected == shape[dimension]) continue;
      const Expr& extent = parameter->shape[dimension];
      std::string reason = fmt::format("it must be {}", expected);
      if (extent.op() == Op::Var) {
        reason = origin_text(extent);
      } else if (extent.op() != Op::Const) {
        reason = fmt::format("{} is {}, where {}", to_string(extent), expected,
                             join(free_vars(extent), [&](const Var& size) { return origin_text(size); }));
      }
      fail(Code::Shape, fmt::format("{} is {}, but {}", dimension_text(parameter, dimension), shape[dimension], reason),
           parameter->loc,
           fmt::format("the argument for '{}' has shape {}: pass arguments whose shapes match the signature",
                       parameter->name, shape_text(shape)));
    }
  }

  [[nodiscard]] const ExprMap<Expr>& values() const { return values_; }

 private:
  void bind(const Size& size, int64_t value, std::string origin) {
    values_[size.var] = index_constant(value);
    origins_[size.var] = std::move(origin);
    if (value < 0) fail(Code::Shape, "size " + origin_text(size.var), size.loc, "a size is 0 or more");
  }

  [[nodiscard]] std::string origin_text(const Var& size) const {
    return fmt::format("{} is {} {}", size->name, values_.at(size)->value.integer, origins_.at(size));
  }

  const Program& program_;
  ExprMap<Expr> values_;
  ExprMap<std::string> origins_;
};

/// The extents of `tensor` for these sizes. Fails with `shape` or `limit` unless they describe a possible tensor.
std::vector<int64_t> evaluate_shape(const Buffer& tensor, const ExprMap<Expr>& sizes) {
  std::vector<int64_t> extents;
  int64_t bytes = bytes_of(tensor->type);
  for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
    const int64_t extent = evaluate_extent(tensor, dimension, sizes);
    if (extent < 0) {
      const Expr& written = tensor->shape[dimension];
      const std::string values = join(free_vars(written), [&](const Var& size) {
        return fmt::format("{} = {}", size->name, to_string(sizes.at(size)));
      });
      fail(Code::Shape,
           fmt::format("{} has the negative extent {}{}", dimension_text(tensor, dimension), extent,
                       values.empty() ? "" : fmt::format(": it is {}, with {}", to_string(written), values)),
           tensor->loc, "choose sizes that make it 0 or more, or write `max(EXTENT, 0)` for an empty tensor");
    }
    extents.push_back(extent);
    // An empty dimension does not excuse the others, as the strides are their products.
    bytes = saturating_mul(bytes, std::max<int64_t>(extent, 1));
  }
  if (bytes > int64_t{1} << kTensorBytesLog2) {
    fail(Code::Limit,
         fmt::format("'{}' is too large: {}{} is past the limit of 2^{} bytes", tensor->name, name_of(tensor->type),
                     shape_text(extents), kTensorBytesLog2),
         tensor->loc, "use smaller sizes");
  }
  return extents;
}

}  // namespace

const Size& find_size(const Program& program, const std::string& name) {
  const auto size = std::ranges::find(program.sizes, name, [](const Size& size) { return size.var->name; });
  if (size != program.sizes.end()) return *size;
  const std::string names = join(program.sizes, [](const Size& size) { return size.var->name; });
  fail(Code::Name, fmt::format("kernel '{}' has no size '{}'", program.name, name), {},
       names.empty() ? "it has no sizes at all, so give none" : "its sizes are " + names);
}

Expr fold_node(const Expr& expr) {
  if (expr.op() < Op::Cast || expr.op() > Op::DotPairs || expr[0].op() != Op::Const) return expr;
  if (expr.op() == Op::Select) return expr[expr[0]->value.integer != 0 ? 1 : 2];
  if (!std::ranges::all_of(expr->operands, [](const Expr& operand) { return operand.op() == Op::Const; })) return expr;
  const auto operand = [&](size_t i) { return i < expr->operands.size() ? expr[i]->value : Scalar{}; };
  const ScalarType from = expr[0].type();
  if (expr.op() == Op::Cast) return constant(expr.type(), cast_scalar(expr.type(), from, operand(0)));
  if (expr.op() == Op::Bitcast) return constant(expr.type(), bitcast_scalar(expr.type(), from, operand(0)));
  return constant(expr.type(), apply(expr.op(), from, operand(0), operand(1), operand(2)));
}

ExprMap<Expr> bind_sizes(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                         const SizeValues& given, const std::vector<Size>& open) {
  ensure(layouts.size() == program.parameters.size(), "each parameter has one layout");
  SizeBinder binder(program);
  for (const Size& size : open) binder.take_open(size);
  for (const auto& [name, value] : given) binder.take_given(name, value);
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (const auto& layout = layouts[i]) binder.take_from_shape(program.parameters[i], layout->shape);
  }
  for (const Size& size : program.sizes) binder.take_default(size);
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (const auto& layout = layouts[i]) binder.check_shape(program.parameters[i], layout->shape);
  }
  return binder.values();
}

std::vector<Expr> evaluate_open_shape(const Buffer& tensor, const ExprMap<Expr>& sizes) {
  // The other dimensions are checked as those of a tensor with one element in each that is open.
  BufferNode closed = *tensor;
  std::vector<Expr> shape;
  for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
    ExtentEvaluator evaluator(sizes, dimension_text(tensor, dimension), tensor->loc);
    Expr& extent = shape.emplace_back(evaluator.evaluate(tensor->shape[dimension]));
    if (!has_open_size(extent) || !is_fixed_in_call(extent)) continue;
    extent = as_extent(extent);
    closed.shape[dimension] = index_constant(1);
  }
  evaluate_shape(std::make_shared<const BufferNode>(std::move(closed)), sizes);
  return shape;
}

Expr as_extent(const Expr& count) {
  const Expr most = index_constant(int64_t{1} << kTensorBytesLog2);
  return simplify(maximum(count->range.is_bounded() ? count : minimum(count, most), index_constant(0)));
}

void check_range_bound(const Var& index, const Expr& bound, const ExprMap<Expr>& sizes) {
  if (bound->operands.empty()) return;
  ExtentEvaluator(sizes, fmt::format("the range of '{}'", index->name), index->loc).evaluate(bound);
}

}  // namespace tw
