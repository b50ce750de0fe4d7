#include "codegen/c_like/body_printer.h"

#include <fmt/core.h>

#include "support/overloaded.h"

namespace tw::c_like {
namespace {

/// A longer operand gets a line of its own, which also bounds the nesting that the device's compiler must parse.
constexpr size_t kLongestOperand = 80;
/// C evaluates an arm of `?:` only if it is taken, and a compiler keeps that branch unless the arm is slight.
constexpr size_t kLongestConditionalOperand = 32;

/// Lowering calls a value "t" when it has nothing to say of it.
bool is_anonymous(const Var& var) { return var->name == "t" || var->name.empty(); }

bool is_name_or_literal(const Code& code) {
  return code.integer || (!code.reads && code.text.find_first_of(" (") == std::string::npos);
}

bool is_conditional_operand(const Expr& node, size_t position) {
  const bool is_logic = node.type() == ScalarType::Bool && (node.op() == Op::And || node.op() == Op::Or);
  return position > 0 && (is_logic || node.op() == Op::Select);
}

}  // namespace

BodyPrinter::BodyPrinter(const Dialect& dialect, const LaneBlock& body)
    : dialect_(dialect), body_(body), usage_(usage_of(body)), arithmetic_(dialect), identifiers_(dialect) {
  open_block();
}

std::string BodyPrinter::print_body() {
  for (const Var& var : usage_.registers) {
    if (usage_.declarations.at(var) == nullptr)
      set_register(var, broadcast(integer_constant(var.type(), 0), var.lanes()), true);
  }
  print(body_);
  std::string text;
  for (const std::string& next : lines_) {
    if (next.find_first_not_of(' ') != std::string::npos) text.append(next).append("\n");
  }
  return text;
}

void BodyPrinter::line(const std::string& text) { lines_.push_back(std::string(indent(), ' ') + text); }

std::string BodyPrinter::declaration(const std::string& name, const Code& code) const {
  return fmt::format("const {} {} = {};", dialect_.type_name(code.type, code.lanes), name, code.text);
}

void BodyPrinter::open_block() { blocks_.push_back({.number = ++blocks_opened_}); }

void BodyPrinter::close_block() {
  Block& block = blocks_.back();
  for (; !block.shadowed.empty(); block.shadowed.pop_back()) {
    auto& [var, outer] = block.shadowed.back();
    variables_.erase(var);
    if (outer) variables_.emplace(var, std::move(*outer));
  }
  for (const std::string& name : block.names) identifiers_.release(name);
  blocks_.pop_back();
}

void BodyPrinter::bind(const Var& var, Variable variable) {
  const auto outer = variables_.find(var);
  blocks_.back().shadowed.emplace_back(var, outer == variables_.end() ? std::nullopt : std::optional(outer->second));
  variables_[var] = std::move(variable);
}

std::string BodyPrinter::scoped_name(const Var& var) {
  return blocks_.back().names.emplace_back(identifiers_.claim(var->name));
}

std::string BodyPrinter::name_buffer(const Buffer& buffer, bool is_variable) {
  return (buffers_[buffer] = {identifiers_.claim(buffer->name), is_variable}).first;
}

std::string BodyPrinter::name_variable(const Var& var, ScalarType type) {
  std::string name = is_anonymous(var) ? identifiers_.temporary() : scoped_name(var);
  bind(var, {.code = {.text = name, .type = type, .lanes = var.lanes(), .reads = usage_.declarations.contains(var)}});
  return name;
}

void BodyPrinter::define(const Var& var, const Code& code) {
  const Code held = arithmetic_.as(held_type(var), code);
  line(declaration(name_variable(var, held.type), held));
}

void BodyPrinter::print(const LaneBlock& block) {
  for (const LaneStatement& statement : block) {
    mentions_ = count_mentions(statement);
    shared_values_ = {};
    std::visit(
        Overloaded{[this](const LaneLet& let) { print(let); }, [this](const LaneAssign& assign) { print(assign); },
                   [&](const LaneWrite& write) {
                     write.value.lanes() > 1 ? this->print_special(statement) : this->print(write);
                   },
                   [this](const LaneLoop& loop) { print(loop); }, [this](const LaneBranch& branch) { print(branch); },
                   [&](const auto& /*other*/) { this->print_special(statement); }},
        statement.node);
    if (!std::holds_alternative<LaneLet>(statement.node)) ++writes_;
  }
}

void BodyPrinter::print_nested(const LaneBlock& block) {
  open_block();
  print(block);
  close_block();
}

void BodyPrinter::print(const LaneLet& let) {
  if (usage_.declarations.contains(let.var)) {
    set_register(let.var, let.value, false);
    ++writes_;
    return;
  }
  const auto mentions = usage_.mentions.find(&let);
  if (mentions == usage_.mentions.end()) return;
  // A mask keeps the width that it has, and vectors keep the order in which the lowering interleaved them.
  const bool is_vector = let.var.lanes() > 1;
  const Code code = is_vector ? value(let.value) : value_as(held_type(let.var), let.value);
  if (is_anonymous(let.var) && is_name_or_literal(code)) {
    bind(let.var, {.code = code});
    return;
  }
  line("");
  bind(let.var,
       {.code = code,
        .pending_line = lines_.size() - 1,
        .name = is_anonymous(let.var) ? "" : scoped_name(let.var),
        .may_fold = is_anonymous(let.var) && mentions->second == 1 && (!is_vector || let.value.op() == Op::Var),
        .block = blocks_.back().number,
        .writes_before = writes_});
}

void BodyPrinter::set_register(const Var& var, const Expr& value, bool declares) {
  const ScalarType type = held_type(var);
  const Code code = value_as(type, value);
  if (declares) {
    line(fmt::format("{} {} = {};", dialect_.type_name(type, var.lanes()), name_variable(var, type), code.text));
  } else {
    line(assignment(variables_.at(var).code, code));
  }
}

void BodyPrinter::print(const LaneAssign& assign) {
  set_register(assign.var, assign.value, usage_.declarations.at(assign.var) == &assign);
}

void BodyPrinter::print(const LaneWrite& write) {
  ensure(write.lanes == 1 && write.value.type() == write.buffer->type, "a store is not of one element of its buffer");
  const Code stored = value(write.value);
  line(assignment(element(write.buffer, write.offset), stored));
}

void BodyPrinter::print(const LaneLoop& loop) {
  ensure(!loop.parallel, "a parallel loop is in the program of one thread");
  const bool is_narrow =
      dialect_.narrows_indices() && held_type(loop.begin) == ScalarType::I32 && held_type(loop.end) == ScalarType::I32;
  const ScalarType type = is_narrow ? ScalarType::I32 : ScalarType::I64;
  const Code begin = value(loop.begin);
  const Code end = named(value(loop.end));
  const size_t head = lines_.size() + (loop.unrolling == Unrolling::Free ? 0 : 1);
  if (loop.unrolling != Unrolling::Free)
    line(loop.unrolling == Unrolling::Always ? "#pragma unroll" : "#pragma unroll 1");
  line("");
  open_block();
  const std::string index = scoped_name(loop.index);
  bind(loop.index, {.code = {.text = index, .type = type}});
  lines_[head] += fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1}) {{", name_of(type), index, begin.text, end.text);
  print(loop.body);
  close_block();
  line("}");
}

void BodyPrinter::print(const LaneBranch& branch) {
  if (branch.then_body.empty() && branch.else_body.empty()) return;
  const bool is_inverted = branch.then_body.empty();
  const Code condition = value(branch.condition);
  line(fmt::format("if ({}) {{", is_inverted ? prefix("!", condition).text : condition.text));
  print_nested(is_inverted ? branch.else_body : branch.then_body);
  if (!is_inverted && !branch.else_body.empty()) {
    line("} else {");
    print_nested(branch.else_body);
  }
  line("}");
}

Code BodyPrinter::named(const Code& code) {
  if (is_name_or_literal(code)) return code;
  const std::string name = identifiers_.temporary();
  line(declaration(name, code));
  return {.text = name, .type = code.type, .lanes = code.lanes};
}

Code BodyPrinter::variable(const Var& var) {
  const auto found = variables_.find(var);
  if (found == variables_.end()) fail_internal("'" + var->name + "' is out of scope");
  Variable& known = found->second;
  if (known.pending_line) {
    const bool is_unchanged = !known.code.reads || known.writes_before == writes_;
    if (known.may_fold && known.block == blocks_.back().number && is_unchanged) return known.code;
    if (known.name.empty()) known.name = identifiers_.temporary();
    lines_[*known.pending_line] += declaration(known.name, known.code);
    known = {.code = {.text = known.name, .type = known.code.type, .lanes = known.code.lanes}};
  }
  return var.lanes() > 1 ? known.code : arithmetic_.as(held_type(var), known.code);
}

Code BodyPrinter::value(const Expr& expr) {
  if (expr.op() == Op::Const) return arithmetic_.literal(held_type(expr), expr->value);
  if (expr.op() == Op::Var) return variable(expr);
  const auto mentions = mentions_.find(expr);
  if (is_repeatable(expr) || mentions == mentions_.end() || mentions->second == 1) return compute(expr);
  if (const auto found = shared_values_.find(expr); found != shared_values_.end()) return found->second;
  Code code = named(compute(expr));
  shared_values_.emplace(expr, code);
  return code;
}

Code BodyPrinter::operand(const Expr& expr, bool is_conditional) {
  const Code code = value(expr);
  const bool loads = code.reads && code.text.find('[') != std::string::npos;
  const bool is_long = code.text.size() > (is_conditional ? kLongestConditionalOperand : kLongestOperand);
  return is_long || (is_conditional && loads) ? named(code) : code;
}

Code BodyPrinter::compute(const Expr& expr) {
  if (expr.lanes() > 1 || expr.op() == Op::Shuffle || expr.op() == Op::Any) return compute_vector(expr);
  if (expr.op() == Op::Read) return load(expr);
  std::vector<Code> operands;
  operands.reserve(expr->operands.size());
  for (size_t i = 0; i < expr->operands.size(); ++i)
    operands.push_back(operand(expr[i], is_conditional_operand(expr, i)));
  return arithmetic_.apply(expr, operands);
}

Code BodyPrinter::load(const Expr& read) {
  Code loaded = arithmetic_.as(read.type(), element(read->buffer, read[0]));
  if (read->operands.size() == 1) return loaded;
  return conditional(operand(read[1], false), loaded, arithmetic_.literal(read.type(), {}));
}

Code BodyPrinter::element(const Buffer& buffer, const Expr& offset) {
  const auto found = buffers_.find(buffer);
  if (found == buffers_.end()) fail_internal("'" + buffer->name + "' is in no memory");
  const auto& [name, is_variable] = found->second;
  const ScalarType type = stored_type(buffer->type);
  if (is_variable) return {.text = name, .type = type};
  return {.text = fmt::format("{}[{}]", name, operand(offset, false).text), .type = type, .reads = true};
}

std::string BodyPrinter::address(const Expr& place) { return "&" + element(place->buffer, place[0]).text; }

}  // namespace tw::c_like
