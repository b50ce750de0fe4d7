#pragma once

#include "onnx/file.h"
#include "ops/norms.h"

namespace tw::onnx {

namespace ops = tilewright::ops;
using ops::define;
using ops::Integers;
using ops::Tensors;
using tilewright::Expr;
using tilewright::Exprs;
using tilewright::Tensor;
using tilewright::Type;

using Operands = std::vector<std::optional<Tensor>>;

/// What an operator may ask of the importer.
class Context {
 public:
  Context() = default;
  virtual ~Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  Context(Context&&) = delete;
  Context& operator=(Context&&) = delete;

  virtual Tensor constant(const model::ConstantRef& data) = 0;
  /// If they depend on the model's inputs, the plan will serve only those values of them.
  virtual std::vector<Scalar> elements(const Tensor& tensor) = 0;
  /// The same, and remembers those of `carried` that it depends on, so that the next turn of a loop starts from them.
  virtual std::vector<Scalar> elements(const Tensor& tensor, std::span<const Tensor> carried) = 0;
  /// A graph that is an attribute of the node, and so sees the names around it.
  virtual Tensors run(const Graph& graph, const Operands& inputs) = 0;
};

/// One node, with its inputs. Asking for what it lacks fails with `syntax`.
struct Call {
  Context& context;
  int64_t opset;
  const Attributes& attributes;
  const Operands& inputs;
  const std::vector<std::string>& outputs;

  [[nodiscard]] bool has(size_t input) const { return given(input).has_value(); }
  [[nodiscard]] std::optional<Tensor> given(size_t input) const {
    return input < inputs.size() ? inputs[input] : std::nullopt;
  }
  Tensor operator[](size_t input) const;
  /// All from `first` on. From the start there must be one.
  [[nodiscard]] Tensors all(size_t first = 0) const;
  [[nodiscard]] bool wants(size_t output) const { return output < outputs.size() && !outputs[output].empty(); }

  [[nodiscard]] const Attribute* find(std::string_view name) const;
  [[nodiscard]] int64_t integer(std::string_view name, std::optional<int64_t> usual = std::nullopt) const;
  [[nodiscard]] bool flag(std::string_view name, bool usual = false) const { return integer(name, usual ? 1 : 0) != 0; }
  [[nodiscard]] double real(std::string_view name, double usual) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view usual = "") const;
  [[nodiscard]] Type type(std::string_view name, std::optional<Type> usual = std::nullopt) const;
  [[nodiscard]] const Graph& graph(std::string_view name) const;
  /// An attribute in some opsets, and in others an input.
  [[nodiscard]] std::optional<Integers> list(std::string_view name, size_t input = SIZE_MAX) const;

  [[nodiscard]] Integers integers_in(size_t input) const;
  [[nodiscard]] std::vector<double> reals_in(size_t input) const;
  /// The only element.
  [[nodiscard]] int64_t integer_in(size_t input) const;
  [[nodiscard]] Expr scalar(size_t input) const;

  /// The attribute `axis`, as a dimension of the first input.
  [[nodiscard]] size_t axis(std::optional<int64_t> usual) const;
  [[nodiscard]] Tensor constant(Integers shape, const Integers& numbers) const;
};

/// Fails with `shape`.
void require(bool holds, std::string_view what);

Integers extents(const Tensor& x);
ScalarType scalar_type(const Tensor& x);
/// In which halves are computed.
Type wide_type(const Tensor& x);
Tensor reshaped(const Tensor& x, const Integers& shape);
Tensor filled(const Exprs& shape, const Expr& value, Type type);
Tensor mapped(const Tensor& x, const std::function<Expr(const Expr&)>& function);
Expr literal(ScalarType type, Scalar value);

}  // namespace tw::onnx
