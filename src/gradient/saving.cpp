#include "gradient/saving.h"

#include <algorithm>
#include <ranges>

#include "gradient/stages.h"

namespace tw::gradient {
namespace {

bool is_dear(const Step& step) { return contains(step.value, Op::Reduce) || !step.additions.empty(); }

bool has_products(const Step& step) { return std::ranges::any_of(collect(step.value, Op::Reduce), is_sum_of_products); }

bool reads_any(const Step& step, const BufferSet& tensors) {
  return std::ranges::any_of(tensors_read(step), [&](const Buffer& tensor) { return tensors.contains(tensor); });
}

/// Scores that a product gives to a softmax, and all that follows from them up to the next product.
BufferSet find_fleeting(const Steps& steps, const BufferSet& shifts) {
  BufferSet shifted;
  BufferSet fleeting;
  for (const Step& step : steps | std::views::reverse) {
    if (shifted.contains(step.tensor) && has_products(step)) fleeting.insert(step.tensor);
    if (shifts.contains(step.tensor) || (shifted.contains(step.tensor) && !is_dear(step))) {
      for (const Buffer& tensor : tensors_read(step)) shifted.insert(tensor);
    }
  }
  for (const Step& step : steps) {
    if (!has_products(step) && reads_any(step, fleeting)) fleeting.insert(step.tensor);
  }
  return fleeting;
}

/// Whether keeping the step's tensor lets go of several others as large, as the sum of a residual connection does.
bool frees_memory(const Step& step, const Steps& repeated, const BufferSet& needed) {
  return std::ranges::count_if(tensors_read(step),
                               [&](const Buffer& tensor) {
                                 const auto is_reader = [&](const Step& other) { return reads_any(other, {tensor}); };
                                 return tensor->shape.size() == step.indices.size() && !needed.contains(tensor) &&
                                        std::ranges::count(repeated, tensor, &Step::tensor) == 0 &&
                                        std::ranges::count_if(repeated, is_reader) == 1;
                               }) > 1 &&
         is_small_to_store(step.value, nest_of(step));
}

}  // namespace

std::vector<Buffer> choose_saved(const PureKernel& kernel, const BufferSet& needed, const BufferSet& shifts) {
  const BufferSet results(kernel.results.begin(), kernel.results.end());
  const BufferSet fleeting = find_fleeting(kernel.steps, shifts);
  BufferSet given = results;
  for (const Step& step : kernel.steps) {
    if (is_dear(step) && !fleeting.contains(step.tensor)) given.insert(step.tensor);
  }
  Steps repeated = steps_for(kernel.steps, needed, given);
  for (const Step& step : kernel.steps) {
    const bool is_repeated = std::ranges::count(repeated, step.tensor, &Step::tensor) > 0;
    if (is_repeated && !fleeting.contains(step.tensor) && frees_memory(step, repeated, needed)) {
      given.insert(step.tensor);
      repeated = steps_for(kernel.steps, needed, given);
    }
  }
  std::vector<Buffer> saved;
  for (const Step& step : kernel.steps) {
    if (!given.contains(step.tensor) || results.contains(step.tensor)) continue;
    const auto is_reader = [&](const Step& other) { return reads_any(other, {step.tensor}); };
    const auto readers = std::ranges::count_if(repeated, is_reader);
    const auto reader = std::ranges::find_if(repeated, is_reader);
    // Keeping the one map that follows a reduction lets it stay that reduction's epilogue.
    if (!needed.contains(step.tensor) && readers == 1 && reader->tensor->shape == step.tensor->shape) {
      given.insert(reader->tensor);
      repeated = steps_for(kernel.steps, needed, given);
    } else if (needed.contains(step.tensor) || readers > 0) {
      saved.push_back(step.tensor);
    }
  }
  return saved;
}

Steps steps_for(const Steps& steps, BufferSet needed, const BufferSet& given) {
  Steps kept;
  for (const Step& step : steps | std::views::reverse) {
    if (!needed.contains(step.tensor) || given.contains(step.tensor)) continue;
    for (const Buffer& tensor : tensors_read(step)) needed.insert(tensor);
    kept.push_back(step);
  }
  std::ranges::reverse(kept);
  return kept;
}

BufferSet tensors_read(const Steps& steps) {
  BufferSet tensors;
  for (const Step& step : steps) {
    for (const Buffer& tensor : tensors_read(step)) tensors.insert(tensor);
  }
  return tensors;
}

}  // namespace tw::gradient
