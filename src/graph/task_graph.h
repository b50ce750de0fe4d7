#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/description.h"
#include "runtime/memory.h"
#include "tilewright/graph.h"

namespace tw::graph {

/// The engine behind `tw.Graph` and `tilewright::Graph`, whose methods these are: see docs/graphs.md. One thread at a
/// time may use it, and a second is refused. A method that fails leaves it usable.
class TaskGraph {
 public:
  struct Copy {
    TensorType type;
    Block memory;
  };

  explicit TaskGraph(std::vector<std::string> targets);
  ~TaskGraph();
  TaskGraph(const TaskGraph&) = delete;
  TaskGraph& operator=(const TaskGraph&) = delete;
  TaskGraph(TaskGraph&&) = delete;
  TaskGraph& operator=(TaskGraph&&) = delete;

  /// The memory of a State is copied. Any other must last until the name is bound again, or the graph ends.
  void bind(const std::string& name, HostArray array);
  void bind(const std::string& name, Number number);
  void keep(const std::string& name);

  /// A number is added to its name if another task has that.
  void add_task(Task task);
  void begin_repeat(RepeatBegin repeat);
  /// If this fails, the repeat is still open.
  void end_repeat();
  /// Drops the open repeat and all that is in it.
  void cancel_repeat();

  void warm_up();
  /// `poll` is called now and then in a long repeat, and stops it by throwing.
  void run(const std::function<void()>& poll);
  tilewright::Profile profile(const std::function<void()>& poll);
  Copy read(const std::string& name);

  [[nodiscard]] tilewright::Transfers transfers() const;
  std::string plan(bool with_source);
  std::string dot();

 private:
  struct State;
  class Turn;

  std::unique_ptr<State> state_;
  mutable std::atomic<bool> is_busy_ = false;
};

}  // namespace tw::graph
