#include "model/folder.h"

#include <algorithm>
#include <bit>

#include "builder/source.h"
#include "compile/kernel.h"
#include "program/work.h"

namespace tw::model {
namespace {

/// The interpreter does this much in the time that a compile takes.
constexpr double kMostInterpretedWork = 200'000;
/// A longer chain is folded in parts, each of which the language's limits admit.
constexpr size_t kMostTensorsInAKernel = 500;

void compute(const std::string& source, const std::vector<ConstantRef>& parameters, std::optional<int> threads,
             std::byte* result) {
  std::vector<std::shared_ptr<const Block>> blocks;
  std::vector<std::byte*> data;
  data.reserve(parameters.size() + 1);
  for (const ConstantRef& parameter : parameters) data.push_back(blocks.emplace_back(parameter->data())->data());
  data.push_back(result);
  const SourceFile file{"<constant>", source};
  const auto interpreted = Kernel(file, {.target = "interp"}).specialize({});
  const Program& program = interpreted->program();
  const double work = count_work(program).operations + static_cast<double>(element_count(program.results.front()));
  (work <= kMostInterpretedWork ? interpreted : Kernel(file, {.threads = threads}).specialize({}))->run(data);
}

}  // namespace

ConstantRef SharedConstants::computed_by(const std::string& source, const std::vector<ConstantRef>& parameters,
                                         const TensorType& type, std::optional<int> threads) {
  std::string key = source;
  for (const ConstantRef& parameter : parameters) key.append(" ").append(std::to_string(parameter->serial()));
  if (ConstantRef found = known_[key].lock()) return found;
  // At each power of two, so that sweeping takes constant time for each entry.
  if (std::has_single_bit(known_.size()))
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  auto made =
      std::make_shared<const Constant>(type, [=](std::byte* result) { compute(source, parameters, threads, result); });
  known_[key] = made;
  return made;
}

void Folder::give(const TensorRef& tensor, ConstantRef constant) {
  known_[tensor.get()] = {tensor, std::move(constant)};
}

ConstantRef Folder::fold(const TensorRef& tensor) {
  if (knows(*tensor)) return known_.at(tensor.get()).second;
  const auto is_given = [this](const BuiltTensor& each) { return knows(each); };
  std::vector<TensorRef> tensors = ancestors_of({tensor}, is_given);
  if (std::ranges::count_if(tensors, [&](const TensorRef& each) { return !knows(*each); }) >
      std::ptrdiff_t{kMostTensorsInAKernel}) {
    for (size_t at = kMostTensorsInAKernel / 2; at + 1 < tensors.size(); at += kMostTensorsInAKernel / 2)
      fold(tensors[at]);
    tensors = ancestors_of({tensor}, is_given);
  }
  TensorMap<TensorRef> replacements;
  std::vector<TensorRef> placeholders;
  std::vector<ConstantRef> parameters;
  for (const TensorRef& each : tensors) {
    if (!knows(*each)) {
      ensure(each->value != nullptr, "a constant depends on an input");
      replacements[each.get()] = with_replacements(*each, replacements);
      continue;
    }
    parameters.push_back(known_.at(each.get()).second);
    replacements[each.get()] = placeholders.emplace_back(placeholder_of(type_of(*each)));
  }
  const std::string source = builder::kernel_source("fold", placeholders, {replacements.at(tensor.get())});
  ConstantRef folded = shared_.computed_by(source, parameters, type_of(*tensor), threads_);
  give(tensor, folded);
  return folded;
}

}  // namespace tw::model
