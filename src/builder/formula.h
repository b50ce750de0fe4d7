#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expr/scalar.h"

// What the builders make: expressions as a user wrote them, which print as source. Nodes are immutable and shared, and
// a graph may be of any depth, so only the printer, on a large stack, recurses over one.
namespace tw::builder {

struct Formula;
struct BuiltTensor;
using FormulaRef = std::shared_ptr<const Formula>;
using TensorRef = std::shared_ptr<const BuiltTensor>;
using Formulas = std::vector<FormulaRef>;

/// Indices and axes, oldest first. The formula that has the set keeps them alive.
using IndexSet = std::vector<const Formula*>;

enum class FormulaKind : uint8_t {
  Literal,
  Size,
  Index,        // (begin, end): of a `compute` or a `scatter`
  Axis,         // (begin, end): of a reduction
  Element,      // tensor[operands]
  Call,         // symbol(operands), a cast included
  Unary,        // symbol operand
  Binary,       // left symbol right
  Conditional,  // (condition, if_true, if_false)
  Reduction,    // (body, axes...), the outermost axis first
};

/// What a level of brackets adds to `Formula::depth`, where a link of a flat chain such as `a + b + c` adds 1.
constexpr int kBracketDepth = 5;
/// A formula within these prints as text that the language's own limits admit.
constexpr int64_t kMostPrintedDepth = 240 * kBracketDepth;
constexpr int64_t kMostPrintedSize = 200'000;

struct Formula : std::enable_shared_from_this<Formula> {
  Formula() = default;
  Formula(const Formula&) = default;
  Formula(Formula&&) = default;
  Formula& operator=(const Formula&) = delete;
  Formula& operator=(Formula&&) = delete;
  ~Formula();

  FormulaKind kind = FormulaKind::Literal;
  std::string_view symbol;  // in static storage
  Formulas operands;
  TensorRef tensor;
  std::string name;                      // as the user gave it, if at all. Sizes of one name are one size
  std::optional<int64_t> default_value;  // of a size

  ScalarType type = ScalarType::I64;
  bool is_weak = false;         // made of literals and sizes, so it takes another operand's type
  std::optional<Scalar> value;  // where it is made of literals

  // The rest is derived by `make_formula`. To the first three, an index is a leaf and a reduction holds its bounds.
  int64_t size = 1;  // nodes with sharing undone, saturating
  int64_t depth = 0;
  bool is_total = true;  // no subscript in it can be out of range
  bool uses_sizes_alone = true;
  IndexSet free;  // those that it uses and does not bind, and those that their bounds use
  uint64_t serial = 0;

  [[nodiscard]] bool is_index() const { return kind == FormulaKind::Index || kind == FormulaKind::Axis; }
  [[nodiscard]] const FormulaRef& lower() const { return operands[0]; }
  [[nodiscard]] const FormulaRef& upper() const { return operands[1]; }
  [[nodiscard]] std::optional<int64_t> integer() const {
    return value && type == ScalarType::I64 ? std::optional(value->integer) : std::nullopt;
  }
  [[nodiscard]] bool is_zero() const { return integer() == 0; }
  [[nodiscard]] bool is_printable() const { return size <= kMostPrintedSize && depth <= kMostPrintedDepth; }
};

/// How a scatter joins a value with the element that it lands on.
enum class Combine : uint8_t { Set, Add, Multiply, Min, Max };

struct BuiltTensor {
  /// The loop that updates a copy.
  struct Updates {
    Formulas indices;
    Formulas subscripts;
    FormulaRef value;
    Combine combine = Combine::Set;
  };

  std::string name;  // as the user gave it, if at all
  ScalarType type = ScalarType::F32;
  Formulas shape;
  Formulas indices;  // subscript 0 stands for the lower bound of each
  FormulaRef value;  // null for a placeholder
  std::optional<Updates> updates;
  std::vector<TensorRef> parts;  // split from its formulas, oldest first
  uint64_t serial = 0;           // higher than that of any tensor that it reads
};

FormulaRef make_formula(Formula formula);
TensorRef make_tensor(BuiltTensor tensor);

IndexSet united(const IndexSet& a, const IndexSet& b);
bool holds(const IndexSet& set, const Formula& index);

/// Whether two formulas of sizes are plainly equal. False says nothing.
bool is_same_extent(const Formula& a, const Formula& b);

/// Every formula that a tensor's statements hold.
Formulas formulas_of(const BuiltTensor& tensor);

}  // namespace tw::builder
