#include "export/from_model.h"

#include <fmt/core.h>

#include <algorithm>

#include "compile/in_parallel.h"
#include "export/compile.h"
#include "support/integer.h"
#include "support/phrases.h"

namespace tw {
namespace {

using exported::Place;
using exported::Region;
using Role = ExportedFunction::Role;

Place add_argument(ExportedFunction& function, const std::string& name, Role role, const model::TensorType& tensor) {
  std::vector<Expr> shape(tensor.shape.size());
  std::ranges::transform(tensor.shape, shape.begin(), index_constant);
  function.arguments.push_back({name, role, tensor.type, std::move(shape)});
  return {Region::Argument, std::ssize(function.arguments) - 1};
}

int64_t constant_room(int64_t bytes) { return round_up(bytes, kCacheLineBytes); }

Place add_constant(ExportedFunction& function, const std::byte* data, int64_t bytes) {
  const int64_t offset = std::ssize(function.constants);
  function.constants.append(reinterpret_cast<const char*>(data), static_cast<size_t>(bytes));
  function.constants.resize(static_cast<size_t>(offset + constant_room(bytes)));
  return {Region::Constants, offset};
}

/// The places of constants and of intermediate tensors.
std::vector<Place> place_values(const model::Steps& steps, ExportedFunction& function) {
  const model::ArenaPlan arena = plan_arena(steps, true);
  std::vector<int64_t> slot_starts;
  for (const int64_t bytes : arena.slot_bytes) {
    slot_starts.push_back(function.arena_bytes);
    function.arena_bytes = saturating_add(function.arena_bytes, round_up(bytes, kGpuScratchAlignment));
  }
  int64_t constant_bytes = 0;
  for (const model::Value& value : steps.values) {
    if (value.constant) constant_bytes = saturating_add(constant_bytes, value.type.bytes());
  }
  require_memory(constant_bytes, "the model's weights");
  function.constants.reserve(static_cast<size_t>(constant_bytes) + steps.values.size() * kCacheLineBytes);

  std::vector<Place> places(steps.values.size());
  for (size_t at = 0; at < places.size(); ++at) {
    const model::Value& value = steps.values[at];
    if (value.constant) places[at] = add_constant(function, value.constant->data()->data(), value.type.bytes());
    if (arena.slot_of[at] < slot_starts.size()) places[at] = {Region::Arena, slot_starts[arena.slot_of[at]]};
  }
  return places;
}

/// A model's scalar inputs reach a GPU by value, and the other tensors of rank 0 by their address.
Signature signature_of(const model::Step& step, const std::vector<Place>& places, const ExportedFunction& function) {
  Signature signature;
  for (const size_t value : step.values) {
    const Place& place = places[value];
    signature.passing.push_back(
        {.by_value = place.region == Region::Argument &&
                     function.arguments[static_cast<size_t>(place.position)].role == Role::Value});
  }
  return signature;
}

/// Gives the first step of each kernel.
std::vector<size_t> add_steps(const model::Plan& plan, const std::vector<Place>& places, ExportedFunction& function) {
  std::map<std::pair<const Kernel*, std::vector<bool>>, size_t> kernels;
  std::vector<size_t> firsts;
  for (size_t at = 0; at < plan.steps().steps.size(); ++at) {
    const model::Step& step = plan.steps().steps[at];
    std::vector<bool> by_value;
    for (const GpuArgument& passing : signature_of(step, places, function).passing)
      by_value.push_back(passing.by_value);
    const auto [kernel, is_new] = kernels.try_emplace({&plan.kernel(at), by_value}, firsts.size());
    if (is_new) firsts.push_back(at);
    ExportedFunction::Step& own = function.steps.emplace_back();
    own.kernel = kernel->second;
    for (const size_t value : step.values) own.places.push_back(places[value]);
    if (!step.nodes.empty()) own.origin = printable(", in the kernel of " + step.nodes.front());
  }
  return firsts;
}

void compile_steps(const model::Plan& plan, const std::vector<Place>& places, const LibraryTargets& targets,
                   ExportedFunction& function) {
  const std::vector<size_t> distinct = add_steps(plan, places, function);
  for (const Target& target : targets.all)
    function.variants.push_back({.target = target, .kernels = std::vector<ExportedFunction::Kernel>(distinct.size())});
  const RecordStore records(plan.options().records);
  compile_in_parallel(distinct.size() * targets.all.size(), [&](size_t at) {
    ExportedFunction::Variant& variant = function.variants[at / distinct.size()];
    const size_t step = distinct[at % distinct.size()];
    plan.for_step(step, [&] {
      const Signature signature = signature_of(plan.steps().steps[step], places, function);
      variant.kernels[at % distinct.size()] =
          compile_exported(*plan.kernel(step).program(signature), signature.passing,
                           compile_options(plan.options(), variant.target), records);
    });
  });
}

onnx::Model::Bound bind(onnx::Model& model, const onnx::Feeds& feeds, const std::vector<std::string>& made_up) {
  try {
    return model.bind(feeds);
  } catch (const Error& error) {
    const auto integer =
        std::ranges::find_if(made_up, [&](const auto& name) { return is_integer(feeds.at(name).type); });
    if (error.code() != Code::Shape || integer == made_up.end()) throw;
    Diagnostic diagnostic = error.diagnostic();
    diagnostic.hint =
        printable(fmt::format("if an input's values decide a shape, give them: --input {}=FILE.npy", *integer));
    throw Error(std::move(diagnostic));
  }
}

}  // namespace

ExportedFunction export_model(onnx::Model& model, const onnx::Feeds& feeds, const std::vector<std::string>& made_up,
                              const LibraryTargets& targets) {
  const onnx::Model::Bound bound = bind(model, feeds, made_up);
  const std::vector<std::string> pinned = model.pinned_inputs();
  for (const std::string& name : pinned) {
    if (std::ranges::count(made_up, name) == 0) continue;
    fail(Code::Shape,
         printable(fmt::format("the values of the input '{}' decide a shape, so a library must fix them", name)), {},
         printable(fmt::format("give them with --input {}=FILE.npy", name)));
  }
  const model::Plan& plan = *bound.plan;
  const model::Steps& steps = plan.steps();
  ExportedFunction function{.name = "run"};
  std::vector<Place> places = place_values(steps, function);
  for (const onnx::Port& port : model.inputs()) {
    const auto feed = feeds.find(port.name);
    const bool is_built_in = feed == feeds.end() || std::ranges::count(pinned, port.name) > 0;
    if (is_built_in) function.built_in_inputs.push_back(port.name);
    if (feed == feeds.end()) continue;
    const model::HostTensor& tensor = feed->second;
    places[static_cast<size_t>(std::distance(feeds.begin(), feed))] =
        is_built_in ? add_constant(function, tensor.data, tensor.bytes())
                    : add_argument(function, port.name, tensor.shape.empty() ? Role::Value : Role::Input, tensor);
  }
  for (size_t at = 0; at < steps.outputs.size(); ++at) {
    const size_t value = steps.outputs[at];
    places[value] = add_argument(function, model.outputs()[at].name, Role::Result, steps.values[value].type);
  }
  compile_steps(plan, places, targets, function);
  return function;
}

}  // namespace tw
