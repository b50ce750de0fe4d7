#include "lang/parser.h"

#include <fmt/core.h>

#include "lang/expression_parser.h"
#include "lang/hints.h"
#include "lang/source_limits.h"
#include "lang/token_stream.h"
#include "lang/unicode.h"

namespace tw::lang {
namespace {

constexpr std::string_view kLoopHint = "write a loop as `for i < N { ... }`";

bool is_assignment(std::string_view symbol) {
  return symbol == "=" || symbol == "+=" || symbol == "-=" || symbol == "*=" || symbol == "/=";
}

void check_rank(const Span& tensor, size_t rank) {
  if (rank <= kMaxRank) return;
  fail(Code::Limit, fmt::format("'{}' has {} dimensions; the limit is {}", tensor.text, rank, kMaxRank), tensor.loc,
       "merge some dimensions into one");
}

class Parser {
 public:
  Parser(std::string_view text, FileSyntax& file) : tokens_(text), expressions_(tokens_, file.nodes), file_(file) {}

  void parse_declarations() {
    for (skip_separators(); tokens_.peek().kind != TokenKind::End; skip_separators()) {
      if (tokens_.accept("fn")) {
        file_.functions.push_back(parse_function());
      } else if (tokens_.accept("kernel")) {
        file_.kernels.push_back(parse_kernel());
      } else {
        const std::string hint = spelling_hint(tokens_.peek().text, {"kernel", "fn"});
        tokens_.fail_expected("'kernel' or 'fn'",
                              hint.empty() ? "statements go inside `kernel name(A: f32[N]) -> Y { ... }`" : hint);
      }
    }
  }

 private:
  [[nodiscard]] bool at_separator() const { return tokens_.peek().kind == TokenKind::Newline || tokens_.at(";"); }

  void skip_separators() {
    while (at_separator()) tokens_.next();
  }

  void expect_end_of_statement() const {
    if (at_separator() || tokens_.at("}") || tokens_.peek().kind == TokenKind::End) return;
    tokens_.fail_expected("an operator or the end of the statement", tokens_.at("=")
                                                                         ? "a statement assigns once; compare with `==`"
                                                                         : "part statements with `;` or a new line");
  }

  void check_parameter_count(size_t count) const {
    if (count < kMaxParameters) return;
    fail(Code::Limit, fmt::format("there are more than {} parameters", kMaxParameters), tokens_.peek().loc,
         "stack parameters of one shape into a tensor");
  }

  FunctionSyntax parse_function() {
    FunctionSyntax function{.name = tokens_.expect_name("a function")};
    tokens_.expect("(", "write `fn name(x) = ...`");
    tokens_.parse_list(")", [&] {
      check_parameter_count(function.parameters.size());
      function.parameters.push_back(tokens_.expect_name("a parameter"));
      if (tokens_.at(":")) tokens_.fail_expected("',' or ')'", "the parameters of a `fn` have no types");
    });
    tokens_.expect("=", "a `fn` is one expression, as in `fn square(x) = x * x`");
    tokens_.skip_newline();
    function.body = expressions_.parse();
    expect_end_of_statement();
    return function;
  }

  KernelSyntax parse_kernel() {
    KernelSyntax kernel{.name = tokens_.expect_name("a kernel")};
    if (tokens_.accept("<")) {
      tokens_.parse_list(">", [&] { kernel.type_parameters.push_back(tokens_.expect_name("a type parameter")); });
    }
    tokens_.expect("(", "write `kernel name(A: f32[N]) -> Y { ... }`");
    tokens_.parse_list(")", [&] { parse_parameter(kernel); });
    if (tokens_.accept_after_newline("->")) parse_results(kernel);
    statement_count_ = 0;
    kernel.body =
        parse_block(0, "a signature ends with `-> Y` or `-> (Y, Z)`, without types, and the body is in braces");
    return kernel;
  }

