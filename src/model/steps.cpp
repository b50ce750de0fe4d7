#include "model/steps.h"

#include <algorithm>

#include "builder/source.h"
#include "builder/tensors.h"
#include "model/partition.h"
#include "model/weights.h"

namespace tw::model {
namespace {

std::vector<size_t> inverse(const std::vector<size_t>& order) {
  std::vector<size_t> back(order.size());
  for (size_t at = 0; at < order.size(); ++at) back[order[at]] = at;
  return back;
}

class StepWriter {
 public:
  StepWriter(Network& network, const Target& target) : network_(network), target_(target) {
    std::unordered_set<const BuiltTensor*> seen;
    for (TensorRef& output : network.outputs) {
      if (!output->value || !seen.insert(output.get()).second) output = builder::copy_of(output);
    }
    partition_ = partition(network);
    for (const TensorRef& input : network.inputs) stored_[input.get()] = add_value({type_of(*input)});
    result_.inputs = network.inputs.size();
    for (const std::vector<TensorRef>& members : partition_.kernels) write(members);
    for (const TensorRef& output : network.outputs) {
      if (!stored_.contains(output.get())) {
        const TensorRef copy = builder::copy_of(output);
        write({copy});
        stored_[output.get()] = stored_.at(copy.get());
      }
      result_.outputs.push_back(stored_.at(output.get()));
    }
  }

  Steps take() { return std::move(result_); }

 private:
  size_t add_value(Value value) {
    result_.values.push_back(std::move(value));
    return result_.values.size() - 1;
  }

  TensorRef parameter(size_t value) {
    step_.values.push_back(value);
    return parameters_.emplace_back(placeholder_of(result_.values[value].type));
  }

  TensorRef constant_parameter(const TensorRef& tensor) {
    ConstantRef constant = network_.folder.fold(tensor);
    const auto [known, is_new] = constants_.try_emplace(constant->serial(), result_.values.size());
    if (is_new) add_value({type_of(*tensor), std::move(constant)});
    return parameter(known->second);
  }

  /// Gives the kernel a tensor that it does not compute.
  void supply(const TensorRef& tensor) {
    if (replacements_.contains(tensor.get())) return;
    if (!partition_.constants.contains(tensor.get())) {
      const auto order = partition_.orders.find(tensor.get());
      const TensorRef given = parameter(stored_.at(tensor.get()));
      replacements_[tensor.get()] = order == partition_.orders.end() ? given : permuted(given, inverse(order->second));
      return;
    }
    // A number, and what only repeats a smaller constant, is better written in the kernel than stored.
    const Formula* moved = moved_element(*tensor);
    const bool is_number = tensor->value && !tensor->updates && tensor->value->uses_sizes_alone;
    const bool repeats =
        moved != nullptr && !divides(*moved) && type_of(*moved->tensor).count() < type_of(*tensor).count();
    if (repeats) supply(moved->tensor);
    TensorRef supplied = is_number || repeats ? with_replacements(*tensor, replacements_) : constant_parameter(tensor);
    replacements_[tensor.get()] = std::move(supplied);
  }

  TensorRef rewrite(const BuiltTensor& tensor) {
    const std::optional<Product> product = as_product(tensor);
    const bool has_weights = product && partition_.constants.contains(product->factors[1]->tensor.get());
    if (const std::optional<PackedWeights> weights =
            has_weights ? pack_weights(tensor, *product, target_) : std::nullopt;
        product && weights)
      replacements_[product->factors[1]->tensor.get()] = weights->unpack(constant_parameter(weights->packed));
    for (const Formula* read : reads_of(tensor)) supply(read->tensor);
    return with_replacements(tensor, replacements_);
  }

  void write(const std::vector<TensorRef>& members) {
    step_ = {};
    parameters_.clear();
    replacements_.clear();
    for (const TensorRef& member : members) {
      TensorRef rewritten = rewrite(*member);
      replacements_[member.get()] = std::move(rewritten);
      const auto node = network_.nodes.lower_bound(member->serial);
      if (node != network_.nodes.end() && std::ranges::count(step_.nodes, node->second) == 0)
        step_.nodes.push_back(node->second);
    }
    const BuiltTensor* last = members.back().get();
    TensorRef result = replacements_.at(last);
    if (const auto order = partition_.orders.find(last); order != partition_.orders.end())
      result = permuted(result, order->second);
    step_.source = builder::kernel_source("step", parameters_, {result});
    step_.values.push_back(stored_[last] = add_value({type_of(*result)}));
    result_.steps.push_back(std::move(step_));
  }

  Network& network_;
  const Target& target_;
  Partition partition_;
  Steps result_;
  TensorMap<size_t> stored_;
  std::unordered_map<uint64_t, size_t> constants_;

  // Of the kernel that is being written.
  Step step_;
  std::vector<TensorRef> parameters_;
  TensorMap<TensorRef> replacements_;
};

}  // namespace

Steps make_steps(Network network, const Target& target) { return StepWriter(network, target).take(); }

}  // namespace tw::model
