#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "model/plan.h"
#include "onnx/file.h"

namespace tw::onnx {

using Feeds = std::map<std::string, model::HostTensor>;

/// How many plans a Model keeps. Each holds the memory of its intermediate tensors.
constexpr size_t kKeptPlans = 16;

/// A checked model for one target. Any thread may use it.
class Model {
 public:
  /// The plan for some inputs, and those in its order.
  struct Bound {
    std::shared_ptr<model::Plan> plan;
    std::vector<model::HostTensor> inputs;
  };

  Model(File file, KernelOptions options);

  /// Those that have an initializer may be left out.
  [[nodiscard]] const std::vector<Port>& inputs() const { return file_.graph.inputs; }
  [[nodiscard]] bool is_required(const Port& input) const { return !file_.graph.initializers.contains(input.name); }
  [[nodiscard]] const std::vector<Port>& outputs() const { return file_.graph.outputs; }

  /// Fails with `name`, `type` or `shape` for inputs that the model does not declare so.
  Bound bind(const Feeds& feeds);

  /// The inputs whose values some plan has depended on.
  [[nodiscard]] std::vector<std::string> pinned_inputs();

  /// Fails with `name`, as in "the model has no input 'x'", and lists those that it takes.
  [[noreturn]] void refuse_name(std::string_view what, const std::string& name) const;

 private:
  void check_feeds(const Feeds& feeds) const;
  [[nodiscard]] std::string key_of(const Feeds& feeds) const;

  File file_;
  Target target_;
  std::shared_ptr<model::PlanStore> store_;
  std::mutex mutex_;
  model::SharedConstants constants_;
  std::vector<std::string> pinned_;
  std::vector<std::pair<std::string, std::shared_ptr<model::Plan>>> plans_;  // the last used first
};

/// "f32[batch, 3, ?]".
std::string to_string(const Port& port);

}  // namespace tw::onnx
