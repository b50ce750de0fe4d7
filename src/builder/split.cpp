#include "builder/split.h"

#include <algorithm>
#include <deque>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "builder/expressions.h"
#include "support/diagnostic.h"

namespace tw::builder {
namespace {

// A part goes through memory, while the compiler computes repeated text only once. So a formula stays whole until its
// text is both long and mostly repetition.
constexpr int64_t kWholeSize = 2000;
constexpr int64_t kWholeRepetition = 4;
/// Beyond these, a shared node and any node become parts.
constexpr int64_t kSharedPartSize = 48;
constexpr int64_t kPartDepth = kMostPrintedDepth / 2;
/// Of a condition that is made up to join two others.
constexpr int64_t kMostJoinedSize = 100;

/// Each node once, after its operands and so after the conditions that guard all its uses. An index is a leaf.
std::vector<const Formula*> nodes_of(const FormulaRef& root) {
  std::vector<const Formula*> order;
  std::unordered_set<const Formula*> seen;
  std::vector<std::pair<const Formula*, size_t>> path = {{root.get(), 0}};  // each with the operands visited
  while (!path.empty()) {
    auto& [node, visited] = path.back();
    if (visited == node->operands.size() || node->is_index()) {
      order.push_back(node);
      path.pop_back();
    } else if (const Formula* operand = node->operands[visited++].get(); seen.insert(operand).second) {
      path.emplace_back(operand, 0);
    }
  }
  return order;
}

/// When a node is evaluated: where its parent's circumstance holds and `condition` is `truth`. The root always holds.
struct Circumstance {
  const Circumstance* parent = nullptr;
  FormulaRef condition;
  bool truth = true;
  int length = 0;
  IndexSet free;  // of all its conditions
};

FormulaRef as_test(FormulaRef condition, bool truth) { return truth ? condition : unary("not", std::move(condition)); }

/// Finds the circumstance in which each node that has a doubtful subscript is evaluated. A condition that cannot be
/// kept is left out, so that the node is evaluated more widely: at worst, a subscript is then refused.
class Circumstances {
 public:
  /// The last of `nodes` is the root, and each comes after its operands.
  explicit Circumstances(const std::vector<const Formula*>& nodes) {
    found_[nodes.back()] = &all_.emplace_back();
    for (size_t next = nodes.size(); next-- > 0;) {
      const Formula& node = *nodes[next];
      for (size_t position = 0; !node.is_total && position < node.operands.size(); ++position) {
        if (node.operands[position]->is_total) continue;
        const Circumstance* here = of_operand(node, position, found_.at(&node));
        const Circumstance*& known = found_[node.operands[position].get()];
        known = known == nullptr ? here : either(known, here);
      }
    }
  }

  [[nodiscard]] const Circumstance* of(const Formula& node) const {
    return node.is_total ? &all_.front() : found_.at(&node);
  }

 private:
  const Circumstance* narrowed(const Circumstance* parent, FormulaRef condition, bool truth = true) {
    const Circumstance*& known = interned_[{parent, condition.get(), truth}];
    if (known != nullptr) return known;
    IndexSet free = united(parent->free, condition->free);
    all_.push_back({parent, std::move(condition), truth, parent->length + 1, std::move(free)});
    return known = &all_.back();
  }

  const Circumstance* of_operand(const Formula& node, size_t position, const Circumstance* outer) {
    if (node.kind == FormulaKind::Reduction) return of_body(node, outer);
    if (position == 0) return outer;
    if (node.kind == FormulaKind::Conditional) return narrowed(outer, node.operands[0], position == 1);
    const bool is_lazy = node.symbol == "and" || node.symbol == "or";
    return is_lazy ? narrowed(outer, node.operands[0], node.symbol == "and") : outer;
  }

  const Circumstance* of_body(const Formula& reduction, const Circumstance* outer) {
    for (const FormulaRef& axis : std::span(reduction.operands).subspan(1)) {
      // Such conditions are about an outer reduction over the same axis.
      while (holds(outer->free, *axis)) outer = outer->parent;
      const FormulaRef has_terms = binary("<", axis->lower(), axis->upper());
      if (!has_terms->value || has_terms->value->integer == 0) outer = narrowed(outer, has_terms);
    }
    return outer;
  }

  const Circumstance* either(const Circumstance* a, const Circumstance* b) {
    const Circumstance* common = a;
    for (const Circumstance* other = b; common != other;) {
      const Circumstance*& longer = common->length > other->length ? common : other;
      longer = longer->parent;
    }
    const bool are_opposite = a->parent == b->parent && a->condition == b->condition;
    if (a == common || b == common || are_opposite) return common;
    const FormulaRef first = short_test(a, common);
    const FormulaRef second = short_test(b, common);
    return first && second ? narrowed(common, binary("or", first, second)) : common;
  }

