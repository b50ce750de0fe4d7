#include "lang/kernel_elaborator.h"

#include <fmt/core.h>

#include <algorithm>

#include "lang/expression_elaborator.h"
#include "lang/expression_parser.h"
#include "lang/hints.h"

namespace tw::lang {
namespace {

using Kind = Symbol::Kind;

/// What a tensor of unknown type is stored as, which matches `unknown_value`.
constexpr ScalarType kStandInType = ScalarType::I64;

void check_writable(const Symbol& symbol, const Span& name) {
  if (symbol.kind != Kind::Tensor) {
    fail(Code::Name, fmt::format("'{}' is {}, and cannot be changed", name.text, describe(symbol)), name.loc,
         "choose a new name; a scalar that changes is declared with `var`");
  }
  if (symbol.buffer->role == BufferRole::Input) {
    fail(Code::Name, fmt::format("the parameter '{}' is read-only", name.text), name.loc,
         fmt::format("declare it as `inout {}`, or write to a new tensor", name.text));
  }
}

/// Refuses the conversions that would lose much without a word. `value` is what would be stored.
void check_update_type(const Symbol& target, const AssignmentSyntax& update, const Value& value, const Value& written) {
  const ScalarType type = *target.type;
  const std::string_view name = target.name.text;
  if (is_integer(type) && is_float(value.type)) {
    std::string hint = "write " + cast_text(type, written);
    if (target.buffer->role != BufferRole::InOut) hint += fmt::format(", or start '{}' from a float such as 0.0", name);
    if (update.symbol.text == "/=") hint = "`/` gives a float: divide integers as in `s = s // 2`";
    fail(Code::Type, fmt::format("'{}' is {}, and cannot be updated with a float", name, name_of(type)),
         written.source.loc, hint);
  }
  const bool is_narrow_var = target.buffer->role == BufferRole::Local && is_float(type) && type != ScalarType::F64;
  if (is_narrow_var && value.type == ScalarType::F64 && !value.is_weak()) {
    fail(Code::Type, fmt::format("'{}' is {}, and cannot be updated with an f64", name, name_of(type)),
         written.source.loc, fmt::format("write {}, or declare `var {} = f64(...)`", cast_text(type, written), name));
  }
}

bool starts_at_zero(const Range& range) {
  if (range.lower == nullptr) return true;
  const Node& lower = *range.lower;
  return !range.excludes_lower && lower.kind == NodeKind::Literal && lower.literal_type == ScalarType::I64 &&
         lower.literal.integer == 0;
}

class KernelElaborator {
 public:
  KernelElaborator(const KernelSyntax& kernel, const FunctionTable& functions)
      : kernel_(kernel), scope_(functions), expressions_(functions, scope_) {}

  Program run(const TypeArguments& types) {
    program_.name = kernel_.name.text;
    declare_signature(types);
    for (const ParameterSyntax& parameter : kernel_.parameters) make_parameter(parameter);
    program_.body = elaborate_statements(kernel_.body);
    collect_results();
    program_.agreements = expressions_.take_agreements();
    return std::move(program_);
  }

 private:
  /// Every name is declared before any dimension is read, so that their order does not matter.
  void declare_signature(const TypeArguments& types) {
    for (const Span& name : kernel_.type_parameters) {
      Symbol& symbol = scope_.declare({.kind = Kind::Type, .name = name});
      if (const auto given = types.find(std::string(name.text)); given != types.end()) symbol.type = given->second;
    }
    for (const ParameterSyntax& parameter : kernel_.parameters) {
      scope_.declare({.kind = Kind::Tensor, .name = parameter.name});
    }
    for (const SizeSyntax& size : kernel_.sizes) declare_size(size, true);
    for (const ParameterSyntax& parameter : kernel_.parameters) {
      for (const Node* dimension : parameter.dimensions) {
        if (dimension->kind != NodeKind::Name) continue;
        const Symbol* known = scope_.find(dimension->head.text);
        if (known == nullptr || known->kind != Kind::Size) declare_size({.name = dimension->head}, false);
      }
    }
    for (const Span& name : kernel_.results) {
      if (const Symbol* earlier = scope_.find(name.text); earlier != nullptr && earlier->kind == Kind::Tensor) {
        fail(Code::Name, fmt::format("'{}' is a parameter, so it cannot be a result", name.text), name.loc,
             "give the result a new name; an `inout` parameter is updated in place, and needs no result");
      }
      scope_.declare({.kind = Kind::Undefined, .name = name});
    }
  }

