#include "gradient/gradient.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "gradient/purify.h"
#include "gradient/reverse.h"
#include "gradient/saving.h"
#include "gradient/shifts.h"
#include "gradient/source.h"
#include "gradient/stages.h"
#include "lang/hints.h"

namespace tw::gradient {
namespace {

using BufferMap = std::unordered_map<Buffer, Buffer>;

size_t position_of(const Buffer& tensor, const std::vector<Buffer>& tensors) {
  return static_cast<size_t>(std::ranges::find(tensors, tensor) - tensors.begin());
}

std::vector<size_t> float_positions(const std::vector<Buffer>& tensors) {
  std::vector<size_t> positions;
  for (size_t position = 0; position < tensors.size(); ++position) {
    if (is_float(tensors[position]->type)) positions.push_back(position);
  }
  return positions;
}

/// The tensor that the step copies whole, if it does only that.
Buffer original_of(const Step& step) {
  const bool is_copy = step.additions.empty() && step.value.op() == Op::Load && step.value->operands == step.indices &&
                       step.value->buffer->shape == step.tensor->shape;
  return is_copy ? step.value->buffer : nullptr;
}

/// Where `step` only cuts the edges off a tensor that nothing else reads, as the gradient of padding does, it computes
/// just the part that it keeps.
void absorb_uncut(Step& step, const Steps& steps, const std::unordered_map<Buffer, Step>& gradients) {
  const std::vector<Expr> elements = collect(step.value, Op::Load);
  if (!is_move(step.value) || elements.size() != 1) return;
  const Expr& element = elements[0];
  const auto whole = std::ranges::find(steps, element->buffer, &Step::tensor);
  if (whole == steps.end() || !whole->additions.empty() || whole->indices.size() != step.indices.size()) return;
  for (size_t dimension = 0; dimension < step.indices.size(); ++dimension) {
    if (uses_an_index(simplify(element[dimension] - step.indices[dimension]), nest_of(step))) return;
  }
  const auto reads_it = [&](const Step& other) { return std::ranges::count(tensors_read(other), whole->tensor) > 0; };
  if (std::ranges::any_of(steps, reads_it) ||
      std::ranges::count_if(gradients, [&](const auto& entry) { return reads_it(entry.second); }) > 1) {
    return;
  }
  step.value = substitute_and_simplify(step.value, {{element, value_at(*whole, element->operands)}});
}

class Differentiator {
 public:
  Differentiator(const Program& program, std::vector<size_t> wanted, const SizeValues& fixed)
      : kernel_(purify(program, fixed)), wanted_(std::move(wanted)) {
    kernel_.steps = split_into_stages(kernel_.steps);
    shifts_ = find_cancelled_shifts(kernel_);
  }

  std::string in_one_kernel() {
    PureKernel backward = blank_backward();
    backward.parameters = kernel_.parameters;
    std::vector<Buffer> seeds;
    const std::vector<Step> gradients =
        reverse_into(backward, kernel_.results, float_positions(kernel_.results), seeds);
    backward.parameters.insert(backward.parameters.end(), seeds.begin(), seeds.end());
    for (const Step& gradient : gradients) {
      backward.steps.push_back(gradient);
      backward.results.push_back(gradient.tensor);
    }
    keep_what_is_needed(backward, {});
    return source_of(backward);
  }

  Passes in_two_passes(const std::optional<std::vector<size_t>>& seeded) {
    const PureKernel forward = with_saved_results();
    Passes passes{.seeded = seeded.value_or(float_positions(kernel_.results))};
    if (forward.results.size() > kernel_.results.size()) passes.forward = source_of(forward);

    PureKernel backward = blank_backward();
    std::vector<Buffer> seeds;
    const std::vector<Buffer> gradients = add_gradients(backward, forward.results, passes.seeded, seeds);
    keep_what_is_needed(backward, {forward.results.begin(), forward.results.end()});
    take_parameters(backward, forward, passes);
    backward.parameters.insert(backward.parameters.end(), seeds.begin(), seeds.end());
    take_sizes(backward, passes);
    if (!backward.results.empty()) passes.backward = source_of(backward);

    std::vector<Buffer> values = backward.parameters;
    values.insert(values.end(), backward.results.begin(), backward.results.end());
    passes.gradients.resize(kernel_.parameters.size());
    for (size_t each = 0; each < wanted_.size(); ++each) {
      if (gradients[each]) passes.gradients[wanted_[each]] = position_of(gradients[each], values);
    }
    return passes;
  }

 private:
  [[nodiscard]] PureKernel blank_backward() const {
    return {.name = kernel_.name + "_gradient", .sizes = kernel_.sizes, .requirements = kernel_.requirements};
  }

  /// Adds the steps that lead up to the gradients, and returns the last one for each wanted parameter.
  std::vector<Step> reverse_into(PureKernel& backward, const std::vector<Buffer>& outputs,
                                 const std::vector<size_t>& seeded, std::vector<Buffer>& seeds) const {
    BufferMap seed_of;
    for (const size_t position : seeded) {
      const Buffer& output = outputs.at(position);
      seeds.push_back(seed_of[output] = make_tensor("d" + output->name, output->type, output->shape));
    }
    BufferSet wanted;
    for (const size_t position : wanted_) wanted.insert(kernel_.parameters.at(position));
    Reversal reversal = reverse(kernel_, wanted, seed_of, shifts_);
    std::vector<Step> gradients;
    for (const size_t position : wanted_) {
      const Buffer& parameter = kernel_.parameters[position];
      const auto found = reversal.gradients.find(parameter);
      gradients.push_back(found != reversal.gradients.end() ? found->second : zeros_like(parameter));
      absorb_uncut(gradients.back(), reversal.steps, reversal.gradients);
    }
    backward.steps = std::move(reversal.steps);
    std::ranges::move(reversal.requirements, std::back_inserter(backward.requirements));
    return gradients;
  }

