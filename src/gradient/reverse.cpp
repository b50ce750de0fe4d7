#include "gradient/reverse.h"

#include <algorithm>
#include <ranges>

#include "expr/simplify.h"
#include "gradient/inversion.h"
#include "gradient/rules.h"
#include "gradient/stages.h"
#include "lang/value.h"

namespace tw::gradient {
namespace {

/// What one read of a tensor adds to its gradient.
struct Contribution {
  Accumulation addition;
  SumStyle style;
  bool has_gaps = false;  // it may be 0 at some elements only because nothing uses them
};

/// Where a subexpression stands.
struct Place {
  Nest nest;
  SumStyle style;

  [[nodiscard]] Place under(const Expr& guard) const { return {with_guard(nest, guard), style}; }
};

bool is_dear(const Expr& expr) {
  constexpr std::array kDear = {Op::Exp,  Op::Expm1, Op::Log,     Op::Log1p, Op::Sin,   Op::Cos,   Op::Tan,
                                Op::Tanh, Op::Erf,   Op::Sigmoid, Op::Pow,   Op::Atan2, Op::Reduce};
  return std::ranges::any_of(kDear, [&](Op op) { return contains(expr, op); });
}

/// A reduction with any of its kind directly inside it, on indices that nothing else has.
struct OpenReduction {
  Nest ranges;
  Expr term;

  OpenReduction(const Expr& reduction, size_t most_indices) : term(reduction) {
    ExprMap<Expr> renamed;
    while (ranges.size() < most_indices && term.op() == Op::Reduce && term->reduction == reduction->reduction) {
      ranges.push_back({make_var(term[0]->name), substitute(term[1], renamed), substitute(term[2], renamed)});
      renamed[term[0]] = ranges.back().index;
      term = Expr(term[3]);
    }
    term = substitute(term, renamed);
  }

  [[nodiscard]] Expr close(ReduceKind kind, Expr body) const {
    for (const Level& range : ranges | std::views::reverse)
      body = reduce(kind, range.index, range.begin, range.end, body);
    return body;
  }

  [[nodiscard]] Place inside(Place place) const {
    place.nest.insert(place.nest.end(), ranges.begin(), ranges.end());
    return place;
  }
};

class Reverser {
 public:
  Reverser(const PureKernel& kernel, BufferSet wanted, const BufferSet& constants) : active_(std::move(wanted)) {
    for (const Step& step : kernel.steps) {
      const auto adds_active = [&](const Accumulation& addition) { return is_active(addition.term); };
      const bool varies = is_active(step.value) || std::ranges::any_of(step.additions, adds_active);
      if (varies && !constants.contains(step.tensor)) active_.insert(step.tensor);
    }
  }

  Reversal run(const PureKernel& kernel, const std::unordered_map<Buffer, Buffer>& seeds) {
    for (const auto& [tensor, seed] : seeds) {
      if (!active_.contains(tensor)) continue;
      const Step place = blank_gradient(tensor, {});
      const Expr element = cast(place.tensor->type, load(seed, place.indices));
      contributions_[tensor].push_back({{nest_of(place), place.indices, element}});
      gradient_tensors_.insert(seed);
    }
    for (const Step& step : kernel.steps | std::views::reverse) {
      if (contributions_.contains(step.tensor)) pass_back(step);
    }
    for (const Buffer& parameter : kernel.parameters) {
      if (contributions_.contains(parameter)) reversal_.gradients[parameter] = gradient_of_parameter(parameter);
    }
    return std::move(reversal_);
  }

 private:
  bool is_active(const Expr& expr) {
    if (!is_float(expr.type()) || is_stepped(expr.op())) return false;
    if (expr.op() == Op::Load) return active_.contains(expr->buffer);
    if (const auto found = activity_.find(expr); found != activity_.end()) return found->second;
    const bool active = std::ranges::any_of(expr->operands, [&](const Expr& operand) { return is_active(operand); });
    return activity_[expr] = active;
  }

