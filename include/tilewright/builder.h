#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tilewright/kernel.h"

// Kernels written as C++ expressions: see docs/builders.md. Expressions and tensors are immutable and cheap to copy,
// and any thread may use them. A mistake throws a tilewright::Error at once.
//
//     const Tensor a = placeholder({"M", "K"}), b = placeholder({"K", "N"});
//     const Expr k = reduce_axis("K");
//     const Tensor c = compute({"M", "N"}, [&](Expr i, Expr j) { return sum(a(i, k) * b(k, j), k); });
//     const Kernel matmul = build({a, b}, {c});
namespace tilewright {

class Tensor;

/// One value: an element, an index, a size, or arithmetic on these.
class Expr {
 public:
  /// A literal, which takes the type of the operand that it meets.
  template <Element T>
  Expr(T number) : Expr(literal(number)) {}
  /// The size of this name.
  Expr(const char* size_name);
  /// The value of a tensor of rank 0. Any other is a `shape` error.
  Expr(const Tensor& scalar);

  // Moving copies, so that no Expr is ever empty.
  Expr(const Expr&) = default;
  /// Only of a variable: `a[i] = x` would change nothing. `scatter` makes an updated copy.
  Expr& operator=(const Expr&) & = default;
  ~Expr() = default;

  /// That of a tensor which would hold it.
  [[nodiscard]] Type type() const;
  /// Its value, if it is an integer made of literals.
  [[nodiscard]] std::optional<int64_t> constant() const;
  /// In the kernel language.
  [[nodiscard]] std::string text() const;

 private:
  friend struct BuilderInternals;

  explicit Expr(std::shared_ptr<const void> node) : node_(std::move(node)) {}
  static Expr literal(const Argument& number);

  std::shared_ptr<const void> node_;
};

using Exprs = std::vector<Expr>;

/// An input of a kernel, or what is computed from inputs.
class Tensor {
 public:
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  ~Tensor() = default;

  /// One element: `a[i]`, `a(i, j)`, or `a[subscripts]` for any rank.
  Expr operator[](const Expr& subscript) const { return (*this)[Exprs{subscript}]; }
  Expr operator[](const Exprs& subscripts) const;
  template <std::convertible_to<Expr>... Subscripts>
  Expr operator()(const Subscripts&... subscripts) const {
    return (*this)[Exprs{Expr(subscripts)...}];
  }

  /// As it was given, and so perhaps empty.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Type type() const;
  [[nodiscard]] Exprs shape() const;
  /// A placeholder as a parameter, and any other tensor as its statements.
  [[nodiscard]] std::string text() const;

 private:
  friend struct BuilderInternals;

  explicit Tensor(std::shared_ptr<const void> node) : node_(std::move(node)) {}

  std::shared_ptr<const void> node_;
};

std::ostream& operator<<(std::ostream& stream, const Expr& expr);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// A function that takes an Expr for each index, or else all of them as Exprs.
template <typename Result>
class OfIndices {
 public:
  template <typename Function>
    requires(!std::same_as<Function, OfIndices>)
  OfIndices(Function function) {
    adopt<>(std::move(function));
  }

 private:
  friend struct BuilderInternals;

  static constexpr size_t kMostIndices = 32;

  template <size_t Position>
  using Index = const Expr&;

  /// Tries one more parameter at a time, and Exprs only after one Expr, which an `auto` parameter is meant to be.
  template <size_t... Positions, typename Function>
  void adopt(Function function) {
    if constexpr (std::invocable<Function&, Index<Positions>...>) {
      count_ = sizeof...(Positions);
      call_ = [function]([[maybe_unused]] const Exprs& indices) mutable -> Result {
        return function(indices[Positions]...);
      };
    } else if constexpr (sizeof...(Positions) == 0) {
      adopt<0>(std::move(function));
    } else if constexpr (std::invocable<Function&, const Exprs&>) {
      call_ = std::move(function);
    } else if constexpr (sizeof...(Positions) < kMostIndices) {
      adopt<Positions..., sizeof...(Positions)>(std::move(function));
    } else {
      static_assert(sizeof(Function) == 0, "the function must take each index as an Expr, or all as Exprs");
    }
  }