  static Step zeros_like(const Buffer& parameter) {
    Step step{.tensor = make_tensor("d" + parameter->name, parameter->type, parameter->shape),
              .value = zero_of(parameter->type)};
    for (size_t dimension = 0; dimension < parameter->shape.size(); ++dimension)
      step.indices.push_back(make_count("i"));
    return step;
  }

  /// The tensor that holds each wanted gradient, or none for 0. No copy is made of one that exists.
  std::vector<Buffer> add_gradients(PureKernel& backward, const std::vector<Buffer>& outputs,
                                    const std::vector<size_t>& seeded, std::vector<Buffer>& seeds) const {
    std::vector<Buffer> holders;
    for (const Step& gradient : reverse_into(backward, outputs, seeded, seeds)) {
      Buffer holder = original_of(gradient);
      if (!holder && !(is_zero(gradient.value) && gradient.additions.empty())) {
        holder = gradient.tensor;
        backward.steps.push_back(gradient);
      }
      const bool is_listed = std::ranges::count(seeds, holder) + std::ranges::count(backward.results, holder) > 0;
      if (holder && !is_listed) backward.results.push_back(holder);
      holders.push_back(holder);
    }
    return holders;
  }

  [[nodiscard]] PureKernel with_saved_results() const {
    PureKernel backward;
    std::vector<Buffer> seeds;
    add_gradients(backward, kernel_.results, float_positions(kernel_.results), seeds);
    const Steps steps = steps_for(backward.steps, {backward.results.begin(), backward.results.end()}, {});
    PureKernel forward = kernel_;
    forward.name += "_forward";
    std::ranges::copy(choose_saved(kernel_, tensors_read(steps), shifts_), std::back_inserter(forward.results));
    return forward;
  }

  /// Drops the steps that no result needs, and puts in front those of the forward pass that must be repeated.
  void keep_what_is_needed(PureKernel& backward, const BufferSet& given) const {
    backward.steps.insert(backward.steps.begin(), kernel_.steps.begin(), kernel_.steps.end());
    backward.steps = steps_for(backward.steps, {backward.results.begin(), backward.results.end()}, given);
  }

  static void take_parameters(PureKernel& backward, const PureKernel& forward, Passes& passes) {
    const BufferSet read = tensors_read(backward.steps);
    std::vector<Buffer> values = forward.parameters;
    values.insert(values.end(), forward.results.begin(), forward.results.end());
    for (size_t position = 0; position < values.size(); ++position) {
      if (!read.contains(values[position])) continue;
      passes.kept.push_back(position);
      backward.parameters.push_back(values[position]);
    }
  }

  static void take_sizes(const PureKernel& backward, Passes& passes) {
    for (const Size& size : backward.sizes) {
      if (size.declared || !is_given_by_shape(size, backward.parameters)) passes.sizes.push_back(size.var->name);
    }
  }

  PureKernel kernel_;
  std::vector<size_t> wanted_;
  BufferSet shifts_;
};

std::vector<size_t> find_wanted(const Program& program, const std::vector<std::string>& wanted) {
  std::vector<std::string_view> names;
  names.reserve(program.parameters.size());
  for (const Buffer& parameter : program.parameters) names.emplace_back(parameter->name);
  std::vector<size_t> positions;
  for (const std::string& name : wanted) {
    const auto position = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
    if (position == names.size()) {
      fail(Code::Name, fmt::format("'{}' has no tensor or scalar parameter '{}'", program.name, name), {},
           "it has " + lang::listed(names));
    }
    if (std::ranges::count(positions, position) > 0) fail(Code::Name, fmt::format("'{}' is asked for twice", name));
    const Buffer& parameter = program.parameters[position];
    if (!is_float(parameter->type)) {
      fail(Code::Type, fmt::format("'{}' is {}, and only floats have gradients", name, name_of(parameter->type)),
           parameter->loc, "leave it out, or give it a float type");
    }
    positions.push_back(position);
  }
  return positions;
}

}  // namespace

std::string gradient_source(const Program& program, const std::optional<std::vector<std::string>>& wanted,
                            const SizeValues& fixed) {
  if (wanted && wanted->empty())
    fail(Code::Name, "no parameter is named to differentiate by", {},
         "name one, or leave `wrt` out for all the floats");
  const std::vector<size_t> positions = wanted ? find_wanted(program, *wanted) : float_positions(program.parameters);
  Differentiator differentiator(program, positions, fixed);
  if (positions.empty() || float_positions(program.results).empty()) {
    fail(Code::Unsupported,
         fmt::format("'{}' has no float {}", program.name,
                     positions.empty() ? "parameter to differentiate by" : "result"),
         {}, "a gradient leads from float results to float parameters");
  }
  return differentiator.in_one_kernel();
}

Passes split_passes(const Program& program, const std::vector<size_t>& wanted,
                    const std::optional<std::vector<size_t>>& seeded, const SizeValues& fixed) {
  return Differentiator(program, wanted, fixed).in_two_passes(seeded);
}

}  // namespace tw::gradient
