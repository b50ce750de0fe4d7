#include "model/partition.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "model/roles.h"

namespace tw::model {
namespace {

/// These keep the time to compile in step with the size of the model.
constexpr size_t kMostTensorsInAKernel = 48;
constexpr size_t kMostReadsInAKernel = 96;
constexpr int kLongestRepeatedChain = 8;
/// How far behind a factor its softmax's maximum may be, and that behind another product.
constexpr int kSoftmaxDepth = 8;

/// How a kernel reads a tensor, through any views.
struct Use {
  bool is_factor = false;
  bool is_beside_weights = false;  // the other factor is constant
  bool is_scrambled = false;       // its last dimension does not stay one
  int views = 0;
};

struct Group {
  std::vector<TensorRef> members;  // newest first
  size_t reads = 0;
  int products = 0;
  int most_products = 1;
};

class Partitioner {
 public:
  explicit Partitioner(const Network& network) {
    for (const TensorRef& input : network.inputs) inputs_.insert(input.get());
    const std::vector<TensorRef> tensors = ancestors_of(network.outputs, [](const BuiltTensor&) { return false; });
    for (const TensorRef& tensor : tensors) classify(*tensor);
    for (const TensorRef& output : network.outputs) plain_.insert(output.get());
    std::for_each(tensors.rbegin(), tensors.rend(), [this](const TensorRef& tensor) { assign(tensor); });
    for (const TensorRef& tensor : tensors) choose_innermost(*tensor);
    for (const Group& group : groups_ | std::views::reverse) {
      result_.kernels.emplace_back(group.members.rbegin(), group.members.rend());
      order_dimensions(*group.members.front());
    }
  }

  Partition take() { return std::move(result_); }

 private:
  [[nodiscard]] bool is_constant(const BuiltTensor& tensor) const { return result_.constants.contains(&tensor); }

  [[nodiscard]] bool has_weights(const Product& product) const {
    return std::ranges::any_of(product.factors, [&](const Formula* factor) { return is_constant(*factor->tensor); });
  }

  void classify(const BuiltTensor& tensor) {
    std::vector<const Formula*>& reads = reads_[&tensor] = reads_of(tensor);
    std::erase_if(reads, [&](const Formula* read) { return is_constant(*read->tensor); });
    if (reads.empty() && !inputs_.contains(&tensor)) result_.constants.insert(&tensor);
  }

  [[nodiscard]] bool follows_maximum(const BuiltTensor& tensor, int depth) const {
    if (depth == 0 || as_product(tensor)) return false;
    return has_maximum(tensor) ? type_of(tensor).shape.back() == 1
                               : std::ranges::any_of(reads_.at(&tensor), [&](const Formula* read) {
                                   return !read->tensor->shape.empty() && follows_maximum(*read->tensor, depth - 1);
                                 });
  }

  /// A product by a number costs a contraction less than a pass of its own would.
  [[nodiscard]] bool only_scales(const BuiltTensor& tensor) const {
    const Formula& value = *tensor.value;
    const auto is_number = [](const FormulaRef& side) { return side->tensor && type_of(*side->tensor).count() == 1; };
    return value.kind == builder::FormulaKind::Binary && value.symbol == "*" && reads_.at(&tensor).size() == 1 &&
           std::ranges::any_of(value.operands, is_number);
  }

  bool can_join(const BuiltTensor& tensor, Group& group, const Use& use) const {
    if (group.members.size() >= kMostTensorsInAKernel || group.reads + reads_.at(&tensor).size() > kMostReadsInAKernel)
      return false;
    if (use.is_factor && !use.is_beside_weights && only_scales(tensor)) return true;
    if (use.is_scrambled) return false;
    if (!use.is_factor) return !as_product(tensor) || group.products < group.most_products;
    if (use.is_beside_weights || group.products > 1 || tensor.shape.empty() || !follows_maximum(tensor, kSoftmaxDepth))
      return false;
    group.most_products = 2;
    return true;
  }

