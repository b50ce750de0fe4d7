#include "lang/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "lang/hints.h"
#include "lang/source_limits.h"

namespace tw::lang {
namespace {

Precedence tighter(Precedence precedence) { return static_cast<Precedence>(static_cast<int>(precedence) + 1); }

bool is_constant_word(std::string_view word) {
  return word == "true" || word == "false" || word == "inf" || word == "nan";
}

void read_number(Node& node) {
  std::string_view digits = node.head.text;
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const bool is_real = !is_hex && digits.find_first_of(".eE") != std::string_view::npos;
  if (is_hex) digits.remove_prefix(2);
  uint64_t whole = 0;
  double real = 0;
  const auto [end, status] = is_real ? std::from_chars(digits.begin(), digits.end(), real)
                                     : std::from_chars(digits.begin(), digits.end(), whole, is_hex ? 16 : 10);
  if (end != digits.end() || status == std::errc::invalid_argument) {
    fail(Code::Syntax, fmt::format("'{}' is not a number", excerpt(node.head.text)), node.head.loc,
         "numbers look like `12`, `0xff` or `1.5e-3`, with no suffix; a product needs its `*`");
  }
  if (status == std::errc::result_out_of_range) {
    fail(Code::Type, fmt::format("this number does not fit {}", is_real ? "f64" : "any integer type"), node.head.loc,
         is_real ? "write `inf` or `0.0`" : "write it as a float, with `.0` at its end");
  }
  node.literal = is_real ? Scalar::of_real(real) : Scalar{static_cast<int64_t>(whole)};
  node.literal_type = is_real ? ScalarType::F64 : whole > INT64_MAX ? ScalarType::U64 : ScalarType::I64;
}

[[noreturn]] void fail_reduction_form(const Span& name) {
  fail(Code::Syntax, fmt::format("'{}' is a reduction, and needs its indices", name.text), name.loc,
       fmt::format("write `{}[k](A[k])`; the name is reserved, so nothing else can have it", name.text));
}

void check_index_count(const Node& reduction, ReduceKind kind) {
  if (is_arg_reduction(kind) && reduction.ranges.size() > 1) {
    fail(Code::Syntax, fmt::format("'{}' takes one index", reduction.head.text), reduction.ranges[1].index.loc,
         fmt::format("use one flat index, as in `{}[k < M * N](A[k // N, k % N])`", reduction.head.text));
  }
  if (reduction.ranges.size() > kMaxRank) {
    fail(Code::Limit, fmt::format("this reduction has {} indices; the limit is {}", reduction.ranges.size(), kMaxRank),
         reduction.head.loc, "merge some indices into one");
  }
}

}  // namespace

Node& ExpressionParser::start(NodeKind kind, const Span& head) {
  Node& node = nodes_.emplace_back();
  node.kind = kind;
  node.head = head;
  return node;
}

const Node* ExpressionParser::finish(Node& node) {
  node.whole = tokens_.span_from(node.head);
  return &node;
}

const Node* ExpressionParser::parse() {
  const Token& first = tokens_.peek();
  const Node* value = parse_operators(Precedence::Or);
  if (!tokens_.at("if")) return value;
  Node& node = start(NodeKind::Conditional, first);
  node.operands.push_back(value);
  while (tokens_.accept("if")) {
    node.operands.push_back(parse_operators(Precedence::Or));
    tokens_.expect("else", tokens_.at("=") ? "compare with `==`" : "a value needs both cases: `a if condition else b`");
    node.operands.push_back(parse_operators(Precedence::Or));
  }
  return finish(node);
}

const Node* ExpressionParser::parse_operators(Precedence loosest) {
  const Token& first = tokens_.peek();
  if (++nesting_ > kMaxOperandNesting) fail_nesting(first.loc);
  const Node* left = parse_prefixed(loosest);
  while (const BinaryOperator* next = find_binary_operator(tokens_.peek().text)) {
    if (next->precedence < loosest) break;
    left = parse_chain(first, left, next->precedence);
  }
  --nesting_;
  return left;
}

const Node* ExpressionParser::parse_chain(const Span& first, const Node* left, Precedence precedence) {
  Node& node = start(precedence == Precedence::Comparison ? NodeKind::Comparison : NodeKind::Chain, first);
  node.operands.push_back(left);
  while (const BinaryOperator* next = find_binary_operator(tokens_.peek().text)) {
    if (next->precedence != precedence) break;
    node.operators.push_back(tokens_.next());
    // An exponent takes a sign, and any further `**`.
    node.operands.push_back(parse_operators(precedence == Precedence::Power ? Precedence::Sign : tighter(precedence)));
  }
  return finish(node);
}

const Node* ExpressionParser::parse_prefixed(Precedence loosest) {
  const bool negates = tokens_.at("not") && loosest <= Precedence::Not;
  if (!negates && !tokens_.at("-") && !tokens_.at("+") && !tokens_.at("~")) return parse_primary();
  Node& node = start(NodeKind::Unary, tokens_.next());
  node.operands.push_back(parse_operators(negates ? Precedence::Not : Precedence::Sign));
  return finish(node);
}

const Node* ExpressionParser::parse_primary() {
  const Token& token = tokens_.peek();
  if (token.kind == TokenKind::Number || is_constant_word(token.text)) return parse_literal();
  if (token.kind == TokenKind::Word && !is_keyword(token.text)) return parse_word();
  if (!tokens_.accept("(")) fail_no_expression();
  const Node* inner = parse();
  tokens_.expect(")", tokens_.at("=") ? "compare with `==`" : "");
  return inner;
}

const Node* ExpressionParser::parse_literal() {
  Node& node = start(NodeKind::Literal, tokens_.next());
  const std::string_view text = node.head.text;
  if (text == "true" || text == "false") {
    node.literal_type = ScalarType::Bool;
    node.literal = {text == "true" ? 1 : 0};
  } else if (text == "inf" || text == "nan") {
    using Limits = std::numeric_limits<double>;
    node.literal_type = ScalarType::F64;
    node.literal = Scalar::of_real(text == "inf" ? Limits::infinity() : Limits::quiet_NaN());
  } else {
    read_number(node);
  }
  return finish(node);
}

const Node* ExpressionParser::parse_word() {
  const Token& word = tokens_.peek();
  if (const std::optional<ReduceKind> kind = find_reduction(word.text)) {
    if (tokens_.peek(1).text == "[") return parse_reduction(*kind);
    if (tokens_.peek(1).text != "(" || find_builtin_function(word.text) == nullptr) fail_reduction_form(word);
  }
  Node& node = start(NodeKind::Name, tokens_.next());
  if (tokens_.accept("(")) {
    node.kind = NodeKind::Call;
    tokens_.parse_list(")", [&] { node.operands.push_back(parse()); });
    return finish(node);
  }
  check_not_reserved(word, "a value");
  if (tokens_.accept("[")) {
    node.kind = NodeKind::Access;
    node.operands = parse_bracketed("a scalar is written without brackets");
    if (tokens_.at("[")) tokens_.fail_expected("one list of subscripts", "write `A[i, j]`, not `A[i][j]`");
  }
  return finish(node);
}

std::vector<const Node*> ExpressionParser::parse_bracketed(std::string_view hint_if_empty) {
  if (tokens_.at("]")) tokens_.fail_expected("an expression", hint_if_empty);
  std::vector<const Node*> items;
  tokens_.parse_list("]", [&] { items.push_back(parse()); });
  return items;
}

const Node* ExpressionParser::parse_reduction(ReduceKind kind) {
  Node& node = start(NodeKind::Reduction, tokens_.next());
  tokens_.next();
  for (const Node* item : parse_bracketed("name the index to reduce over")) node.ranges.push_back(to_range(*item));
  check_index_count(node, kind);
  tokens_.expect("(", "the body of a reduction is in parentheses, as in `sum[k](A[k])`");
  node.operands.push_back(parse());
  tokens_.expect(")");
  return finish(node);
}

void ExpressionParser::fail_no_expression() const {
  std::string_view hint;
  if (tokens_.peek().kind == TokenKind::Newline)
    hint = "to continue on the next line, put the expression in parentheses";
  if (tokens_.at("not")) hint = "`not` binds loosely: write `(not ...)`";
  if (tokens_.at("if")) hint = "write `a if condition else b`";
  if (tokens_.at(":")) hint = "there are no slices: use an index, as in `A[i, j]`";
  if (tokens_.at("[")) hint = "there are no lists: pass a tensor as a parameter";
  if (tokens_.at("size")) hint = "`size` is reserved: name the extent in the signature, as in `A: f32[N]`";
  tokens_.fail_expected("an expression", hint);
}

std::optional<Range> as_range(const Node& node) {
  if (node.kind == NodeKind::Name) return Range{.index = node.head};
  const auto ascends = [](const Span& symbol) { return symbol.text == "<" || symbol.text == "<="; };
  const size_t count = node.operands.size();
  if (node.kind != NodeKind::Comparison || count > 3 || !std::ranges::all_of(node.operators, ascends)) return {};
  const Node& index = *node.operands[count - 2];
  if (index.kind != NodeKind::Name) return {};
  return Range{.index = index.head,
               .lower = count == 3 ? node.operands[0] : nullptr,
               .upper = node.operands.back(),
               .excludes_lower = count == 3 && node.operators[0].text == "<",
               .includes_upper = node.operators.back().text == "<="};
}

Range to_range(const Node& node) {
  if (const std::optional<Range> range = as_range(node)) return *range;
  fail(Code::Syntax, "expected an index and its range", node.whole.loc,
       "write `i < N`, `i <= N` or `lo <= i < hi`; a range always counts up by 1");
}

void fail_nesting(SourceLoc loc) {
  fail(Code::Limit, fmt::format("operands and calls nest more than {} deep", kMaxOperandNesting), loc,
       "give the inner parts names of their own, as tensors or `var`s");
}

}  // namespace tw::lang