  void parse_results(KernelSyntax& kernel) {
    const auto parse_result = [&] {
      if (parse_scalar_type(tokens_.peek().text)) {
        tokens_.fail_expected("the name of a result", "write `-> Y`: its type and shape come from its definition");
      }
      kernel.results.push_back(tokens_.expect_name("a result"));
    };
    tokens_.skip_newline();
    if (tokens_.accept("(")) {
      tokens_.parse_list(")", parse_result);
    } else {
      parse_result();
    }
  }

  void parse_parameter(KernelSyntax& kernel) {
    check_parameter_count(kernel.parameters.size() + kernel.sizes.size());
    constexpr std::string_view kHint = "write a parameter as `A: f32[M, N]`, `inout A: f32[N]` or `R: size`";
    const bool inout = tokens_.accept("inout");
    if (tokens_.peek(1).text != ":" && parse_scalar_type(tokens_.peek().text)) tokens_.fail_expected("a name", kHint);
    const Span name = tokens_.expect_name("a parameter");
    tokens_.expect(":", kHint);
    if (tokens_.at("size")) {
      if (inout) tokens_.fail_expected("an element type", "a size cannot be `inout`: use an `i64`");
      tokens_.next();
      kernel.sizes.push_back({name, parse_size_default()});
      return;
    }
    if (tokens_.peek().kind != TokenKind::Word || is_keyword(tokens_.peek().text))
      tokens_.fail_expected("a type", kHint);
    ParameterSyntax parameter{.name = name, .type = tokens_.next(), .inout = inout};
    if (tokens_.accept("[")) parameter.dimensions = expressions_.parse_bracketed("write a scalar without brackets");
    if (tokens_.at("[")) tokens_.fail_expected("',' or ')'", "write `f32[M, N]`, not `f32[M][N]`");
    if (tokens_.at("=")) tokens_.fail_expected("',' or ')'", "only a `size` can have a default");
    check_rank(name, parameter.dimensions.size());
    kernel.parameters.push_back(std::move(parameter));
  }

  std::optional<int64_t> parse_size_default() {
    if (!tokens_.accept("=")) return std::nullopt;
    const Node& value = *expressions_.parse();
    if (value.kind != NodeKind::Literal || value.literal_type != ScalarType::I64) {
      fail(Code::Syntax, "the default of a size is a whole number from 0 to 2**63 - 1", value.whole.loc,
           "write the number itself, as in `R: size = 1`");
    }
    return value.literal.integer;
  }

  Block parse_block(int depth, std::string_view hint) {
    if (!tokens_.accept_after_newline("{")) tokens_.fail_expected("'{'", hint);
    Block block;
    for (skip_separators(); !tokens_.accept("}"); skip_separators()) {
      block.push_back(parse_statement(depth));
      // A statement that ends with a block has ended at its `}`.
      const auto& node = block.back().node;
      if (std::holds_alternative<AssignmentSyntax>(node) || std::holds_alternative<VarSyntax>(node)) {
        expect_end_of_statement();
      }
    }
    return block;
  }

  StatementSyntax parse_statement(int depth) {
    if (++statement_count_ > kMaxStatements) {
      fail(Code::Limit, fmt::format("the kernel has more than {} statements", kMaxStatements), tokens_.peek().loc,
           "use a loop, or split the kernel");
    }
    if (is_assignment(tokens_.peek(1).text)) check_not_reserved(tokens_.peek(), "a tensor");
    if (tokens_.at("for")) return {parse_for(depth)};
    if (tokens_.at("if")) return {parse_if(depth)};
    if (tokens_.accept("var")) return {parse_var()};
    return {parse_assignment()};
  }

  static void check_depth(int depth, const Span& keyword) {
    if (depth <= kMaxStatementDepth) return;
    fail(Code::Limit, fmt::format("loops, `if`s and `else if`s nest more than {} deep", kMaxStatementDepth),
         keyword.loc, "merge some loops, or look the cases up in a tensor");
  }