  void assign(const TensorRef& tensor) {
    if (!tensor->value || is_constant(*tensor)) return;
    std::map<size_t, Use> uses = std::move(uses_[tensor.get()]);
    const Formula* moved = moved_element(*tensor);
    const auto is_short = [](const auto& entry) { return entry.second.views < kLongestRepeatedChain; };
    const bool joins =
        !plain_.contains(tensor.get()) &&
        (moved != nullptr ? std::ranges::all_of(uses, is_short)
                          : uses.size() == 1 && can_join(*tensor, groups_[uses.begin()->first], uses.begin()->second));
    if (!joins) {
      uses = {{groups_.size(), {}}};
      groups_.emplace_back();
    }
    // Merged dimensions cost nothing to read where they lie in their own order.
    if (moved != nullptr && divides(*moved)) plain_.insert(moved->tensor.get());
    const std::optional<Product> product = as_product(*tensor);
    for (const auto& [group, use] : uses) {
      groups_[group].members.push_back(tensor);
      groups_[group].reads += reads_.at(tensor.get()).size();
      groups_[group].products += product ? 1 : 0;
      Use passed = moved != nullptr || (use.is_factor && only_scales(*tensor)) ? use : Use();
      if (product) passed = {.is_factor = true, .is_beside_weights = has_weights(*product)};
      if (moved != nullptr) {
        ++passed.views;
        passed.is_scrambled = passed.is_scrambled || (!moved->operands.empty() && !keeps_last(*tensor, *moved));
      }
      for (const Formula* read : reads_.at(tensor.get())) {
        Use& all = uses_[read->tensor.get()][group];
        all = {all.is_factor || passed.is_factor, all.is_beside_weights || passed.is_beside_weights,
               all.is_scrambled || passed.is_scrambled, std::max(all.views, passed.views)};
      }
    }
  }

  static bool keeps_last(const BuiltTensor& view, const Formula& moved) {
    return moved.tensor->shape.back()->integer() == 1 ||
           (!view.shape.empty() && dimension_of(view, *moved.operands.back()) == view.shape.size() - 1);
  }

  /// A product's is the dimension that its weights give it, as the channels of a convolution. Others follow suit.
  void choose_innermost(const BuiltTensor& tensor) {
    if (!tensor.value || is_constant(tensor)) return;
    const std::optional<Product> product = as_product(tensor);
    if (product && is_constant(*product->factors[1]->tensor)) {
      if (const std::optional<size_t> across = across_in(tensor, *product))
        innermost_[&tensor] = dimension_of(tensor, *product->factors[1]->operands[*across]);
      return;
    }
    for (const Formula* read : reads_.at(&tensor)) {
      const std::optional<size_t> theirs = innermost_[read->tensor.get()];
      const bool is_moved = theirs && *theirs + 1 != read->operands.size() && !plain_.contains(read->tensor.get());
      if (is_moved && !innermost_[&tensor]) innermost_[&tensor] = dimension_of(tensor, *read->operands[*theirs]);
    }
  }

  void order_dimensions(const BuiltTensor& stored) {
    const std::optional<size_t> innermost = innermost_[&stored];
    if (!innermost || plain_.contains(&stored)) return;
    std::vector<size_t>& order = result_.orders[&stored];
    order.resize(stored.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](size_t dimension) { return dimension != innermost; });
  }

  std::unordered_set<const BuiltTensor*> inputs_;
  Partition result_;
  TensorMap<std::vector<const Formula*>> reads_;  // of what is not constant
  TensorMap<std::map<size_t, Use>> uses_;         // by group
  TensorMap<std::optional<size_t>> innermost_;
  std::unordered_set<const BuiltTensor*> plain_;  // stored, in their own order
  std::vector<Group> groups_;                     // the last to run first
};

}  // namespace

Partition partition(const Network& network) { return Partitioner(network).take(); }

}  // namespace tw::model
