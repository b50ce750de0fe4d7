#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/description.h"

namespace tw::graph {

/// One kernel on whichever targets are asked for. It outlives plans, so that a new plan compiles only what is new.
class KernelFamily {
 public:
  explicit KernelFamily(KernelSource source);

  [[nodiscard]] const KernelSource& source() const { return source_; }
  [[nodiscard]] const KernelSignature& declaration() const { return unscheduled_.declaration(); }
  /// Needs no device, and fails as a call with this signature would on any.
  [[nodiscard]] const std::vector<TensorType>& result_types(const Signature& signature);
  [[nodiscard]] const Kernel& on(const std::string& target);

 private:
  KernelSource source_;
  Kernel unscheduled_;
  std::map<std::string, std::vector<TensorType>> result_types_;
  std::map<std::string, std::unique_ptr<Kernel>> targeted_;
};

class KernelFamilies {
 public:
  [[nodiscard]] KernelFamily& find(const KernelSource& source);

 private:
  std::map<std::string, std::unique_ptr<KernelFamily>> families_;
};

struct TypedTask {
  std::string name;
  KernelFamily* family = nullptr;
  Signature signature;
  std::vector<Operand> arguments;  // one for each parameter
  std::vector<std::string> results;
  std::vector<std::string> targets;

  /// The words with which its errors begin.
  [[nodiscard]] std::string introduction() const;
  /// The number that the parameter at `position` is given, in that parameter's type. Fails if that cannot hold it.
  [[nodiscard]] Scalar value_at(size_t position, const Description& description) const;
};

[[noreturn]] void fail_in(const std::string& introduction, const Error& error);

/// Runs `action`, and names the task in any error that leaves it.
template <typename Action>
decltype(auto) within(const TypedTask& task, const Action& action) {
  try {
    return with_source(task.family->source().source, action);
  } catch (const Error& error) {
    fail_in(task.introduction(), error);
  }
}

/// The types of a graph's buffers and the signatures of its tasks, found entry by entry.
class Typing {
 public:
  /// Takes all the entries that there are so far.
  Typing(const Description& description, KernelFamilies& families);

  /// These change nothing if they fail.
  void add_task(const Task& task);
  void check_swaps(const Swaps& swaps) const;

  [[nodiscard]] const std::vector<TypedTask>& tasks() const { return tasks_; }
  /// Null unless the name is bound to an array, or a task writes it.
  [[nodiscard]] const TensorType* find(const std::string& buffer) const;
  /// Whether a kernel was chosen by the value of this scalar.
  [[nodiscard]] bool shapes_a_kernel(const std::string& scalar) const { return shaping_.contains(scalar); }
  [[nodiscard]] bool is_written(const std::string& buffer) const { return written_.contains(buffer); }
  /// `name`, with a number after it if a task has it already.
  [[nodiscard]] std::string unused_task_name(const std::string& name);

  /// Fails with `name`, after `lead`, suggesting a known name.
  [[noreturn]] void fail_unknown(const std::string& lead, const std::string& name) const;

 private:
  [[nodiscard]] OperandType type_of(const Operand& operand, const Task& task) const;
  void check_result(const std::string& buffer, const std::string& result, const TensorType& type) const;

  const Description& description_;
  KernelFamilies& families_;
  std::vector<TypedTask> tasks_;
  std::map<std::string, TensorType> written_;
  std::map<std::string, int> task_names_;  // each with the lowest number that may be free after it
  std::set<std::string> shaping_;
};

}  // namespace tw::graph
