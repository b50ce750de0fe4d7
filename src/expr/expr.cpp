#include "expr/expr.h"

#include <algorithm>
#include <atomic>

#include "expr/interval.h"
#include "expr/open_size.h"
#include "support/integer.h"

namespace tw {
namespace {

uint64_t next_serial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

void absorb(Fingerprint& digest, uint64_t word) {
  digest.low = scramble(digest.low + word + 0x9E3779B97F4A7C15U);
  digest.high = scramble(digest.high ^ digest.low) + word;
}

Fingerprint fingerprint_of(const ExprNode& node) {
  Fingerprint digest;
  absorb(digest, static_cast<uint64_t>(node.op) | static_cast<uint64_t>(node.type) << 8U |
                     static_cast<uint64_t>(node.reduction) << 16U |
                     static_cast<uint64_t>(node.factor_type.value_or(ScalarType::Bool)) << 24U |
                     static_cast<uint64_t>(node.lanes) << 32U);
  absorb(digest, static_cast<uint64_t>(node.value.integer));
  absorb(digest, node.buffer ? node.buffer->serial : node.newest_var);
  absorb(digest, static_cast<uint64_t>(node.site));
  for (const int pick : node.picks) absorb(digest, static_cast<uint64_t>(pick));
  for (const Expr& operand : node.operands) {
    absorb(digest, operand->fingerprint.low);
    absorb(digest, operand->fingerprint.high);
  }
  return digest;
}

bool is_index(const Expr& expr) { return expr.type() == ScalarType::I64; }

Expr conversion(Op op, ScalarType type, Expr value) {
  if (value.type() == type) return value;
  const int lanes = value.lanes();
  return make_expr({.op = op, .type = type, .lanes = lanes, .operands = {std::move(value)}});
}

}  // namespace

Buffer make_buffer(BufferNode buffer) {
  buffer.serial = next_serial();
  return std::make_shared<const BufferNode>(std::move(buffer));
}

std::vector<int64_t> extents_of(const Buffer& buffer) {
  std::vector<int64_t> extents;
  for (const Expr& extent : buffer->shape) {
    ensure(extent.op() == Op::Const, "the shape is not constant");
    extents.push_back(extent->value.integer);
  }
  return extents;
}

std::vector<int64_t> strides_of(const Buffer& buffer) {
  if (!buffer->strides.empty()) return buffer->strides;
  std::vector<int64_t> strides = extents_of(buffer);
  int64_t stride = 1;
  for (size_t dimension = strides.size(); dimension-- > 0;) {
    const int64_t extent = strides[dimension];
    strides[dimension] = stride;
    stride = saturating_mul(stride, extent);
  }
  return strides;
}

int64_t element_count(const Buffer& buffer) {
  int64_t count = 1;
  for (const Expr& extent : buffer->shape) count = saturating_mul(count, usual_count(extent));
  return count;
}

Expr make_expr(ExprNode node) {
  node.contained_ops = uint64_t{1} << static_cast<unsigned>(node.op);
  node.newest_var = node.op == Op::Var ? next_serial() : 0;
  node.tree_size = 1;
  node.depth = 1;
  for (const Expr& operand : node.operands) {
    node.contained_ops |= operand->contained_ops;
    node.newest_var = std::max(node.newest_var, operand->newest_var);
    node.tree_size = checked_add(node.tree_size, operand->tree_size).value_or(INT64_MAX);
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  node.range = infer_range(node);
  node.fingerprint = fingerprint_of(node);
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (std::ranges::equal(operands, expr->operands, {}, &Expr::node, &Expr::node)) return expr;
  ExprNode node = *expr.node();
  node.operands = std::move(operands);
  if (node.op >= Op::Cast && node.op <= Op::DotPairs) node.lanes = node.operands.back().lanes();
  return make_expr(std::move(node));
}

Expr constant(ScalarType type, Scalar value) { return make_expr({.op = Op::Const, .type = type, .value = value}); }
Expr index_constant(int64_t value) { return constant(ScalarType::I64, {value}); }
Expr bool_constant(bool value) { return constant(ScalarType::Bool, {value ? 1 : 0}); }

Expr integer_constant(ScalarType type, int64_t value) {
  return constant(type, cast_scalar(type, ScalarType::I64, {value}));
}

Expr real_constant(ScalarType type, double value) {
  return constant(type, cast_scalar(type, ScalarType::F64, Scalar::of_real(value)));
}

Var make_var(std::string name, ScalarType type, Interval range, int lanes) {
  return make_expr({.op = Op::Var, .type = type, .lanes = lanes, .name = std::move(name), .range = range});
}

Expr load(Buffer buffer, std::vector<Expr> subscripts, SourceLoc loc) {
  ensure(subscripts.size() == buffer->shape.size() && std::ranges::all_of(subscripts, is_index), "bad subscripts");
  const ScalarType type = buffer->type;
  return make_expr(
      {.op = Op::Load, .type = type, .operands = std::move(subscripts), .buffer = std::move(buffer), .loc = loc});
}

Expr checked(Expr subscript, Expr extent, int site) {
  ensure(is_index(subscript) && is_index(extent), "a checked subscript is an i64");
  return make_expr({.op = Op::Checked, .operands = {std::move(subscript), std::move(extent)}, .site = site});
}

Expr reduce(ReduceKind kind, Var index, Expr begin, Expr end, Expr body) {
  ensure(index.op() == Op::Var && is_index(begin) && is_index(end) && !is_half(body.type()), "bad reduction");
  const ScalarType type = is_arg_reduction(kind) ? ScalarType::I64 : body.type();
  return make_expr({.op = Op::Reduce,
                    .type = type,
                    .operands = {std::move(index), std::move(begin), std::move(end), std::move(body)},
                    .reduction = kind});
}

Expr cast(ScalarType type, Expr value) { return conversion(Op::Cast, type, std::move(value)); }

Expr bitcast(ScalarType type, Expr value) {
  ensure(bytes_of(type) == bytes_of(value.type()), "a bitcast keeps the width");
  return conversion(Op::Bitcast, type, std::move(value));
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  const ScalarType type = if_true.type();
  const int lanes = if_true.lanes();
  ensure(condition.type() == ScalarType::Bool && if_false.type() == type && if_false.lanes() == lanes, "bad select");
  return make_expr({.op = Op::Select,
                    .type = type,
                    .lanes = lanes,
                    .operands = {std::move(condition), std::move(if_true), std::move(if_false)}});
}

Expr call(Op op, std::vector<Expr> operands) {
  const size_t arity = 1 + static_cast<size_t>(op >= Op::Add) + static_cast<size_t>(op == Op::MulAdd || op == Op::Fma);
  ensure(op >= Op::Neg && op <= Op::DotPairs && operands.size() == arity, "bad operand count");
  const ScalarType type = operands[0].type();
  const int lanes = operands[0].lanes();
  for (const Expr& operand : operands) {
    ensure(operand.type() == type && operand.lanes() == lanes && !is_half(type), "bad operand types");
  }
  const bool tests = is_comparison(op) || op == Op::IsNan || op == Op::IsInf;
  return make_expr(
      {.op = op, .type = tests ? ScalarType::Bool : type, .lanes = lanes, .operands = std::move(operands)});
}

Expr operator+(const Expr& a, const Expr& b) { return call(Op::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return call(Op::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return call(Op::Mul, {a, b}); }
Expr operator+(const Expr& a, int64_t b) { return a + integer_constant(a.type(), b); }
Expr operator-(const Expr& a, int64_t b) { return a - integer_constant(a.type(), b); }
Expr operator*(const Expr& a, int64_t b) { return a * integer_constant(a.type(), b); }
Expr floor_div(const Expr& a, int64_t b) { return call(Op::FloorDiv, {a, integer_constant(a.type(), b)}); }
Expr floor_mod(const Expr& a, int64_t b) { return call(Op::Mod, {a, integer_constant(a.type(), b)}); }
Expr minimum(const Expr& a, const Expr& b) { return call(Op::Min, {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return call(Op::Max, {a, b}); }
Expr less(const Expr& a, const Expr& b) { return call(Op::Lt, {a, b}); }
Expr less_equal(const Expr& a, const Expr& b) { return call(Op::Le, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return call(Op::Eq, {a, b}); }
Expr both(const Expr& a, const Expr& b) { return call(Op::And, {a, b}); }
Expr either(const Expr& a, const Expr& b) { return call(Op::Or, {a, b}); }
Expr negation(const Expr& a) { return call(Op::Not, {a}); }

std::optional<int64_t> as_integer(const Expr& expr) {
  if (expr.op() != Op::Const || is_float(expr.type())) return std::nullopt;
  return expr->value.integer;
}

}  // namespace tw