  void declare_size(const SizeSyntax& size, bool is_declared) {
    const Var var = make_var(std::string(size.name.text));
    scope_.declare({.kind = Kind::Size, .name = size.name, .value = weak_value(var)});
    program_.sizes.push_back({var, is_declared, size.default_value, size.name.loc});
  }

  void make_parameter(const ParameterSyntax& parameter) {
    std::vector<Expr> shape;
    shape.reserve(parameter.dimensions.size());
    for (const Node* dimension : parameter.dimensions) shape.push_back(expressions_.elaborate_dimension(*dimension));
    Symbol& symbol = *scope_.find(parameter.name.text);
    symbol.type = parse_scalar_type(parameter.type.text);
    if (!symbol.type) symbol.type = scope_.find(parameter.type.text)->type;
    symbol.buffer = make_buffer({.name = std::string(parameter.name.text),
                                 .type = symbol.type.value_or(kStandInType),
                                 .role = parameter.inout ? BufferRole::InOut : BufferRole::Input,
                                 .shape = std::move(shape),
                                 .loc = parameter.name.loc});
    program_.parameters.push_back(symbol.buffer);
  }

  void collect_results() {
    for (const Span& name : kernel_.results) {
      const Symbol& symbol = *scope_.find(name.text);
      if (symbol.kind == Kind::Undefined) {
        const std::string hint = spelling_hint(name.text, scope_.names());
        fail(Code::Name, fmt::format("the result '{}' is never defined", name.text), name.loc,
             hint.empty() ? fmt::format("define it in the body, as in `{}[i] = ...`", name.text) : hint);
      }
      program_.results.push_back(symbol.buffer);
    }
    if (kernel_.results.empty() && std::ranges::none_of(kernel_.parameters, &ParameterSyntax::inout)) {
      fail(Code::Syntax, fmt::format("the kernel '{}' has no result and no `inout` parameter", kernel_.name.text),
           kernel_.name.loc, "name its result after the parameters, as in `-> Y`");
    }
  }

  Statements elaborate_statements(const Block& block) {
    Statements statements;
    statements.reserve(block.size());
    for (const StatementSyntax& statement : block) {
      statements.push_back(std::visit([this](const auto& node) { return this->elaborate(node); }, statement.node));
    }
    return statements;
  }

  Statements elaborate_inner_block(const Block& block) {
    const size_t mark = scope_.mark();
    ++block_depth_;
    Statements statements = elaborate_statements(block);
    --block_depth_;
    scope_.close(mark);
    return statements;
  }

  Statement elaborate(const ForSyntax& loop) {
    const size_t mark = scope_.mark();
    std::vector<IndexRange> ranges = expressions_.open_ranges(loop.ranges);
    Statements body = elaborate_inner_block(loop.body);
    scope_.close(mark);
    for (; !ranges.empty(); ranges.pop_back()) {
      ForStatement inner{ranges.back().index, ranges.back().begin, ranges.back().end, std::move(body)};
      body.clear();
      body.push_back({std::move(inner)});
    }
    return std::move(body[0]);
  }

  Statement elaborate(const IfSyntax& branch) {
    IfStatement statement{.condition = to_condition(expressions_.elaborate(*branch.condition))};
    statement.then_body = elaborate_inner_block(branch.then_body);
    statement.else_body = elaborate_inner_block(branch.else_body);
    return {std::move(statement)};
  }

  Statement elaborate(const VarSyntax& variable) {
    const Symbol* earlier = scope_.find(variable.name.text);
    if (earlier != nullptr && earlier->kind == Kind::Undefined) {
      fail(Code::Name, fmt::format("'{}' is a result, so it cannot be a `var`", variable.name.text), variable.name.loc,
           "leave out `var`: a result that is defined can be updated too");
    }
    const Value value = expressions_.elaborate(*variable.value);
    return define(scope_.declare({.name = variable.name}), variable.name, BufferRole::Local, {}, value);
  }

  Statement elaborate(const AssignmentSyntax& assignment) {
    const Span& name = assignment.target->head;
    Symbol* symbol = scope_.find(name.text);
    if (symbol != nullptr && symbol->kind != Kind::Undefined) return elaborate_update(*symbol, assignment);
    const bool is_result = symbol != nullptr;
    const std::vector<Range> written = definition_ranges(assignment, is_result);
    Symbol& tensor = is_result ? *symbol : scope_.declare({.name = name});
    const size_t mark = scope_.mark();
    std::vector<IndexRange> ranges = expressions_.open_ranges(written, ExpressionElaborator::Context::Extent);
    const Value value = expressions_.elaborate(*assignment.value);
    expressions_.infer_extents(ranges);
    scope_.close(mark);
    return define(tensor, name, is_result ? BufferRole::Result : BufferRole::Intermediate, ranges, value);
  }

