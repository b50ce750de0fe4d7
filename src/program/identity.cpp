#include "program/identity.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <unordered_map>

#include "expr/traverse.h"
#include "support/digest.h"
#include "support/overloaded.h"

namespace tw {
namespace {

/// The text that each of the two digests is taken of.
struct Texts {
  std::string exact;
  std::string loose;

  void add(std::string_view word) {
    add_number(word);
    loose.append(word).append(" ");
  }
  void add_number(std::string_view word) { exact.append(word).append(" "); }
  void add(const Texts& other) {
    exact += fmt::format("{:x} ", digest(other.exact));
    loose += fmt::format("{:x} ", digest(other.loose));
  }
};

/// Numbers tensors and indices as it first meets them. Operations go by their names, as their numbers may change.
class Describer {
 public:
  explicit Describer(const Program& program) {
    whole.add(program.precision == Precision::Tf32 ? "tf32" : "full");
    for (const Buffer& tensor : program.parameters) whole.add(describe(tensor));
    for (const Buffer& tensor : program.results) whole.add(describe(tensor));
    add(program.body);
  }

  Texts whole;
  std::vector<std::variant<Buffer, Var>> named;

 private:
  void add(const Statements& block) {
    for (const Statement& statement : block) std::visit([&](const auto& node) { this->add(node); }, statement.node);
    whole.add("end");
  }

  void add(const Definition& definition) {
    whole.add("define");
    whole.add(describe(definition.tensor));
    for (const Var& index : definition.indices) whole.add(describe(index));
    whole.add(describe(definition.value));
  }

  void add(const Update& update) {
    whole.add("update");
    for (const Expr& part : {update.target, update.value}) whole.add(describe(part));
  }

  void add(const ForStatement& loop) {
    whole.add("for");
    for (const Expr& part : {loop.index, loop.begin, loop.end}) whole.add(describe(part));
    add(loop.body);
  }

  void add(const IfStatement& branch) {
    whole.add("if");
    whole.add(describe(branch.condition));
    add(branch.then_body);
    add(branch.else_body);
  }

  const Texts& describe(const Buffer& tensor) {
    constexpr std::array kRoles = {"input", "inout", "result", "intermediate", "var"};
    const auto [entry, is_new] = tensors_.try_emplace(tensor);
    Texts& texts = entry->second;
    if (!is_new) return texts;
    texts.add(fmt::format("{} {} {} {}", named.size(), kRoles.at(static_cast<size_t>(tensor->role)),
                          name_of(tensor->type), tensor->shape.size()));
    texts.add_number(fmt::format("{} / {}", fmt::join(extents_of(tensor), " "), fmt::join(tensor->strides, " ")));
    for (const int64_t stride : tensor->strides) texts.add(stride == 0 ? "same" : stride == 1 ? "next" : "far");
    named.emplace_back(tensor);
    return texts;
  }

  const Texts& describe(const Expr& expr) {
    // Whether a subscript has been proven in range depends on the prover, not on the maths.
    if (expr.op() == Op::Checked) return describe(expr[0]);
    if (const auto found = nodes_.find(expr); found != nodes_.end()) return found->second;
    Texts texts;
    texts.add(name_of(expr.op()));
    texts.add(name_of(expr.type()));
    if (expr.op() == Op::Const) texts.add_number(std::to_string(expr->value.integer));
    if (expr.op() == Op::Load) texts.add(describe(expr->buffer));
    if (expr.op() == Op::Reduce) texts.add(name_of(expr->reduction));
    if (expr->factor_type) texts.add(name_of(*expr->factor_type));
    if (expr.op() == Op::Var) {
      texts.add(std::to_string(named.size()));
      named.emplace_back(expr);
    }
    for (const Expr& operand : expr->operands) texts.add(describe(operand));
    return nodes_[expr] = std::move(texts);
  }

  std::unordered_map<Buffer, Texts> tensors_;
  ExprMap<Texts> nodes_;
};

bool is_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char byte) { return byte >= 128 || std::isalnum(byte) != 0 || byte == '_'; };
  return !name.empty() && std::ranges::all_of(name, is_plain) && (name[0] < '0' || name[0] > '9');
}

class Renamer {
 public:
  Renamer(const std::vector<std::variant<Buffer, Var>>& named, const std::vector<std::string>& names) {
    if (named.size() != names.size() || !std::ranges::all_of(names, is_plain_name))
      fail(Code::Schedule, "its names are not those of this computation");
    for (size_t position = 0; position < names.size(); ++position) {
      if (const auto* tensor = std::get_if<Buffer>(&named[position])) {
        BufferNode node = **tensor;
        node.name = names[position];
        tensors_[*tensor] = make_buffer(std::move(node));
      } else {
        indices_.emplace_back(std::get<Var>(named[position]), names[position]);
      }
    }
    // Sums are ordered by the age of their variables, so the new ones are made in the order of the old.
    std::ranges::sort(indices_, {}, [](const auto& entry) { return entry.first->newest_var; });
    for (const auto& [index, name] : indices_) vars_[index] = make_var(name, index.type(), index->range);
  }

  void rename(Buffer& tensor) const { tensor = tensors_.at(tensor); }

  void rename(Expr& root) const {
    root = rewrite(root, [&](const Expr& node) {
      if (node.op() == Op::Var) return vars_.at(node);
      return node.op() == Op::Load ? load(tensors_.at(node->buffer), node->operands, node->loc) : node;
    });
  }

  void rename(Statement& statement) const {
    const auto each = [&](auto&... parts) { (this->rename(parts), ...); };
    std::visit(Overloaded{[&](Definition& node) { each(node.tensor, node.indices, node.value); },
                          [&](Update& node) { each(node.target, node.value); },
                          [&](ForStatement& node) { each(node.index, node.begin, node.end, node.body); },
                          [&](IfStatement& node) { each(node.condition, node.then_body, node.else_body); }},
               statement.node);
  }

  template <typename Part>
  void rename(std::vector<Part>& parts) const {
    for (Part& part : parts) rename(part);
  }

 private:
  std::unordered_map<Buffer, Buffer> tensors_;
  std::vector<std::pair<Var, std::string>> indices_;
  ExprMap<Var> vars_;
};

}  // namespace

ProgramIdentity identify(const Program& program) {
  const Describer describer(program);
  ProgramIdentity identity{.computation = digest(describer.whole.exact), .structure = digest(describer.whole.loose)};
  for (const auto& named : describer.named) {
    identity.names.push_back(std::visit([](const auto& node) { return node->name; }, named));
    if (const auto* tensor = std::get_if<Buffer>(&named)) {
      std::ranges::copy(extents_of(*tensor), std::back_inserter(identity.extents));
    } else {
      const Interval range = std::get<Var>(named)->range;
      identity.extents.push_back(
          range.within(INT32_MIN, INT64_MAX / 2) ? std::max<int64_t>(range.highest - range.lowest + 1, 0) : 0);
    }
  }
  return identity;
}

Program with_names(const Program& program, const std::vector<std::string>& names) {
  const Renamer renamer(Describer(program).named, names);
  Program renamed = program;
  renamer.rename(renamed.parameters);
  renamer.rename(renamed.results);
  renamer.rename(renamed.body);
  return renamed;
}

}  // namespace tw
