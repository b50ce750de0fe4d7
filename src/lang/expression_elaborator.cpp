#include "lang/expression_elaborator.h"

#include <fmt/core.h>

#include "lang/expression_parser.h"
#include "lang/hints.h"
#include "lang/source_limits.h"
#include "support/phrases.h"

namespace tw::lang {
namespace {

using Kind = Symbol::Kind;

/// "A[i, j]", for a hint.
std::string sample_access(std::string_view name, size_t rank) {
  constexpr std::string_view kIndices = "i, j, k, l, ...";
  return fmt::format("{}[{}]", name, rank > 4 ? kIndices : kIndices.substr(0, 3 * rank - 2));
}

[[noreturn]] void fail_rank(const Symbol& symbol, const Node& node) {
  const size_t rank = symbol.buffer ? symbol.buffer->shape.size() : 0;
  const std::string_view name = node.head.text;
  if (rank == 0) {
    fail(Code::Shape, fmt::format("'{}' is one value, and takes no subscripts", name), node.whole.loc,
         fmt::format("write `{}` alone", name));
  }
  if (node.operands.empty()) {
    // Inside a `fn`, the argument is the likelier mistake.
    const Span& culprit = symbol.value.source.text.empty() ? node.head : symbol.value.source;
    fail(Code::Shape, fmt::format("the tensor '{}' is used without subscripts", culprit.text), culprit.loc,
         fmt::format("an expression is about one element: write `{}`", sample_access(culprit.text, rank)));
  }
  fail(Code::Shape,
       fmt::format("'{}' has {}, but is given {}", name, counted(rank, "dimension"),
                   counted(node.operands.size(), "subscript")),
       node.whole.loc, fmt::format("write `{}`", sample_access(name, rank)));
}

[[noreturn]] void fail_not_a_size(const Span& name, std::string_view what) {
  fail(Code::Shape, fmt::format("a tensor's extent may use sizes alone, but '{}' is {}", name.text, what), name.loc,
       "declare a parameter such as `R: size`, or use the largest extent and guard the value with `if`");
}

[[noreturn]] void fail_not_a_value(const Span& name, Kind kind) {
  if (kind == Kind::Type) {
    fail(Code::Name, fmt::format("'{}' is a type, not a value", name.text), name.loc,
         fmt::format("cast with `{}(x)`", name.text));
  }
  fail(Code::Name, fmt::format("'{}' is read before its definition is complete", name.text), name.loc,
       "define it first, and then update it in a `for` loop");
}

[[noreturn]] void fail_no_extent(const Span& index) {
  fail(Code::Shape, fmt::format("nothing gives the extent of '{}', which is never a whole subscript", index.text),
       index.loc, fmt::format("give it a range, as in `{} < N`", index.text));
}

[[noreturn]] void fail_too_large(SourceLoc loc) {
  fail(Code::Limit, fmt::format("with its `fn`s inlined, the kernel has more than {} operations", kMaxOperations), loc,
       "keep a value that is used many times in a tensor or a `var`");
}

/// What a chain has to the left of one of its operators.
Span left_of(const Span& symbol, const Node& chain) {
  const std::string_view text(chain.whole.text.begin(), symbol.text.begin());
  return {text.substr(0, text.find_last_not_of(" \t") + 1), chain.whole.loc};
}

}  // namespace

Value ExpressionElaborator::elaborate(const Node& node) {
  if (++nesting_ > kMaxOperandNesting) fail_nesting(node.whole.loc);
  ++operations_;
  Value value = dispatch(node);
  value.source = node.whole;
  check_limits(value, node.whole);
  --nesting_;
  return value;
}

Value ExpressionElaborator::dispatch(const Node& node) {
  switch (node.kind) {
    case NodeKind::Literal: return weak_value(constant(node.literal_type, node.literal));
    case NodeKind::Name:
    case NodeKind::Access: return elaborate_name(node);
    case NodeKind::Call: return elaborate_call(node);
    case NodeKind::Reduction: return elaborate_reduction(node);
    case NodeKind::Unary: return apply_unary(node.head, elaborate(*node.operands[0]));
    case NodeKind::Chain: return elaborate_chain(node);
    case NodeKind::Comparison: return elaborate_comparison(node);
    case NodeKind::Conditional: return elaborate_conditional(node);
  }
  fail_internal("unknown kind of syntax");
}

void ExpressionElaborator::fail_too_deep(SourceLoc loc) {
  fail(Code::Limit, fmt::format("the expression is more than {} operations deep", kMaxExpressionDepth), loc,
       "group the terms of a long chain in parentheses, or use a reduction");
}

void ExpressionElaborator::check_limits(const Value& value, const Span& where) const {
  if (value.expr->depth > kMaxExpressionDepth) fail_too_deep(where.loc);
  if (operations_ > kMaxOperations || value.expr->tree_size > kMaxOperations) fail_too_large(where.loc);
}

const Symbol& ExpressionElaborator::resolve(const Span& name) {
  const Symbol* symbol = scope_->find(name.text);
  if (symbol == nullptr) fail_unknown(name);
  if (symbol->kind == Kind::Type || symbol->kind == Kind::Undefined) fail_not_a_value(name, symbol->kind);
  const bool is_size = symbol->kind == Kind::Size || symbol->kind == Kind::Argument;
  if (context_ != Context::Statement && !is_size) fail_not_a_size(name, describe(*symbol));
  return *symbol;
}

void ExpressionElaborator::fail_unknown(const Span& name) const {
  if (context_ == Context::Dimension) {
    fail(Code::Name, fmt::format("nothing gives the size '{}'", name.text), name.loc,
         fmt::format("let it stand alone as some dimension, or declare the parameter `{}: size`", name.text));
  }
  std::string hint = constant_hint(name.text);
  if (functions_.contains(name.text) || find_builtin_function(name.text) != nullptr) {
    hint = fmt::format("it is a function: write `{}(...)`", name.text);
  }
  if (hint.empty() && in_target_) {
    hint = fmt::format("the tensor exists, so this updates one element: put it in `for {} < N {{ ... }}`", name.text);
  }
  if (const std::optional<SourceLoc> loc = scope_->closed_at(name.text); hint.empty() && loc) {
    hint =
        fmt::format("the '{}' declared at {}:{} ended with its statement or block", name.text, loc->line, loc->column);
  }
  if (hint.empty()) hint = spelling_hint(name.text, scope_->names());
  if (hint.empty()) {
    hint = calls_ ? "a `fn` sees only its parameters: pass this in"
                  : "define it above, or, if it is an index, bind it with a reduction or a `for`";
  }
  fail(Code::Name, fmt::format("unknown name '{}'", name.text), name.loc, hint);
}

Value ExpressionElaborator::elaborate_name(const Node& node) {
  const Symbol& symbol = resolve(node.head);
  if (symbol.kind == Kind::Tensor) {
    const Expr element = elaborate_element(symbol, node);
    return symbol.type ? fixed_value(element, *symbol.type) : unknown_value();
  }
  if (node.operands.empty()) return symbol.value;
  // Before it is called, any parameter of a `fn` may be a tensor.
  if (!calls_ || symbol.kind != Kind::Argument) fail_rank(symbol, node);
  for (const Node* subscript : node.operands) to_index(elaborate(*subscript), "a subscript");
  return unknown_value();
}

Expr ExpressionElaborator::elaborate_element(const Symbol& tensor, const Node& node) {
  if (node.operands.size() != tensor.buffer->shape.size()) fail_rank(tensor, node);
  std::vector<Expr> subscripts;
  for (const Node* operand : node.operands) {
    const Value subscript = elaborate(*operand);
    if (subscript.bare_index) {
      note_whole_subscript(bare_indices_[*subscript.bare_index],
                           {tensor.buffer, static_cast<int>(subscripts.size()), operand->whole.loc});
    }
    // A `u64` past the range of `i64` wraps to a negative subscript, which fails its check as it should.
    subscripts.push_back(to_index(subscript, "a subscript"));
  }
  return load(tensor.buffer, std::move(subscripts), node.whole.loc);
}

Expr ExpressionElaborator::elaborate_target(const Symbol& tensor, const Node& node) {
  in_target_ = true;
  Expr target = elaborate_element(tensor, node);
  in_target_ = false;
  return target;
}

void ExpressionElaborator::note_whole_subscript(BareIndex& index, const ExtentAgreement::Dimension& dimension) {
  if (!index.extents.insert(dimension.tensor->shape[static_cast<size_t>(dimension.position)]).second) return;
  if (index.first) {
    agreements_.push_back({std::string(index.name.text), *index.first, dimension});
  } else {
    index.first = dimension;
  }
}

Value ExpressionElaborator::elaborate_chain(const Node& node) {
  Value result = elaborate(*node.operands[0]);
  for (size_t position = 0; position < node.operators.size(); ++position) {
    const Span& symbol = node.operators[position];
    if (position > 0) result.source = left_of(symbol, node);
    result = apply_binary(symbol, result, elaborate(*node.operands[position + 1]));
    check_limits(result, symbol);
  }
  return result;
}

Value ExpressionElaborator::elaborate_comparison(const Node& node) {
  Value left = elaborate(*node.operands[0]);
  Value result;
  for (size_t position = 0; position < node.operators.size(); ++position) {
    const Span& symbol = node.operators[position];
    Value right = elaborate(*node.operands[position + 1]);
    const Value test = apply_binary(symbol, left, right);
    result = position == 0 ? test : apply_binary({"and", symbol.loc}, result, test);
    check_limits(result, symbol);
    left = std::move(right);
  }
  return result;
}

Value ExpressionElaborator::elaborate_conditional(const Node& node) {
  std::vector<Value> parts;
  parts.reserve(node.operands.size());
  for (const Node* operand : node.operands) parts.push_back(elaborate(*operand));
  Value result = parts.back();
  for (size_t end = parts.size() - 1; end > 0; end -= 2) {
    const Span& first = parts[end - 2].source;
    result = apply_conditional(parts[end - 2], parts[end - 1], result);
    result.source = {"...", first.loc};
    check_limits(result, first);
  }
  return result;
}

Value ExpressionElaborator::elaborate_reduction(const Node& node) {
  if (context_ != Context::Statement) fail_not_a_size(node.head, "a reduction");
  const size_t mark = scope_->mark();
  std::vector<IndexRange> ranges = open_ranges(node.ranges);
  const Value body = elaborate(*node.operands[0]);
  infer_extents(ranges);
  scope_->close(mark);
  return apply_reduction(*find_reduction(node.head.text), ranges, body);
}

Expr ExpressionElaborator::elaborate_dimension(const Node& node) {
  context_ = Context::Dimension;
  Expr extent = elaborate_bound(node, false);
  context_ = Context::Statement;
  return extent;
}

Expr ExpressionElaborator::elaborate_bound(const Node& node, bool adds_one) {
  Value value = elaborate(node);
  // Wrapping would turn a range that is far too long into an empty one, and hide the mistake.
  if (value.type == ScalarType::U64 && !value.is_weak()) {
    value.expr = minimum(value.expr, integer_constant(ScalarType::U64, INT64_MAX - 1));
  }
  Expr bound = to_index(value, context_ == Context::Statement ? "a bound" : "an extent");
  if (!adds_one) return bound;
  const std::optional<int64_t> known = as_integer(bound);
  return known ? index_constant(*known == INT64_MAX ? *known : *known + 1) : bound + 1;
}

std::vector<IndexRange> ExpressionElaborator::open_ranges(const std::vector<Range>& ranges, Context context) {
  context_ = context;
  std::vector<IndexRange> opened;
  for (const Range& range : ranges) {
    IndexRange& next = opened.emplace_back();
    next.begin = range.lower != nullptr ? elaborate_bound(*range.lower, range.excludes_lower) : index_constant(0);
    if (range.upper != nullptr) next.end = elaborate_bound(*range.upper, range.includes_upper);
    next.index = make_var(std::string(range.index.text));
    Value& value = scope_->declare({.kind = Kind::Index, .name = range.index}).value;
    value.expr = next.index;
    if (range.upper == nullptr) {
      value.bare_index = bare_indices_.size();
      bare_indices_.push_back({.name = range.index});
    }
  }
  context_ = Context::Statement;
  return opened;
}

void ExpressionElaborator::infer_extents(std::vector<IndexRange>& ranges) {
  size_t first_open = bare_indices_.size();
  for (const IndexRange& range : ranges) first_open -= range.end ? 0 : 1;
  size_t position = first_open;
  for (IndexRange& range : ranges) {
    if (range.end) continue;
    const auto& [name, first, extents] = bare_indices_[position++];
    if (!first && !calls_) fail_no_extent(name);
    range.end = first ? first->tensor->shape[static_cast<size_t>(first->position)] : index_constant(0);
  }
  bare_indices_.resize(first_open);
}

}  // namespace tw::lang