  ForSyntax parse_for(int depth) {
    const Span keyword = tokens_.next();
    if (tokens_.at("(") && tokens_.peek(1).kind == TokenKind::Word &&
        (tokens_.peek(2).text == "=" || tokens_.peek(3).text == "=")) {
      tokens_.fail_expected("an index and its range", kLoopHint);
    }
    ForSyntax loop;
    do {
      tokens_.skip_newline();
      loop.ranges.push_back(to_range(*expressions_.parse()));
      if (loop.ranges.back().upper == nullptr) tokens_.fail_expected("the bound of the loop", kLoopHint);
      check_depth(++depth, keyword);
    } while (tokens_.accept(","));
    loop.body = parse_block(depth, kLoopHint);
    return loop;
  }

  IfSyntax parse_if(int depth) {
    check_depth(++depth, tokens_.next());
    IfSyntax branch{.condition = expressions_.parse()};
    branch.then_body = parse_block(depth, tokens_.at("=") ? "compare with `==`" : "write `if condition { ... }`");
    if (!tokens_.accept_after_newline("else")) return branch;
    if (tokens_.at("if")) {
      branch.else_body.push_back(parse_statement(depth));
    } else {
      branch.else_body = parse_block(depth, "write `else { ... }`");
    }
    return branch;
  }

  VarSyntax parse_var() {
    const Span name = tokens_.expect_name("a `var`");
    tokens_.expect("=", "a `var` is a scalar of its first value's type, as in `var s = f64(0)`");
    return {name, expressions_.parse()};
  }

  AssignmentSyntax parse_assignment() {
    const Token& first = tokens_.peek();
    const bool is_foreign =
        !keyword_hint(first.text).empty() && tokens_.peek(1).text != "[" && !is_assignment(tokens_.peek(1).text);
    if (first.kind != TokenKind::Word || is_keyword(first.text) || is_foreign) fail_no_statement();
    if (tokens_.peek(1).text == "[") check_not_reserved(first, "a tensor");
    if (parse_scalar_type(first.text)) tokens_.fail_expected("a statement", "write `var s = f32(...)`");
    const Node* target = expressions_.parse_primary();
    if (target->kind == NodeKind::Call) {
      fail(Code::Syntax, "a call is not a statement, and cannot be assigned to", target->whole.loc,
           fmt::format("subscripts go in square brackets: `{}[i] = ...`", first.text));
    }
    check_rank(first, target->operands.size());
    if (!is_assignment(tokens_.peek().text)) {
      tokens_.fail_expected("'=' or an update such as '+='", "a statement looks like `Y[i] = ...` or `s += ...`");
    }
    const Span symbol = tokens_.next();
    return {target, symbol, expressions_.parse()};
  }

  [[noreturn]] void fail_no_statement() const {
    std::string_view hint;
    if (find_binary_operator(tokens_.peek().text) != nullptr) {
      hint = "a new line ends a statement: to continue one, put the expression in parentheses";
    }
    if (tokens_.at("else")) hint = "`else` follows the `}` of an `if`; put an expression of many lines in parentheses";
    if (tokens_.at("fn") || tokens_.at("kernel")) hint = "declare it at the top level, outside any kernel";
    tokens_.fail_expected("a statement", hint);
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  FileSyntax& file_;
  int statement_count_ = 0;
};

}  // namespace

FileSyntax parse_file(const SourceFile& source) {
  if (source.text.size() > kMaxSourceBytes) {
    throw Error(Diagnostic{
        .code = Code::Limit,
        .message = fmt::format("the source has {} bytes; the limit is {}", source.text.size(), kMaxSourceBytes),
        .hint = "split it into several files, and pass tables of numbers as tensors",
        .file = source.name});
  }
  check_encoding(source);
  FileSyntax file;
  Parser(source.text, file).parse_declarations();
  return file;
}

}  // namespace tw::lang
