#include "graph/typing.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "api/numbers.h"
#include "compile/call_checks.h"
#include "compile/signature.h"
#include "lang/hints.h"

namespace tw::graph {
namespace {

std::string key_of(const KernelSource& kernel) {
  const KernelOptions& options = kernel.options;
  std::string key;
  for (const std::string& part :
       {kernel.source.name, kernel.source.text, options.kernel.value_or(""), kernel.has_target ? options.target : "",
        options.schedule ? "+" + options.schedule->text : "", options.tile.value_or(""),
        fmt::format("{} {}", options.threads.value_or(0), static_cast<int>(options.precision))}) {
    key += fmt::format("{}:{}", part.size(), part);
  }
  return key;
}

/// An argument as `type_for_number` reads it.
struct GivenType {
  ScalarType type;
  const Number* number;  // null for a tensor
};

std::vector<Argument> describe_arguments(const KernelSignature& kernel, std::span<const OperandType> types) {
  std::vector<GivenType> given;
  for (const OperandType& type : types) {
    const auto* number = std::get_if<Number>(&type);
    given.push_back({number != nullptr ? number->type : std::get<TensorType>(type).element, number});
  }
  const auto is_number = [](GivenType each) { return each.number != nullptr; };
  const auto authority = [](GivenType each) {
    return std::tuple(number_kind(each.type), !each.number->is_weak, bytes_of(each.type));
  };
  std::vector<Argument> arguments;
  for (size_t position = 0; position < types.size(); ++position) {
    if (const auto* tensor = std::get_if<TensorType>(&types[position])) {
      arguments.push_back({tensor->element, ArgumentLayout{tensor->shape, {}}});
    } else {
      arguments.push_back({type_for_number(kernel, given, position, is_number, authority), ArgumentLayout{}});
    }
  }
  return arguments;
}

/// A result may take the name of an input, since the graph gives it other memory. Nothing else that is written may.
void require_distinct(const TypedTask& task) {
  const auto fail_twice = [](const std::string& name) {
    fail(Code::Shape, fmt::format("'{}' is written, and is passed twice", name), {},
         "to update a buffer in place, pass it once, as an inout");
  };
  const auto passes = [&](const std::string& name) {
    return std::ranges::count_if(task.arguments, [&](const Operand& argument) {
      return std::holds_alternative<std::string>(argument) && std::get<std::string>(argument) == name;
    });
  };
  for (size_t position = 0; position < task.arguments.size(); ++position) {
    if (!task.family->declaration().parameters[position].inout) continue;
    const auto& name = std::get<std::string>(task.arguments[position]);
    if (passes(name) + std::ranges::count(task.results, name) > 1) fail_twice(name);
  }
  for (const std::string& name : task.results) {
    if (std::ranges::count(task.results, name) > 1) fail_twice(name);
  }
}

}  // namespace

KernelFamily::KernelFamily(KernelSource source)
    : source_(std::move(source)),
      unscheduled_(source_.source, {.kernel = source_.options.kernel, .target = "interp"}) {}

const std::vector<TensorType>& KernelFamily::result_types(const Signature& signature) {
  const std::string key = tw::key_of(resolve(declaration(), signature));
  if (!result_types_.contains(key)) {
    const std::shared_ptr<const Program> program = unscheduled_.program(signature);
    std::vector<TensorType>& types = result_types_[key];
    for (const Buffer& result : program->results) types.push_back({result->type, extents_of(result)});
  }
  return result_types_.at(key);
}

const Kernel& KernelFamily::on(const std::string& target) {
  if (!targeted_.contains(target)) {
    KernelOptions options = source_.options;
    options.target = target;
    options.dynamic.clear();
    targeted_.emplace(target, std::make_unique<Kernel>(source_.source, std::move(options)));
  }
  return *targeted_.at(target);
}

KernelFamily& KernelFamilies::find(const KernelSource& source) {
  std::unique_ptr<KernelFamily>& family = families_[key_of(source)];
  if (!family) family = std::make_unique<KernelFamily>(source);
  return *family;
}

std::string TypedTask::introduction() const {
  const std::vector<ParameterSignature>& parameters = family->declaration().parameters;
  std::vector<std::string> pairs;
  for (size_t position = 0; arguments.size() == parameters.size() && position < arguments.size(); ++position) {
    if (const auto* buffer = std::get_if<std::string>(&arguments[position])) {
      pairs.push_back(fmt::format("{} = '{}'", parameters[position].name, *buffer));
    }
  }
  return pairs.empty() ? fmt::format("task '{}'", name) : fmt::format("task '{}' ({})", name, fmt::join(pairs, ", "));
}

Scalar TypedTask::value_at(size_t position, const Description& description) const {
  const auto* scalar = std::get_if<std::string>(&arguments[position]);
  const Number& number = scalar != nullptr ? description.numbers.at(*scalar) : std::get<Number>(arguments[position]);
  const ParameterSignature& parameter = family->declaration().parameters[position];
  const ScalarType type = *signature.arguments[position].type;
  require_takes_number(parameter, type, number.type, name_of(number.type), "bind its name to an array of rank 0");
  if (is_float(number.type)) return round_real(type, number.value.real());
  if (is_integer(type) && !fits({number.type, number.value}, type)) fail_number_range(parameter, type);
  return cast_scalar(type, number.type, number.value);
}

void fail_in(const std::string& introduction, const Error& error) {
  Diagnostic diagnostic = error.diagnostic();
  diagnostic.message = fmt::format("{}: {}", introduction, diagnostic.message);
  throw Error(std::move(diagnostic));
}

Typing::Typing(const Description& description, KernelFamilies& families)
    : description_(description), families_(families) {
  std::vector<const RepeatBegin*> open;
  for (const Entry& entry : description.entries) {
    if (const auto* task = std::get_if<Task>(&entry)) {
      add_task(*task);
    } else if (const auto* begin = std::get_if<RepeatBegin>(&entry)) {
      open.push_back(begin);
    } else {
      check_swaps(open.back()->swaps);
      open.pop_back();
    }
  }
}

const TensorType* Typing::find(const std::string& buffer) const {
  if (const auto bound = description_.arrays.find(buffer); bound != description_.arrays.end()) {
    return &bound->second->type;
  }
  const auto written = written_.find(buffer);
  return written == written_.end() ? nullptr : &written->second;
}

std::string Typing::unused_task_name(const std::string& name) {
  const auto taken = task_names_.find(name);
  if (taken == task_names_.end()) return name;
  while (task_names_.contains(fmt::format("{}#{}", name, taken->second))) ++taken->second;
  return fmt::format("{}#{}", name, taken->second);
}

void Typing::fail_unknown(const std::string& lead, const std::string& name) const {
  std::vector<std::string_view> known;
  known.reserve(description_.arrays.size() + description_.numbers.size() + written_.size());
  for (const auto& [other, array] : description_.arrays) known.emplace_back(other);
  for (const auto& [other, number] : description_.numbers) known.emplace_back(other);
  for (const auto& [other, type] : written_) known.emplace_back(other);
  const std::string guess = lang::spelling_hint(name, known);
  fail(Code::Name, fmt::format("{} '{}', which is not bound, and which no earlier task writes", lead, name), {},
       guess.empty() ? "bind it first, or add the task that writes it first" : guess);
}

OperandType Typing::type_of(const Operand& operand, const Task& task) const {
  const auto* name = std::get_if<std::string>(&operand);
  if (name == nullptr) return std::get<Number>(operand);
  if (const auto number = description_.numbers.find(*name); number != description_.numbers.end()) return number->second;
  if (const TensorType* type = find(*name)) return *type;
  fail_unknown(fmt::format("task '{}' reads", task.name), *name);
}

void Typing::check_result(const std::string& buffer, const std::string& result, const TensorType& type) const {
  if (description_.numbers.contains(buffer)) {
    fail(Code::Type, fmt::format("its result '{}' goes to '{}', which is bound to a number", result, buffer), {},
         "use another name, or bind this one to an array of rank 0");
  }
  const TensorType* known = find(buffer);
  if (known == nullptr || *known == type) return;
  fail(known->element == type.element ? Code::Shape : Code::Type,
       fmt::format("its result '{}' is {}, but the buffer '{}' is {}", result, to_string(type), buffer,
                   to_string(*known)),
       {}, "a buffer has one type and one shape: give the result another name, or bind an array that matches");
}

void Typing::add_task(const Task& task) {
  std::vector<OperandType> given;
  given.reserve(task.arguments.size());
  for (const Operand& argument : task.arguments) given.push_back(type_of(argument, task));
  const KernelChoice choice = task.choose_kernel(task.name, given);
  TypedTask typed{.name = task.name, .family = &families_.find(choice.kernel), .results = task.results};
  typed.targets = task.targets;
  if (task.targets.empty()) {
    typed.targets = choice.kernel.has_target ? std::vector{choice.kernel.options.target} : description_.targets;
  }

  std::vector<OperandType> types;
  std::vector<bool> is_passed(given.size());
  for (size_t at = 0; at < (choice.arguments ? choice.arguments->size() : given.size()); ++at) {
    if (const auto* number = choice.arguments ? std::get_if<Number>(&(*choice.arguments)[at]) : nullptr) {
      typed.arguments.emplace_back(*number);
      types.emplace_back(*number);
      continue;
    }
    const size_t position = choice.arguments ? std::get<size_t>((*choice.arguments)[at]) : at;
    typed.arguments.push_back(task.arguments.at(position));
    types.push_back(given[position]);
    is_passed[position] = true;
  }

  const KernelSignature& kernel = typed.family->declaration();
  const std::vector<TensorType> results = within(typed, [&] {
    require_argument_count(kernel, types.size());
    require_result_count(kernel, task.results.size(), "name a buffer for each result");
    typed.signature = {.arguments = describe_arguments(kernel, types), .sizes = choice.sizes};
    typed.signature.passing.resize(types.size() + task.results.size());
    for (size_t position = 0; position < types.size(); ++position) {
      if (!std::holds_alternative<Number>(types[position])) continue;
      typed.signature.passing[position].by_value = true;
      static_cast<void>(typed.value_at(position, description_));
    }
    require_distinct(typed);
    const std::vector<TensorType>& made = typed.family->result_types(typed.signature);
    for (size_t at = 0; at < made.size(); ++at) check_result(task.results[at], kernel.results[at], made[at]);
    return made;
  });

  for (size_t position = 0; position < given.size(); ++position) {
    const auto* name = std::get_if<std::string>(&task.arguments[position]);
    if (name != nullptr && !is_passed[position]) shaping_.insert(*name);
  }
  for (size_t at = 0; at < results.size(); ++at) written_.emplace(task.results[at], results[at]);
  task_names_.emplace(task.name, 2);
  tasks_.push_back(std::move(typed));
}

void Typing::check_swaps(const Swaps& swaps) const {
  for (const auto& [first, second] : swaps) {
    for (const std::string& name : {first, second}) {
      if (description_.numbers.contains(name)) {
        fail(Code::Type, fmt::format("a repeat swaps '{}', which is bound to a number", name), {},
             "only buffers are swapped: bind it to an array of rank 0");
      }
      if (find(name) == nullptr) fail_unknown("a repeat swaps", name);
    }
    if (first == second) fail(Code::Name, fmt::format("a repeat swaps '{}' with itself", first));
    const TensorType& type = *find(first);
    const TensorType& other = *find(second);
    if (type == other) continue;
    fail(type.element == other.element ? Code::Shape : Code::Type,
         fmt::format("a repeat swaps '{}', which is {}, with '{}', which is {}", first, to_string(type), second,
                     to_string(other)),
         {}, "swapped buffers have one type and one shape");
  }
}

}  // namespace tw::graph