  /// Its indices are named like `models`, where those are indices.
  static Step blank_gradient(const Buffer& tensor, const std::vector<Expr>& models) {
    Step step{.tensor = make_tensor("d" + tensor->name, lang::computed_type(tensor->type), tensor->shape)};
    for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
      const bool has_model = dimension < models.size() && models[dimension].op() == Op::Var;
      step.indices.push_back(make_count(has_model ? models[dimension]->name : "t"));
    }
    return step;
  }

  /// Joins the contributions to a tensor, and notes whether they leave gaps.
  Step total(const Buffer& tensor) {
    const std::vector<Contribution>& parts = contributions_.at(tensor);
    Step step = blank_gradient(tensor, parts.back().addition.subscripts);
    has_gaps_ = true;
    for (const auto& [addition, style, has_gaps] : parts) {
      std::optional<Gather> gather = invert(addition, nest_of(step), style);
      if (!gather) {
        step.additions.push_back(with_inner_sums(addition, style));
        continue;
      }
      if (gather->phases) {
        gradient_tensors_.insert(gather->phases->tensor);
        reversal_.steps.push_back(std::move(*gather->phases));
      }
      std::ranges::move(gather->requirements, std::back_inserter(reversal_.requirements));
      step.value = step.value ? step.value + gather->value : gather->value;
      has_gaps_ = has_gaps_ && (has_gaps || !gather->covers_target);
    }
    if (!step.value) step.value = zero_of(step.tensor->type);
    gradient_tensors_.insert(step.tensor);
    return step;
  }

  Step gradient_of_parameter(const Buffer& parameter) {
    Step step = total(parameter);
    if (!is_half(parameter->type)) return step;
    // Additions are made in `f32`, and rounded once.
    if (!step.additions.empty()) {
      reversal_.steps.push_back(step);
      step.value = load(step.tensor, step.indices);
    }
    return {make_tensor(step.tensor->name, parameter->type, parameter->shape), step.indices,
            simplify(cast(parameter->type, step.value))};
  }

  void pass_back(const Step& step) {
    const Step gradient = total(step.tensor);
    const bool is_copy = gradient.additions.empty() && uncast(gradient.value).op() == Op::Load &&
                         std::ranges::all_of(uncast(gradient.value)->operands,
                                             [](const Expr& subscript) { return subscript.op() == Op::Var; });
    if (!is_copy) reversal_.steps.push_back(gradient);
    const auto start = [&](const Expr& root, const Nest& nest, const std::vector<Expr>& subscripts) {
      incoming_ = is_copy ? value_at(gradient, subscripts) : load(gradient.tensor, subscripts);
      propagate(root, incoming_, {nest});
    };
    name_ = step.tensor->name;
    whole_ = {};
    for (const Accumulation& addition : step.additions) start(addition.term, addition.nest, addition.subscripts);
    if (step.additions.empty()) {
      const bool is_rounded = step.value.op() == Op::Cast && step.value[0].type() == gradient.tensor->type;
      whole_ = is_rounded ? step.value[0] : step.value;
      stored_whole_ = cast(whole_.type(), load(step.tensor, step.indices));
    }
    start(step.value, nest_of(step), step.indices);
  }

  [[nodiscard]] Expr value_of(const Expr& node) const { return node == whole_ ? stored_whole_ : node; }

  static bool is_elementwise(Op op) {
    return op != Op::Load && op != Op::Select && op != Op::Reduce && op != Op::Min && op != Op::Max;
  }

  /// The active nodes that are evaluated exactly when `expr` is, operands first.
  void list_nodes(const Expr& expr, ExprSet& seen, std::vector<Expr>& nodes) {
    if (!is_active(expr) || !seen.insert(expr).second) return;
    if (is_elementwise(expr.op())) {
      for (const Expr& operand : expr->operands) list_nodes(operand, seen, nodes);
    }
    nodes.push_back(expr);
  }