  /// What `inner` adds to `outer`, as far as that is short. Null if none of it is.
  static FormulaRef short_test(const Circumstance* inner, const Circumstance* outer) {
    FormulaRef test;
    for (; inner != outer; inner = inner->parent) {
      if (inner->condition->size > kMostJoinedSize - (test ? test->size : 0)) continue;
      const FormulaRef step = as_test(inner->condition, inner->truth);
      test = test ? binary("and", step, test) : step;
    }
    return test;
  }

  std::deque<Circumstance> all_;
  std::map<std::tuple<const Circumstance*, const Formula*, bool>, const Circumstance*> interned_;
  std::unordered_map<const Formula*, const Circumstance*> found_;
};

/// The extent of a dimension that holds a value for each of an index's own.
FormulaRef extent_for(const Formula& index) {
  const FormulaRef& upper = index.upper();
  const FormulaRef count = index.lower()->is_zero() ? upper : binary("-", upper, index.lower());
  return count->kind == FormulaKind::Size ? count : to_extent(function_call("max", {count, integer_literal(0)}));
}

class Splitter {
 public:
  Splitter(const std::vector<const Formula*>& nodes, const std::string& name, std::vector<TensorRef>& parts)
      : nodes_(nodes), circumstances_(nodes), name_(name), parts_(parts) {}

  FormulaRef run() {
    std::unordered_map<const Formula*, int> uses;
    for (const Formula* node : nodes_) {
      for (const FormulaRef& operand : node->operands) ++uses[operand.get()];
    }
    for (const Formula* node : nodes_) {
      FormulaRef result = with_parts(*node);
      const bool is_large = result->depth > kPartDepth || (uses[node] > 1 && result->size > kSharedPartSize);
      // A tensor has one type, where a weak value takes that of each operand that it meets.
      if (is_large && !result->is_weak && node != nodes_.back()) result = as_part(*node, result);
      rewritten_.emplace(node, std::move(result));
    }
    return rewritten_.at(nodes_.back());
  }

 private:
  [[nodiscard]] FormulaRef latest(const FormulaRef& formula) const {
    const auto found = rewritten_.find(formula.get());
    return found == rewritten_.end() ? formula : found->second;
  }

  [[nodiscard]] FormulaRef with_parts(const Formula& node) const {
    if (node.is_index()) return node.shared_from_this();
    Formula changed = node;
    for (FormulaRef& operand : changed.operands) operand = latest(operand);
    return changed.operands == node.operands ? node.shared_from_this() : make_formula(std::move(changed));
  }

  /// `value` where `node` is evaluated and zero elsewhere.
  [[nodiscard]] FormulaRef guarded(const Formula& node, const FormulaRef& value) const {
    Formulas tests;
    for (const Circumstance* step = circumstances_.of(node); step->parent != nullptr; step = step->parent) {
      const auto is_in_scope = [&](const Formula* index) {
        return index->kind == FormulaKind::Index || holds(node.free, *index);
      };
      if (std::ranges::all_of(step->condition->free, is_in_scope))
        tests.push_back(as_test(latest(step->condition), step->truth));
    }
    if (tests.empty()) return value;
    FormulaRef guard = tests.back();
    for (tests.pop_back(); !tests.empty(); tests.pop_back()) guard = binary("and", guard, tests.back());
    return conditional(guard, value, literal(value->type == ScalarType::Bool ? value->type : ScalarType::I64, {0}));
  }

  /// An element of a new tensor that holds `value`, or else `value` itself.
  FormulaRef as_part(const Formula& node, const FormulaRef& value) {
    BuiltTensor part{.name = name_, .type = value->type, .value = guarded(node, value)};
    if (!part.value->is_printable()) return value;
    Formulas subscripts;
    for (const Formula* index : part.value->free) {
      if (!index->lower()->uses_sizes_alone || !index->upper()->uses_sizes_alone) return value;
      const FormulaRef& own = part.indices.emplace_back(index->shared_from_this());
      part.shape.push_back(index->kind == FormulaKind::Index ? index->upper() : extent_for(*index));
      subscripts.push_back(index->lower()->is_zero() ? own : binary("-", own, index->lower()));
    }
    return element(parts_.emplace_back(make_tensor(std::move(part))), std::move(subscripts));
  }

  const std::vector<const Formula*>& nodes_;
  Circumstances circumstances_;
  const std::string& name_;
  std::vector<TensorRef>& parts_;
  std::unordered_map<const Formula*, FormulaRef> rewritten_;
};

}  // namespace

FormulaRef split_off_parts(const FormulaRef& formula, const std::string& name, std::vector<TensorRef>& parts) {
  const bool is_shallow = formula->depth <= kMostPrintedDepth;
  if (is_shallow && formula->size <= kWholeSize) return formula;
  const std::vector<const Formula*> nodes = nodes_of(formula);
  const bool repeats = formula->size > kWholeRepetition * std::ssize(nodes);
  FormulaRef split = is_shallow && !repeats ? formula : Splitter(nodes, name, parts).run();
  if (split->is_printable()) return split;
  fail(
      Code::Limit, "an expression is too long or too deep to be written as source, even in parts", {},
      "give values that are used many times a `compute` of their own, and use a reduction in place of many like terms");
}

}  // namespace tw::builder