  std::optional<size_t> count_;
  std::function<Result(const Exprs&)> call_;
};

/// A number that each call gives, by the shape of an argument or by name. Sizes of one name are one size.
Expr size(const std::string& name, std::optional<int64_t> default_value = std::nullopt);

Tensor placeholder(const Exprs& shape, Type type = Type::F32, const std::string& name = "");

/// The tensor whose element at some indices is `element` of them. Schedules use the names, which for indices are i, j,
/// k, l and so on by default.
Tensor compute(const Exprs& shape, const OfIndices<Expr>& element, const std::string& name = "",
               const std::vector<std::string>& index_names = {});

struct Update {
  Exprs subscripts;
  Expr value;
};

enum class Combine : uint8_t { Set, Add, Multiply, Min, Max };

/// A copy of `base` with an update for each combination of indices within `shape`, in row-major order.
Tensor scatter(const Tensor& base, const Exprs& shape, const OfIndices<Update>& update, Combine combine = Combine::Set,
               const std::string& name = "", const std::vector<std::string>& index_names = {});

/// The kernel that takes `inputs` and returns `outputs`. `options.kernel` names it.
Kernel build(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs, const Options& options = {});

// Reductions. The bounds of an axis may use sizes, outer indices and loaded integers.

Expr reduce_axis(const Expr& extent, const std::string& name = "");
/// From `range.first` up to, and without, `range.second`.
Expr reduce_axis(const std::pair<Expr, Expr>& range, const std::string& name = "");

Expr sum(const Expr& term, const Expr& axis);
Expr sum(const Expr& term, const Exprs& axes);
Expr prod(const Expr& term, const Expr& axis);
Expr prod(const Expr& term, const Exprs& axes);
Expr min(const Expr& term, const Exprs& axes);
Expr max(const Expr& term, const Exprs& axes);
/// These reduce over `second` if it is an axis, and are otherwise `minimum` and `maximum`.
Expr min(const Expr& first, const Expr& second);
Expr max(const Expr& first, const Expr& second);
Expr argmin(const Expr& term, const Expr& axis);
Expr argmax(const Expr& term, const Expr& axis);

// Operators mean what they do in the kernel language: `/` gives a float even for integers, and `%` has the sign of its
// divisor. `&&` and `||` guard the subscripts on their right, and so do `&` and `|` of bools. C++ does
// not chain comparisons, so `a < b < c` is a `type` error.

Expr operator+(const Expr& x);
Expr operator-(const Expr& x);
Expr operator~(const Expr& x);
Expr operator!(const Expr& x);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
inline Expr& operator+=(Expr& a, const Expr& b) { return a = a + b; }
inline Expr& operator-=(Expr& a, const Expr& b) { return a = a - b; }
inline Expr& operator*=(Expr& a, const Expr& b) { return a = a * b; }
inline Expr& operator/=(Expr& a, const Expr& b) { return a = a / b; }
/// The language's `//`.
Expr floor_div(const Expr& a, const Expr& b);
/// The language's `**`, which unlike `pow` keeps integers whole.
Expr power(const Expr& a, const Expr& b);

/// Evaluates only the case that it takes, so it guards the subscripts in both.
Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr cast(const Expr& x, Type type);

// The language's functions.

Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr clamp(const Expr& x, const Expr& lowest, const Expr& highest);
Expr pow(const Expr& a, const Expr& b);
Expr atan2(const Expr& a, const Expr& b);
Expr abs(const Expr& x);
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr round(const Expr& x);
Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);
Expr exp(const Expr& x);
Expr expm1(const Expr& x);
Expr log(const Expr& x);
Expr log1p(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr tan(const Expr& x);
Expr tanh(const Expr& x);
Expr erf(const Expr& x);
Expr sigmoid(const Expr& x);
Expr isnan(const Expr& x);
Expr isinf(const Expr& x);

}  // namespace tilewright