  void propagate(const Expr& root, const Expr& incoming, const Place& place) {
    ExprSet seen;
    std::vector<Expr> nodes;
    list_nodes(root, seen, nodes);
    ExprMap<Expr> gradients = {{root, incoming}};
    for (const Expr& node : nodes | std::views::reverse) {
      const Expr gradient = shared(node, gradients.at(node), place);
      switch (node.op()) {
        case Op::Load: contribute(node, gradient, place); break;
        case Op::Select:
          propagate(node[1], gradient, place.under(node[0]));
          propagate(node[2], gradient, place.under(negation(node[0])));
          break;
        case Op::Min:
        case Op::Max: pass_extreme(node, gradient, place); break;
        case Op::Reduce: pass_reduction(node, gradient, place); break;
        default:
          for (size_t operand = 0; operand < node->operands.size(); ++operand) {
            if (!is_active(node[operand])) continue;
            const Expr part = chain_rule(node, operand, value_of(node), gradient);
            Expr& sum = gradients[node[operand]];
            sum = !sum ? part : sum == part ? part * 2 : sum + part;
          }
      }
    }
  }

  /// Stores a dear gradient that is about to go to several tensors, each of which would compute it again.
  Expr shared(const Expr& node, const Expr& gradient, const Place& place) {
    if ((node.op() != Op::Add && node.op() != Op::Sub && node.op() != Op::Mul) || !is_dear(gradient)) return gradient;
    const auto targets = [&](const Expr& expr) {
      return std::ranges::count_if(collect(expr, Op::Load), [&](const Expr& element) { return is_active(element); });
    };
    const bool forks = is_active(node[0]) && is_active(node[1]) && targets(node) > 1;
    if (!forks || !is_small_to_store(gradient, place.nest)) return gradient;
    Expr element = stager_.store("d" + name_ + "_part", without_leak(gradient, place), place.nest);
    if (element.op() != Op::Load) return gradient;
    gradient_tensors_.insert(element->buffer);
    return element;
  }

  /// An element that only an untaken branch reads has the gradient 0, and may have an infinite derivative. The test
  /// for NaN keeps the result differentiable where the 0 is mere chance.
  [[nodiscard]] Expr without_leak(const Expr& term, const Place& place) const {
    const auto is_gradient = [&](const Expr& element) { return gradient_tensors_.contains(element->buffer); };
    if (!has_gaps_ || place.style.is_product || std::ranges::all_of(collect(term, Op::Load), is_gradient)) return term;
    const Expr zero = zero_of(term.type());
    return select(both(equal(incoming_, zero_of(incoming_.type())), call(Op::IsNan, {term})), zero, term);
  }

  void contribute(const Expr& element, const Expr& gradient, const Place& place) {
    contributions_[element->buffer].push_back(
        {.addition = {place.nest, element->operands, without_leak(gradient, place)},
         .style = place.style,
         .has_gaps = has_gaps_ && !place.style.is_product});
  }

  void pass_extreme(const Expr& node, const Expr& gradient, const Place& place) {
    const auto beats = [&](Op comparison, const Expr& a, const Expr& b) {
      return node.op() == Op::Min ? call(comparison, {a, b}) : call(comparison, {b, a});
    };
    for (size_t side = 0; side < 2; ++side) {
      const Expr& own = node[side];
      const Expr& other = node[1 - side];
      if (contains(other, Op::Load)) {
        propagate(own, select(equal(own, other), gradient * real_constant(node.type(), 0.5), gradient),
                  place.under(negation(beats(Op::Lt, other, own))));
      } else {
        // A tie goes to the constant. Rounding keeps 0 exact, so a ReLU can test its result and forget its operand.
        propagate(own, gradient, place.under(negation(beats(Op::Le, other, is_zero(other) ? value_of(node) : own))));
      }
    }
  }

