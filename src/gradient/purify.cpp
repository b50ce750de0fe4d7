#include "gradient/purify.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "expr/simplify.h"
#include "lang/value.h"
#include "support/overloaded.h"

namespace tw::gradient {
namespace {

/// What `update` adds to its target, or nothing if it does something else.
Expr added_term(const Update& update) {
  const Expr& value = uncast(update.value);
  if (value.op() != Op::Add && value.op() != Op::Sub) return {};
  const ScalarType type = lang::computed_type(update.target.type());
  if (is_float(value.type()) != is_float(type) || type == ScalarType::Bool) return {};
  const auto is_target = [&](const Expr& operand) { return operand == cast(value.type(), cast(type, update.target)); };
  if (is_target(value[0])) return cast(type, value.op() == Op::Add ? value[1] : call(Op::Neg, {value[1]}));
  return value.op() == Op::Add && is_target(value[1]) ? cast(type, value[0]) : Expr();
}

class Purifier {
 public:
  PureKernel run(const Program& program, const SizeValues& fixed) {
    kernel_.name = program.name;
    take_sizes(program, fixed);
    for (const Buffer& parameter : program.parameters) {
      if (parameter->role == BufferRole::InOut) {
        fail(Code::Unsupported, fmt::format("'{}' is updated in place, which has no gradient", parameter->name),
             parameter->loc, "leave out `inout`, and return the new values as a result");
      }
      kernel_.parameters.push_back(new_version(parameter));
    }
    for (const Statement& statement : program.body) take(statement);
    for (const Buffer& result : program.results) kernel_.results.push_back(versions_.at(result));
    for (const auto& [index_name, first, second] : program.agreements) {
      const Expr excess = translate(first.tensor->shape[static_cast<size_t>(first.position)] -
                                    second.tensor->shape[static_cast<size_t>(second.position)]);
      if (is_zero(excess)) continue;
      kernel_.requirements.push_back(
          {fmt::format("extents_of_{}_must_agree", index_name), call(Op::Neg, {call(Op::Abs, {excess})})});
    }
    return std::move(kernel_);
  }

 private:
  struct PendingAddition {
    Expr target;  // as in the program
    Accumulation addition;
  };

  void take_sizes(const Program& program, const SizeValues& fixed) {
    for (const auto& [name, value] : fixed) {
      const auto size = std::ranges::find(program.sizes, name, [](const Size& each) { return each.var->name; });
      if (size == program.sizes.end()) fail(Code::Name, fmt::format("'{}' has no size '{}'", program.name, name));
      if (value < 0) fail(Code::Shape, fmt::format("size {} is {}", name, value), size->loc, "a size is 0 or more");
      values_[size->var] = index_constant(value);
    }
    for (Size size : program.sizes) {
      if (values_.contains(size.var)) continue;
      const Var count = make_count(size.var->name);
      values_[size.var] = count;
      size.var = count;
      kernel_.sizes.push_back(size);
    }
  }

  Expr translate(const Expr& expr) {
    return simplify(rewrite(expr, [&](const Expr& node) {
      if (node.op() == Op::Var) return values_.contains(node) ? values_.at(node) : node;
      if (node.op() != Op::Load) return node;
      if (node->buffer->role == BufferRole::Local) return locals_.at(node->buffer);
      reads_here_.push_back(node);
      return load(versions_.at(node->buffer), node->operands, node->loc);
    }));
  }

  Buffer new_version(const Buffer& written) {
    BufferNode node = *written;
    for (Expr& extent : node.shape) extent = translate(extent);
    return versions_[written] = make_buffer(std::move(node));
  }

  void take(const Statement& statement) {
    walk(statement, {});
    for (const PendingAddition& pending : pending_) {
      const Buffer& tensor = pending.target->buffer;
      const auto read = std::ranges::find(reads_here_, tensor, [](const Expr& each) { return each->buffer; });
      if (read == reads_here_.end()) continue;
      fail(Code::Unsupported,
           fmt::format("'{}' is read by the statement that updates it, and a recurrence has no gradient", tensor->name),
           (*read)->loc, "read a copy that is defined before the statement, or write the recurrence as a reduction");
    }
    for (const Expr& element : reads_here_) read_versions_.insert(versions_.at(element->buffer));
    for (PendingAddition& pending : pending_) {
      open_step(pending.target->buffer).additions.push_back(std::move(pending.addition));
    }
    pending_.clear();
    reads_here_.clear();
  }

  /// The step that takes the next addition to `written`, which is then the last one.
  Step& open_step(const Buffer& written) {
    const Buffer version = versions_.at(written);
    const auto step = std::ranges::find(kernel_.steps, version, &Step::tensor);
    if (read_versions_.contains(version)) {
      Step copy{.tensor = new_version(written), .indices = step->indices, .value = load(version, step->indices)};
      kernel_.steps.push_back(std::move(copy));
    } else {
      std::rotate(step, step + 1, kernel_.steps.end());
    }
    return kernel_.steps.back();
  }

  void walk(const Statement& statement, const Nest& nest) {
    const auto walk_all = [&](const Statements& body, const Nest& inner) {
      for (const Statement& each : body) walk(each, inner);
    };
    std::visit(Overloaded{[&](const Definition& definition) { define(definition); },
                          [&](const Update& update) { add(update, nest); },
                          [&](const ForStatement& loop) {
                            Nest inner = nest;
                            inner.push_back({loop.index, translate(loop.begin), translate(loop.end)});
                            walk_all(loop.body, inner);
                          },
                          [&](const IfStatement& branch) {
                            const Expr condition = translate(branch.condition);
                            walk_all(branch.then_body, with_guard(nest, condition));
                            walk_all(branch.else_body, with_guard(nest, negation(condition)));
                          }},
               statement.node);
  }

  void define(const Definition& definition) {
    Expr value = translate(definition.value);
    if (definition.tensor->role == BufferRole::Local) {
      locals_[definition.tensor] = std::move(value);
    } else {
      kernel_.steps.push_back({new_version(definition.tensor), definition.indices, std::move(value)});
    }
  }

  void add(const Update& update, const Nest& nest) {
    const Buffer& tensor = update.target->buffer;
    if (tensor->role == BufferRole::Local) {
      fail(Code::Unsupported, fmt::format("the `var` '{}' changes, so it has no gradient", tensor->name),
           update.target->loc, "write what it accumulates as a reduction, such as `sum[k](...)`");
    }
    const Expr term = added_term(update);
    if (!term) {
      fail(Code::Unsupported,
           fmt::format("this update of '{}' has no gradient: only `+=` and `-=` have one", tensor->name),
           update.target->loc, "give every element its value in a definition, choosing with `if`");
    }
    Accumulation addition{.nest = nest, .term = translate(term)};
    for (const Expr& subscript : update.target->operands) addition.subscripts.push_back(translate(subscript));
    pending_.push_back({update.target, std::move(addition)});
  }

  PureKernel kernel_;
  ExprMap<Expr> values_;                         // of the sizes
  std::unordered_map<Buffer, Buffer> versions_;  // the latest of each of the program's tensors
  std::unordered_map<Buffer, Expr> locals_;
  BufferSet read_versions_;
  // These two are of one statement at the top level.
  std::vector<Expr> reads_here_;
  std::vector<PendingAddition> pending_;
};

}  // namespace

PureKernel purify(const Program& program, const SizeValues& fixed) { return Purifier().run(program, fixed); }

}  // namespace tw::gradient
