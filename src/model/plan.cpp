#include "model/plan.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "compile/in_parallel.h"
#include "support/large_stack.h"
#include "support/stopwatch.h"

namespace tw::model {
namespace {

constexpr size_t kMostNamedNodes = 6;

template <typename Key, typename Shared, typename Make>
std::shared_ptr<Shared> find_or_make(std::mutex& mutex, std::map<Key, std::weak_ptr<Shared>>& known, const Key& key,
                                     const Make& make) {
  {
    const std::lock_guard lock(mutex);
    if (std::shared_ptr<Shared> found = known[key].lock()) return found;
  }
  std::shared_ptr<Shared> made = make();
  const std::lock_guard lock(mutex);
  if (std::has_single_bit(known.size())) std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  known[key] = made;
  return made;
}

}  // namespace

std::shared_ptr<const Kernel> PlanStore::kernel(const std::string& source) {
  return find_or_make(mutex_, kernels_, source,
                      [&] { return std::make_shared<const Kernel>(SourceFile{"<model>", source}, options_); });
}

std::shared_ptr<const PlanStore::Resident> PlanStore::resident(const Constant& constant, const graph::Place& place) {
  return find_or_make(mutex_, residents_, constant.serial(), [&] {
    const std::shared_ptr<const Block> block = constant.data();
    if (place.kind <= graph::Place::Kind::Simulator)
      return std::make_shared<Resident>(Resident{block, nullptr, block->data()});
    auto made = std::make_shared<Resident>(Resident{.space = graph::open_space(place)});
    made->data = made->space->allocate(constant.type().bytes(), "a constant of the model");
    made->space->upload(made->data, block->data(), constant.type().bytes());
    made->space->wait();
    return made;
  });
}

Plan::Plan(Steps steps, Target target, std::shared_ptr<PlanStore> store)
    : steps_(std::move(steps)),
      target_(std::move(target)),
      store_(std::move(store)),
      is_on_host_(target_.simulated || target_.kind == TargetKind::Cpu || target_.kind == TargetKind::Interpreter),
      arena_(plan_arena(steps_, is_on_host_)) {
  std::unordered_set<const Kernel*> seen;
  for (size_t step = 0; step < steps_.steps.size(); ++step) {
    for_step(step, [&] { kernels_.push_back(store_->kernel(steps_.steps[step].source)); });
    if (seen.insert(kernels_.back().get()).second) distinct_.push_back(step);
  }
}

Signature Plan::signature(size_t step) const {
  return {.passing = std::vector<GpuArgument>(steps_.steps[step].values.size())};
}

void Plan::for_step(size_t step, const std::function<void()>& action) const {
  try {
    action();
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    // The language's advice is of no use to one who did not write the kernel.
    if (diagnostic.code == Code::Index) diagnostic.hint = "mend the data that the index comes from";
    const std::vector<std::string>& nodes = steps_.steps[step].nodes;
    const size_t count = std::min(nodes.size(), kMostNamedNodes);
    diagnostic.message += fmt::format(", in the kernel of {}{}", fmt::join(std::span(nodes).first(count), ", "),
                                      nodes.empty()          ? "an output"
                                      : count < nodes.size() ? " and more"
                                                             : "");
    throw Error(std::move(diagnostic));
  }
}

void Plan::compile() {
  compile_in_parallel(distinct_.size(), [&](size_t position) {
    const size_t step = distinct_[position];
    for_step(step, [&] { static_cast<void>(kernel(step).specialize(signature(step))); });
  });
  std::vector<std::shared_ptr<const Specialization>> code;
  code.reserve(kernels_.size());
  for (size_t step = 0; step < kernels_.size(); ++step) code.push_back(kernel(step).specialize(signature(step)));
  code_ = std::move(code);
#ifdef __GLIBC__
  // What the compilers freed would otherwise lie beside the weights, which come next.
  malloc_trim(0);
#endif
}

void Plan::allocate() {
  const graph::Place place = graph::place_of(target_);
  addresses_.assign(steps_.values.size(), nullptr);
  constants_.assign(steps_.values.size(), nullptr);
  run_on_large_stack([&] {
    for (size_t value = 0; value < steps_.values.size(); ++value) {
      if (const ConstantRef& constant = steps_.values[value].constant)
        addresses_[value] = (constants_[value] = store_->resident(*constant, place))->data;
    }
  });
  std::unique_ptr<graph::Space> space = graph::open_space(place);
  constexpr std::string_view kPurpose = "the model's intermediate tensors";
  const bool has_addresses = place.kind != graph::Place::Kind::OpenCl;
  std::byte* next = has_addresses ? space->allocate(arena_.total_bytes(), kPurpose) : nullptr;
  std::vector<std::byte*> slots;
  slots.reserve(arena_.slot_bytes.size());
  for (const int64_t bytes : arena_.slot_bytes)
    slots.push_back(has_addresses ? std::exchange(next, next + bytes) : space->allocate(bytes, kPurpose));
  for (size_t value = 0; value < steps_.values.size(); ++value) {
    if (arena_.slot_of[value] < slots.size()) addresses_[value] = slots[arena_.slot_of[value]];
  }
  space_ = std::move(space);
}

void Plan::prepare() {
  const std::lock_guard lock(mutex_);
  make_ready();
}

void Plan::make_ready() {
  if (space_ && code_.size() == kernels_.size()) return;
  compile();
  if (!space_) allocate();
  std::vector<const Specialization*> all(code_.size());
  std::ranges::transform(code_, all.begin(), &std::shared_ptr<const Specialization>::get);
  space_->reserve(all);
}

void Plan::forget_code() {
  const std::lock_guard lock(mutex_);
  code_.clear();
  for (const size_t step : distinct_) kernel(step).forget_specializations();
}

void Plan::start(std::span<const HostTensor> inputs, std::span<std::byte* const> outputs) {
  make_ready();
  for (size_t input = 0; input < inputs.size(); ++input) {
    // No kernel writes a parameter.
    if (is_on_host_) addresses_[input] = const_cast<std::byte*>(inputs[input].data);
    if (!is_on_host_) space_->upload(addresses_[input], inputs[input].data, inputs[input].bytes());
  }
  for (size_t output = 0; output < outputs.size() && is_on_host_; ++output)
    addresses_[steps_.outputs[output]] = outputs[output];
}

void Plan::run_step(size_t step) {
  arguments_.clear();
  for (const size_t value : steps_.steps[step].values) arguments_.push_back(addresses_[value]);
  for_step(step, [this, step] { space_->run(*code_[step], arguments_); });
}

void Plan::run(std::span<const HostTensor> inputs, std::span<std::byte* const> outputs) {
  const std::lock_guard lock(mutex_);
  start(inputs, outputs);
  for (size_t step = 0; step < code_.size(); ++step) run_step(step);
  for (size_t output = 0; output < outputs.size() && !is_on_host_; ++output) {
    const size_t value = steps_.outputs[output];
    space_->download(outputs[output], addresses_[value], steps_.values[value].type.bytes());
  }
}

void Plan::run_aside(std::span<const HostTensor> inputs, const std::function<void(size_t)>& step) {
  std::vector<Block> blocks;
  std::vector<std::byte*> outputs;
  outputs.reserve(steps_.outputs.size());
  for (const size_t value : steps_.outputs)
    outputs.push_back(blocks.emplace_back(steps_.values[value].type.bytes(), "an output").data());
  const std::lock_guard lock(mutex_);
  start(inputs, outputs);
  for (size_t position = 0; position < code_.size(); ++position) step(position);
}

void Plan::inspect(std::span<const HostTensor> inputs, const Inspector& inspector) {
  run_aside(inputs, [&](size_t step) {
    run_step(step);
    std::vector<Block> copies;
    for (size_t at = 0; at < arguments_.size() && !is_on_host_; ++at) {
      const Value& value = steps_.values[steps_.steps[step].values[at]];
      std::byte* copy = copies.emplace_back(value.type.bytes(), "a copy of a tensor").data();
      // A constant lies in a space of its own.
      if (value.constant) std::copy_n(value.constant->data()->data(), value.type.bytes(), copy);
      if (!value.constant) space_->download(copy, arguments_[at], value.type.bytes());
      arguments_[at] = copy;
    }
    for_step(step, [&] { inspector(step, arguments_); });
  });
}

std::vector<double> Plan::time_steps(std::span<const HostTensor> inputs) {
  std::vector<double> times;
  times.reserve(kernels_.size());
  run_aside(inputs, [&](size_t step) {
    const Stopwatch time;
    run_step(step);
    space_->wait();
    times.push_back(time.seconds());
  });
  return times;
}

}  // namespace tw::model
