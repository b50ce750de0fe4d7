#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tilewright/error.h"
#include "tilewright/schedule.h"

// Compiling kernels and calling them: see docs/cpp.md. Every failure is a tilewright::Error.
namespace tilewright {

/// An element type of the language.
enum class Type : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// A C++ type that is one of the language's.
template <typename T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= sizeof(int64_t);

template <Element T>
constexpr Type type_of() {
  using enum Type;
  if (std::same_as<std::remove_cv_t<T>, bool>) return Bool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? F32 : F64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? I8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
  return sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
}

/// A container of adjacent elements, such as a std::vector, a std::array or a std::span.
template <typename T>
concept Elements = requires(T& elements) {
  elements.size();
  { elements.begin() } -> std::contiguous_iterator;
  requires Element<std::remove_pointer_t<decltype(elements.data())>>;
};

/// A tensor in the host's memory, which the caller owns unless the view is a copy of an Array. Strides count elements
/// and may have any sign; without them it is dense and row-major. A view of `const` elements is read-only.
class View {
 public:
  /// `data` is the address of the element whose subscripts are all 0.
  template <Element T>
  View(T* data, std::vector<int64_t> shape, std::vector<int64_t> strides = {})
      : View(data, type_of<T>(), std::move(shape), std::move(strides)) {}
  /// For a type that is known only at run time, or that C++ lacks.
  View(void* data, Type type, std::vector<int64_t> shape, std::vector<int64_t> strides = {});
  View(const void* data, Type type, std::vector<int64_t> shape, std::vector<int64_t> strides = {});

  /// All of a container, with rank 1.
  template <Elements Container>
  View(Container&& elements)  // NOLINT(bugprone-forwarding-reference-overload): a View has no size()
      : View(elements.data(), {static_cast<int64_t>(elements.size())}) {}
  /// The same with a shape, which must have as many elements.
  template <Elements Container>
  View(Container&& elements, std::vector<int64_t> shape) : View(elements.data(), std::move(shape)) {
    require_count(elements.size());
  }

  [[nodiscard]] const void* data() const { return data_; }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  /// One for each dimension.
  [[nodiscard]] const std::vector<int64_t>& strides() const { return strides_; }
  [[nodiscard]] bool is_read_only() const { return is_read_only_; }

 private:
  friend class Array;
  friend struct Internals;

  void require_count(size_t count) const;

  // Here and not in Array, because `kernel({x})[0]` is an lvalue, so no overload could refuse to keep a view of it.
  std::shared_ptr<void> owner_;
  const void* data_;
  Type type_;
  bool is_read_only_ = true;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
};

/// A result that a call allocated: dense, row-major, and freed with its last copy. Copies share the elements, also
/// those that are a View or an Argument.
class Array : public View {
 public:
  /// Fails with `type` unless T is the element type. The bits of `f16` and `bf16` are read as `uint16_t`.
  template <Element T>
  [[nodiscard]] std::span<T> elements() const& {
    return {static_cast<T*>(owner_.get()), count_as(type_of<T>())};
  }
  /// The elements would be freed before they were read.
  template <Element T>
  void elements() const&& = delete;

 private:
  friend struct Internals;

  Array(std::shared_ptr<void> memory, Type type, std::vector<int64_t> shape)
      : View(memory.get(), type, std::move(shape)) {
    owner_ = std::move(memory);
  }
  [[nodiscard]] size_t count_as(Type wanted) const;
};

/// A tensor, or a number for a scalar parameter. A number takes its parameter's type, and is refused rather than
/// truncated or wrapped.
class Argument {
 public:
  Argument(View tensor) : tensor_(std::move(tensor)) {}
  template <Elements Container>
  Argument(Container&& elements)  // NOLINT(bugprone-forwarding-reference-overload): an Argument has no size()
      : tensor_(View(elements)) {}
  template <Element T>
  Argument(T number) : number_type_(type_of<T>()) {
    if constexpr (std::floating_point<T>) {
      real_ = number;
    } else {
      integer_ = static_cast<int64_t>(+number);
    }
  }
  /// A pointer has no shape: pass a View.
  template <typename T>
  Argument(T* data) = delete;

 private:
  friend struct Internals;

  std::optional<View> tensor_;
  Type number_type_ = Type::I64;
  int64_t integer_ = 0;
  double real_ = 0;
};

/// Values of sizes, by name.
using Sizes = std::map<std::string, int64_t>;

// Without its initializer, GCC warns of each member that a caller leaves out.
// NOLINTBEGIN(readability-redundant-member-init)
struct Options {
  /// Which kernel to take, when the source holds several.
  std::optional<std::string> kernel = std::nullopt;
  /// Any of docs/targets.md. By default a call runs where its tensors are, which for a View is "cpu".
  std::optional<std::string> target = std::nullopt;
  /// By default the compiler writes one.
  std::optional<Schedule> schedule = std::nullopt;
  /// The most that a call on a CPU uses. By default, one for each core that the process may use.
  std::optional<int> threads = std::nullopt;
  /// How a GPU divides the work, such as "block=128x128x32,stages=3". It takes the place of a schedule.
  std::optional<std::string> tile = std::nullopt;
  /// "tf32" lets a GPU round the factors of f32 products to 10 bits of fraction.
  std::string precision = "f32";
  /// The file of tuning records. By default, the user's own.
  std::optional<std::string> records = std::nullopt;
  /// The sizes to leave open: the first call compiles code that serves all their values.
  std::vector<std::string> dynamic = {};
};
// NOLINTEND(readability-redundant-member-init)

/// A checked kernel, whose code is generated at the first call with each new set of types, sizes and strides. Copies
/// share that code, and any number of threads may call one kernel at once.
class Kernel {
 public:
  // Moving copies, so that no Kernel is ever empty.
  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  /// Takes tensors and scalars in order, and returns new results.
  std::vector<Array> operator()(const std::vector<Argument>& arguments, const Sizes& sizes = {}) const;
  /// The same, into the caller's memory: one view for each result.
  void run(const std::vector<Argument>& arguments, const std::vector<View>& out, const Sizes& sizes = {}) const;

  [[nodiscard]] const std::string& name() const;
  /// The text that it was compiled from.
  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] const std::string& target() const;
  [[nodiscard]] int threads() const;

 private:
  friend struct Internals;
  struct State;

  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Checks source in the kernel language.
Kernel compile(std::string text, const Options& options = {});
/// The same for a `.tw` file.
Kernel load(const std::string& path, const Options& options = {});

}  // namespace tilewright
