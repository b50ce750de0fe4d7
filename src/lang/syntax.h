#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "expr/scalar.h"
#include "support/diagnostic.h"

// The syntax tree. Its text is viewed in the source, which must outlive it.
namespace tw::lang {

/// A stretch of the source. Where it spans lines, `loc` covers the first.
struct Span {
  std::string_view text;
  SourceLoc loc;
};

struct Node;

/// `lower <= index < upper`, with either comparison. A bare index has no bounds.
struct Range {
  Span index;
  const Node* lower = nullptr;
  const Node* upper = nullptr;
  bool excludes_lower = false;
  bool includes_upper = false;
};

enum class NodeKind : uint8_t {
  Literal,
  Name,
  Access,       // head[operands]
  Call,         // head(operands), a cast included
  Reduction,    // head[ranges](operand)
  Unary,        // head operand
  Chain,        // operands joined by operators of one precedence, applied from the left
  Comparison,   // the same, for comparisons
  Conditional,  // value, condition, value, condition, ..., value
};

/// An expression. Chains are flat, so that a long one needs no deep recursion.
struct Node {
  NodeKind kind = NodeKind::Literal;
  ScalarType literal_type = ScalarType::I64;  // `Bool`, `I64`, `F64`, or `U64` for an integer past `I64`
  Scalar literal;
  Span whole;
  Span head;
  std::vector<const Node*> operands;
  std::vector<Span> operators;
  std::vector<Range> ranges;
};

struct StatementSyntax;
using Block = std::vector<StatementSyntax>;

/// A definition or an update: only the names in scope tell which.
struct AssignmentSyntax {
  const Node* target = nullptr;  // a Name or an Access
  Span symbol;
  const Node* value = nullptr;
};

struct VarSyntax {
  Span name;
  const Node* value = nullptr;
};

struct ForSyntax {
  std::vector<Range> ranges;
  Block body;
};

struct IfSyntax {
  const Node* condition = nullptr;
  Block then_body;
  Block else_body;
};

struct StatementSyntax {
  std::variant<AssignmentSyntax, VarSyntax, ForSyntax, IfSyntax> node;
};

struct ParameterSyntax {
  Span name;
  Span type;
  bool inout = false;
  std::vector<const Node*> dimensions;
};

struct SizeSyntax {
  Span name;
  std::optional<int64_t> default_value;
};

struct KernelSyntax {
  Span name;
  std::vector<Span> type_parameters;
  std::vector<ParameterSyntax> parameters;
  std::vector<SizeSyntax> sizes;
  std::vector<Span> results;
  Block body;
};

struct FunctionSyntax {
  Span name;
  std::vector<Span> parameters;
  const Node* body = nullptr;
};

struct FileSyntax {
  std::deque<Node> nodes;  // owns every expression
  std::vector<FunctionSyntax> functions;
  std::vector<KernelSyntax> kernels;
};

}  // namespace tw::lang
