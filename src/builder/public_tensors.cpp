// The classes of tilewright/builder.h, and the functions that make tensors and kernels.

#include <ostream>

#include "builder/expressions.h"
#include "builder/internals.h"
#include "builder/source.h"
#include "builder/tensors.h"

namespace tilewright {

namespace inner = tw::builder;
using Inside = BuilderInternals;

Exprs BuilderInternals::wrap(const inner::Formulas& formulas) {
  Exprs exprs;
  exprs.reserve(formulas.size());
  for (const inner::FormulaRef& formula : formulas) exprs.push_back(wrap(formula));
  return exprs;
}

template <typename Result>
Result BuilderInternals::call(const OfIndices<Result>& function, const inner::Formulas& indices) {
  if (function.count_) inner::require_index_count(indices.size(), *function.count_);
  return function.call_(wrap(indices));
}

Expr::Expr(const char* size_name) : Expr(size(size_name == nullptr ? "" : size_name)) {}
Expr::Expr(const Tensor& scalar) : Expr(scalar()) {}

Expr Expr::literal(const Argument& number) {
  const auto [type, value] = Internals::number_in(number);
  const tw::ScalarType widest = tw::is_float(type)     ? tw::ScalarType::F64
                                : tw::is_integer(type) ? tw::integer_type(8, tw::is_signed(type))
                                                       : type;
  return Inside::wrap(inner::literal(widest, value));
}

Type Expr::type() const { return tw::public_type(inner::shown_type(*Inside::of(*this))); }
std::optional<int64_t> Expr::constant() const { return Inside::of(*this)->integer(); }
std::string Expr::text() const { return inner::to_text(Inside::of(*this)); }

Expr Tensor::operator[](const Exprs& subscripts) const {
  return Inside::make([&] { return inner::element(Inside::of(*this), Inside::of(subscripts)); });
}

const std::string& Tensor::name() const { return Inside::of(*this)->name; }
Type Tensor::type() const { return tw::public_type(Inside::of(*this)->type); }
Exprs Tensor::shape() const { return Inside::wrap(Inside::of(*this)->shape); }
std::string Tensor::text() const { return inner::to_text(Inside::of(*this)); }

std::ostream& operator<<(std::ostream& stream, const Expr& expr) { return stream << expr.text(); }
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << tensor.text(); }

Expr size(const std::string& name, std::optional<int64_t> default_value) {
  return Inside::make([&] { return inner::named_size(name, default_value); });
}

Tensor placeholder(const Exprs& shape, Type type, const std::string& name) {
  return Inside::make([&] { return inner::placeholder(name, tw::inner_type(type), Inside::of(shape)); });
}

Tensor compute(const Exprs& shape, const OfIndices<Expr>& element, const std::string& name,
               const std::vector<std::string>& index_names) {
  return Inside::make([&] {
    const inner::Formulas indices = inner::indices_over(Inside::of(shape), index_names);
    return inner::define(name, indices, Inside::of(Inside::call(element, indices)));
  });
}

Tensor scatter(const Tensor& base, const Exprs& shape, const OfIndices<Update>& update, Combine combine,
               const std::string& name, const std::vector<std::string>& index_names) {
  static_assert(static_cast<inner::Combine>(Combine::Max) == inner::Combine::Max);
  return Inside::make([&] {
    const inner::Formulas indices = inner::indices_over(Inside::of(shape), index_names);
    const Update made = Inside::call(update, indices);
    return inner::scatter(
        name, Inside::of(base),
        {indices, Inside::of(made.subscripts), Inside::of(made.value), static_cast<inner::Combine>(combine)});
  });
}

Expr reduce_axis(const Expr& extent, const std::string& name) { return reduce_axis(std::pair(Expr(0), extent), name); }

Expr reduce_axis(const std::pair<Expr, Expr>& range, const std::string& name) {
  return Inside::make([&] { return inner::reduction_axis(name, Inside::of(range.first), Inside::of(range.second)); });
}

Kernel build(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs, const Options& options) {
  std::string text = tw::with_public_errors(
      [&] { return inner::kernel_source(options.kernel.value_or(""), Inside::of(inputs), Inside::of(outputs)); });
  Options for_text = options;
  for_text.kernel.reset();
  return Internals::make_kernel({"<built>", std::move(text)}, for_text);
}

}  // namespace tilewright
