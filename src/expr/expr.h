#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "expr/op.h"
#include "expr/scalar.h"
#include "support/diagnostic.h"
#include "support/scalar_type.h"

namespace tw {

/// Inclusive bounds on an integer or `bool` value. The default says nothing.
struct Interval {
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;

  [[nodiscard]] bool is_bounded() const { return lowest != INT64_MIN && highest != INT64_MAX; }
  [[nodiscard]] bool within(int64_t low, int64_t high) const { return lowest >= low && highest <= high; }
};

/// A 128-bit digest of an expression's structure, which makes comparing two of any size one step.
struct Fingerprint {
  uint64_t low = 0;
  uint64_t high = 0;
  auto operator<=>(const Fingerprint&) const = default;
};

struct ExprNode;
struct BufferNode;

/// A tensor or a local scalar. Its identity is the pointer, never the name.
using Buffer = std::shared_ptr<const BufferNode>;

/// The immutable expression that all three levels of IR share. Nodes are shared too, so an expression is a graph whose
/// tree may be far larger: walk it with expr/traverse.h, or remember the nodes seen.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_.get(); }
  [[nodiscard]] const ExprNode* node() const { return node_.get(); }

  [[nodiscard]] Op op() const;
  [[nodiscard]] ScalarType type() const;
  [[nodiscard]] int lanes() const;
  [[nodiscard]] const Expr& operator[](size_t operand) const;

  /// Equal in structure. Variables and buffers are equal only to themselves, and places in the source do not count.
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// An expression whose operation is `Op::Var`.
using Var = Expr;

struct ExprNode {
  Op op = Op::Const;
  ScalarType type = ScalarType::I64;
  int lanes = 1;
  std::vector<Expr> operands;

  Scalar value;                            // Const
  std::string name;                        // Var, for people only
  Buffer buffer;                           // Load, Read
  SourceLoc loc;                           // Load
  int site = 0;                            // Checked: its place in `Program::checks`
  ReduceKind reduction = ReduceKind::Sum;  // Reduce
  std::optional<ScalarType> factor_type;   // Reduce: `f16` or `bf16`, if the language gives its body that type
  std::vector<int> picks;                  // Shuffle

  // The rest is derived by `make_expr`, but for a Var's range, which its maker promises.
  Interval range;
  Fingerprint fingerprint;
  uint64_t contained_ops = 0;  // a bit for each Op in the expression
  uint64_t newest_var = 0;     // the highest serial number of a Var in it; a Var's own number
  int64_t tree_size = 1;       // nodes with sharing undone, saturating
  int depth = 1;
};

inline Op Expr::op() const { return node_->op; }
inline ScalarType Expr::type() const { return node_->type; }
inline int Expr::lanes() const { return node_->lanes; }
inline const Expr& Expr::operator[](size_t operand) const { return node_->operands[operand]; }
inline bool Expr::operator==(const Expr& other) const {
  return node_ == other.node_ || (node_ && other.node_ && node_->fingerprint == other.node_->fingerprint);
}

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->fingerprint.low; }
};

enum class BufferRole : uint8_t {
  Input,         // a read-only parameter
  InOut,         // a parameter that is updated in place
  Result,        // defined by the kernel and returned
  Intermediate,  // defined by the kernel, or by a schedule, and dropped
  Local,         // a `var`: rank 0, alive until its block ends
};

struct BufferNode {
  std::string name;
  ScalarType type = ScalarType::F32;  // as stored
  BufferRole role = BufferRole::Intermediate;
  std::vector<Expr> shape;       // `i64` expressions of the sizes; constants once the program is specialised
  std::vector<int64_t> strides;  // in elements, of any sign; empty means dense and row-major
  SourceLoc loc;
  uint64_t serial = 0;  // set by `make_buffer`
};

Buffer make_buffer(BufferNode buffer);
/// These three need a constant shape.
std::vector<int64_t> extents_of(const Buffer& buffer);
std::vector<int64_t> strides_of(const Buffer& buffer);
int64_t element_count(const Buffer& buffer);

/// Completes the derived fields. The makers below check types and fold nothing: see expr/simplify.h.
Expr make_expr(ExprNode node);
/// The same node on other operands of the same types. A change in their lanes carries over to an elementwise node.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);

Expr constant(ScalarType type, Scalar value);
Expr index_constant(int64_t value);
Expr bool_constant(bool value);
/// `value` cast to `type`.
Expr integer_constant(ScalarType type, int64_t value);
Expr real_constant(ScalarType type, double value);

/// A new variable, equal to no other.
Var make_var(std::string name, ScalarType type = ScalarType::I64, Interval range = {}, int lanes = 1);
Expr load(Buffer buffer, std::vector<Expr> subscripts, SourceLoc loc = {});
Expr checked(Expr subscript, Expr extent, int site);
Expr reduce(ReduceKind kind, Var index, Expr begin, Expr end, Expr body);
/// `value` itself when it has the type already.
Expr cast(ScalarType type, Expr value);
Expr bitcast(ScalarType type, Expr value);
Expr select(Expr condition, Expr if_true, Expr if_false);
/// Any operation from `Neg` to `DotPairs`.
Expr call(Op op, std::vector<Expr> operands);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator+(const Expr& a, int64_t b);
Expr operator-(const Expr& a, int64_t b);
Expr operator*(const Expr& a, int64_t b);
Expr floor_div(const Expr& a, int64_t b);
Expr floor_mod(const Expr& a, int64_t b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
/// These evaluate both sides.
Expr both(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr negation(const Expr& a);

/// The value of an integer or `bool` constant.
std::optional<int64_t> as_integer(const Expr& expr);
inline bool is_integer_constant(const Expr& expr, int64_t value) { return as_integer(expr) == value; }
inline bool contains(const Expr& expr, Op op) { return ((expr->contained_ops >> static_cast<unsigned>(op)) & 1U) != 0; }

}  // namespace tw