  /// The indices of an assignment to a new name, which must have the form and the place of a definition.
  [[nodiscard]] std::vector<Range> definition_ranges(const AssignmentSyntax& assignment, bool is_result) const {
    const Node& target = *assignment.target;
    if (assignment.symbol.text != "=") fail_undefined_target(target, is_result, "so it cannot be updated");
    if (block_depth_ > 0) fail_undefined_target(target, is_result, "and a definition cannot be inside a block");
    std::vector<Range> ranges;
    for (const Node* subscript : target.operands) {
      if (!is_result && subscript->kind != NodeKind::Comparison && !as_range(*subscript)) {
        fail_undefined_target(target, is_result, "so one of its elements cannot be updated");
      }
      ranges.push_back(to_range(*subscript));
      if (!starts_at_zero(ranges.back())) {
        fail(Code::Syntax, "the indices of a definition start at 0", ranges.back().lower->whole.loc,
             "define every element, choosing with `if`, or update some of them in a `for` loop afterwards");
      }
    }
    return ranges;
  }

  [[noreturn]] void fail_undefined_target(const Node& target, bool is_result, std::string_view consequence) const {
    const std::string_view name = target.head.text;
    std::string hint = is_result ? "" : spelling_hint(name, scope_.names());
    if (hint.empty() && target.operands.empty() && !is_result)
      hint = fmt::format("declare it with `var {} = ...`", name);
    if (hint.empty()) {
      hint = fmt::format("define it first at the kernel's top level, as in `{}{} = 0.0`", name,
                         target.operands.empty() ? "" : "[i < N]");
    }
    fail(Code::Name, fmt::format("'{}' is not defined, {}", name, consequence), target.head.loc, hint);
  }

  static Statement define(Symbol& symbol, const Span& name, BufferRole role, const std::vector<IndexRange>& ranges,
                          const Value& written) {
    const Value value = settled(written);
    BufferNode buffer{.name = std::string(name.text),
                      .type = role == BufferRole::Result ? value.type : computed_type(value.type),
                      .role = role,
                      .loc = name.loc};
    Definition definition{.value = converted(buffer.type, value.expr)};
    for (const IndexRange& range : ranges) {
      definition.indices.push_back(range.index);
      buffer.shape.push_back(range.end);
    }
    definition.tensor = make_buffer(std::move(buffer));
    symbol = {.kind = Kind::Tensor, .name = name, .buffer = definition.tensor};
    if (!value.is_unknown()) symbol.type = value.type;
    return {std::move(definition)};
  }

  Statement elaborate_update(const Symbol& symbol, const AssignmentSyntax& update) {
    const Node& node = *update.target;
    check_writable(symbol, node.head);
    for (const Node* subscript : node.operands) {
      const std::optional<Range> range = as_range(*subscript);
      if (!range || range->upper == nullptr || scope_.find(range->index.text) != nullptr) continue;
      fail(Code::Name, fmt::format("'{}' exists already, so it cannot be defined", node.head.text), node.head.loc,
           fmt::format("choose a new name, or update it in `for {} {{ ... }}`", excerpt(subscript->whole.text)));
    }
    const Expr target = expressions_.elaborate_target(symbol, node);
    const Value written = expressions_.elaborate(*update.value);
    if (!symbol.type || written.is_unknown()) return {Update{target, target}};
    Value value = written;
    if (update.symbol.text != "=") {
      Value old = fixed_value(target, *symbol.type);
      old.source = node.whole;
      value = apply_binary({update.symbol.text.substr(0, 1), update.symbol.loc}, old, written);
    }
    check_update_type(symbol, update, value, written);
    return {Update{target, converted(target.type(), value.is_weak() ? adapted(value, *symbol.type) : value.expr)}};
  }

  const KernelSyntax& kernel_;
  Scope scope_;
  ExpressionElaborator expressions_;
  Program program_;
  int block_depth_ = 0;
};

}  // namespace

Program elaborate_kernel(const KernelSyntax& kernel, const FunctionTable& functions, const TypeArguments& types) {
  return KernelElaborator(kernel, functions).run(types);
}

}  // namespace tw::lang
