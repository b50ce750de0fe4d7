#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expr/traverse.h"
#include "lang/operations.h"
#include "lang/scope.h"
#include "lang/syntax.h"
#include "program/program.h"

namespace tw::lang {

/// Turns the expressions of one kernel into `Expr`s: resolves names, inlines `fn`s and infers the extents of bare
/// indices. After an error it is of no further use.
class ExpressionElaborator {
 public:
  /// What the expression is for, which decides the names that it may use and the advice about a wrong one.
  enum class Context : uint8_t { Statement, Dimension, Extent };

  ExpressionElaborator(const FunctionTable& functions, Scope& scope) : functions_(functions), scope_(&scope) {}

  Value elaborate(const Node& node);
  /// A parameter's dimension: an `i64` expression of sizes.
  Expr elaborate_dimension(const Node& node);
  /// The Load, of the stored type, of the element that an update writes.
  Expr elaborate_target(const Symbol& tensor, const Node& node);

  /// Declares the indices in the scope, where they stay until the caller closes it. The end of a bare index is absent
  /// until `infer_extents`, which is called once the body has been elaborated.
  std::vector<IndexRange> open_ranges(const std::vector<Range>& ranges, Context context = Context::Statement);
  void infer_extents(std::vector<IndexRange>& ranges);

  /// Checks the body of a `fn` whose parameters are in the scope, and gives its calls of `fn`s without inlining them.
  std::vector<Span> check_function(const FunctionSyntax& function);

  std::vector<ExtentAgreement> take_agreements() { return std::move(agreements_); }

 private:
  struct BareIndex {
    Span name;
    std::optional<ExtentAgreement::Dimension> first;
    ExprSet extents;
  };

  [[noreturn]] void fail_unknown(const Span& name) const;
  [[noreturn]] static void fail_too_deep(SourceLoc loc);
  Value dispatch(const Node& node);
  void check_limits(const Value& value, const Span& where) const;
  const Symbol& resolve(const Span& name);
  Value elaborate_name(const Node& node);
  Expr elaborate_element(const Symbol& tensor, const Node& node);
  Value elaborate_chain(const Node& node);
  Value elaborate_comparison(const Node& node);
  Value elaborate_conditional(const Node& node);
  Value elaborate_reduction(const Node& node);
  Expr elaborate_bound(const Node& node, bool adds_one);
  void note_whole_subscript(BareIndex& index, const ExtentAgreement::Dimension& dimension);

  // In calls.cpp.
  Value elaborate_call(const Node& node);
  Value elaborate_cast(const Node& node, std::optional<ScalarType> type);
  Value elaborate_builtin(const Node& node, const BuiltinFunction& function);
  Value inline_function(const Node& node, const FunctionSyntax& function);
  /// Errors name `call`, the place in the kernel that led to them.
  Value elaborate_naming_call(const Node& body, const Node& call);
  void bind_argument(Scope& callee, const Span& parameter, const Node& argument);
  [[noreturn]] void fail_unknown_function(const Span& name) const;

  const FunctionTable& functions_;
  Scope* scope_;
  Context context_ = Context::Statement;
  std::vector<BareIndex> bare_indices_;
  std::vector<ExtentAgreement> agreements_;
  std::optional<std::vector<Span>> calls_;  // present within `check_function`
  int caller_count_ = 0;
  bool in_target_ = false;
  int nesting_ = 0;
  int64_t operations_ = 0;
};

}  // namespace tw::lang
