#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "lang/syntax.h"
#include "lang/token_stream.h"
#include "lang/vocabulary.h"

namespace tw::lang {

/// Parses expressions by precedence climbing, into `nodes`.
class ExpressionParser {
 public:
  ExpressionParser(TokenStream& tokens, std::deque<Node>& nodes) : tokens_(tokens), nodes_(nodes) {}

  const Node* parse();
  /// A name, with or without subscripts, a call, a literal or an expression in parentheses.
  const Node* parse_primary();
  /// What follows a `[`, up to and including the `]`: one expression or more.
  std::vector<const Node*> parse_bracketed(std::string_view hint_if_empty);

 private:
  Node& start(NodeKind kind, const Span& head);
  const Node* finish(Node& node);
  const Node* parse_operators(Precedence loosest);
  const Node* parse_chain(const Span& first, const Node* left, Precedence precedence);
  const Node* parse_prefixed(Precedence loosest);
  const Node* parse_word();
  const Node* parse_reduction(ReduceKind kind);
  const Node* parse_literal();
  [[noreturn]] void fail_no_expression() const;

  TokenStream& tokens_;
  std::deque<Node>& nodes_;
  int nesting_ = 0;
};

/// The range that an expression spells, as `0 <= i < N` does, if it has that form.
std::optional<Range> as_range(const Node& node);
/// The same, failing with `syntax`.
Range to_range(const Node& node);

[[noreturn]] void fail_nesting(SourceLoc loc);

}  // namespace tw::lang