  void pass_reduction(const Expr& node, const Expr& gradient, Place place) {
    const OpenReduction open(node, SIZE_MAX);
    if (node->reduction == ReduceKind::Sum) {
      place.style = {is_sum_of_products(node), node->factor_type};
      propagate(open.term, gradient, open.inside(place));
    } else if (node->reduction == ReduceKind::Prod) {
      propagate(open.term, gradient * product_of_the_others(node, open.term, place), open.inside(place));
    } else {
      const Nest nest = open.inside(place).nest;
      const bool is_box =
          std::ranges::all_of(open.ranges, [&](const Level& each) { return is_rectangular(each, nest); });
      pass_to_winner(node, is_box ? open : OpenReduction(node, 1), gradient, place);
    }
  }

  /// Finds the first extreme term by its position, since its value might round otherwise when it is computed again.
  void pass_to_winner(const Expr& node, const OpenReduction& open, const Expr& gradient, const Place& place) {
    const Var flat = make_count(open.ranges.front().index->name);
    Expr count = index_constant(1);
    Expr position = index_constant(0);
    ExprMap<Expr> digits;
    for (const Level& range : open.ranges | std::views::reverse) {
      const Expr extent = maximum(range.end - range.begin, index_constant(0));
      const Expr high = call(Op::FloorDiv, {flat, count});
      digits[range.index] = (&range == open.ranges.data() ? high : call(Op::Mod, {high, extent})) + range.begin;
      position = position + (range.index - range.begin) * count;
      count = simplify(count * extent);
    }
    const ReduceKind kind = node->reduction == ReduceKind::Min ? ReduceKind::ArgMin : ReduceKind::ArgMax;
    const Expr search = simplify(reduce(kind, flat, index_constant(0), count, substitute(open.term, digits)));
    const Expr winner = stager_.store(name_ + "_" + std::string(name_of(kind)), search, place.nest);
    propagate(open.term, gradient, open.inside(place).under(equal(simplify(position), winner)));
  }

  /// Zeros are counted and not divided by. Their sum is 0, and is there for its own derivative.
  Expr product_of_the_others(const Expr& node, const Expr& term, const Place& place) {
    const OpenReduction all(node, SIZE_MAX);
    const Expr zero = zero_of(node.type());
    const Expr vanishes = equal(all.term, zero);
    const auto stored = [&](const char* suffix, ReduceKind kind, const Expr& body) {
      return stager_.store(name_ + suffix, all.close(kind, body), place.nest);
    };
    const Expr rest = stored("_rest", ReduceKind::Prod, select(vanishes, real_constant(node.type(), 1), all.term));
    const Expr count = stored("_zero_count", ReduceKind::Sum, cast(ScalarType::I64, vanishes));
    const Expr zeros = stored("_zeros", ReduceKind::Sum, select(vanishes, all.term, zero));
    const auto by_count = [&](int64_t own, const Expr& nonzero, const Expr& other_zero) {
      return select(equal(count, index_constant(own)), nonzero,
                    select(equal(count, index_constant(own + 1)), nonzero * other_zero, zero));
    };
    return select(equal(term, zero), by_count(1, rest, zeros - term), by_count(0, call(Op::Div, {rest, term}), zeros));
  }

  BufferSet active_;  // the tensors that a wanted parameter changes smoothly
  ExprMap<bool> activity_;
  std::unordered_map<Buffer, std::vector<Contribution>> contributions_;
  BufferSet gradient_tensors_;
  Reversal reversal_;
  Stager stager_{reversal_.steps};

  // These are of the step that is being passed.
  std::string name_;
  Expr incoming_;  // the gradient of the element
  bool has_gaps_ = false;
  Expr whole_;
  Expr stored_whole_;
};

}  // namespace

Reversal reverse(const PureKernel& kernel, const BufferSet& wanted, const std::unordered_map<Buffer, Buffer>& seeds,
                 const BufferSet& constants) {
  return Reverser(kernel, wanted, constants).run(kernel, seeds);
}

}  // namespace tw::gradient
