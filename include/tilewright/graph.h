#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "tilewright/kernel.h"

// Task graphs: see docs/graphs.md. Every failure is a tilewright::Error, and leaves the graph usable.
namespace tilewright {

/// Copies between the host's memory and a device's.
struct Transfers {
  int64_t uploads = 0;
  int64_t downloads = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;

  bool operator==(const Transfers&) const = default;
};

/// Where the time of one run went.
struct Profile {
  /// The totals of one task, or of one kind of work on one buffer.
  struct Row {
    /// "task", "upload" or "download"; or, on the host, "compare" or "copy".
    std::string kind;
    std::string name;
    std::string target;
    int64_t count = 0;
    int64_t bytes = 0;
    double seconds = 0;
  };

  double seconds = 0;
  Transfers transfers;
  std::vector<Row> rows;
  /// The rows, for people.
  std::string table;
  /// JSON for chrome://tracing and Perfetto.
  std::string trace;
};

/// Kernels chained over named buffers, each on any device. The graph moves the data. Copies of a Graph are the same
/// graph, which one thread at a time may use.
class Graph {
 public:
  /// One target; or several, or "fastest" for all that are present, which are tried.
  class Targets {
   public:
    Targets() = default;
    Targets(const char* target) : names_{target} {}
    Targets(std::string target) : names_{std::move(target)} {}
    Targets(std::initializer_list<std::string> targets) : names_(targets) {}
    Targets(std::vector<std::string> targets) : names_(std::move(targets)) {}

   private:
    friend class Graph;
    std::vector<std::string> names_;
  };

  /// A name, or a number.
  class Operand {
   public:
    Operand(const char* name) : name_(name) {}
    Operand(std::string name) : name_(std::move(name)) {}
    template <Element T>
    Operand(T number) : number_(number) {}

   private:
    friend class Graph;
    std::string name_;
    std::optional<Argument> number_;
  };

  // NOLINTBEGIN(readability-redundant-member-init): without them, GCC warns of each member that a caller leaves out
  struct TaskOptions {
    /// By default the kernel's own, or else the graph's.
    Targets target{};
    /// For plans, profiles and errors. By default the kernel's.
    std::optional<std::string> name = std::nullopt;
    Sizes sizes{};
  };
  // NOLINTEND(readability-redundant-member-init)

  struct Swap {
    std::string first;
    std::string second;
  };

  Graph() : Graph(Targets()) {}
  /// For tasks whose kernel has no target. By default it is "cpu".
  explicit Graph(Targets target);
  // Moving copies, so that no Graph is ever empty.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  ~Graph() = default;

  /// Names a number, an Array, or the caller's memory, which must last for as long as the name is bound to it. A run
  /// sees any change made to it before, and leaves in it what the graph wrote.
  void bind(const std::string& name, const Argument& value);
  /// The same for memory that will not change, and so is not compared at each run.
  void constant(const std::string& name, const View& array);
  /// A temporary container would be gone before the run: `keep` copies one.
  template <Elements Container>
    requires(!std::ranges::borrowed_range<Container>)
  void bind(const std::string& name, Container&& elements) = delete;
  template <Elements Container>
    requires(!std::ranges::borrowed_range<Container>)
  void constant(const std::string& name, Container&& elements) = delete;
  /// Copies `initial` to a buffer of the graph's own, which lasts from run to run and stays on its device until `read`.
  void keep(const std::string& name, const View& initial);
  /// Lets `read` have an intermediate buffer.
  void keep(const std::string& name);

  /// Adds a call, with a buffer for each result.
  void task(const Kernel& kernel, const std::vector<Operand>& arguments, const std::vector<std::string>& out = {});
  void task(const Kernel& kernel, const std::vector<Operand>& arguments, const std::vector<std::string>& out,
            const TaskOptions& options);
  /// Calls `body` once. The tasks that it adds run `count` times, and after each turn each pair trades contents.
  void repeat(const Operand& count, const std::vector<Swap>& swap, const std::function<void()>& body);
  void repeat(const Operand& count, const std::function<void()>& body) { repeat(count, {}, body); }

  /// Checks, compiles and allocates, which the first run would otherwise do. It changes no data.
  void warm_up();
  void run();
  /// Runs once, and times every step.
  Profile profile();
  /// A copy of what a buffer holds.
  [[nodiscard]] Array read(const std::string& name);

  /// All so far.
  [[nodiscard]] Transfers transfers() const;
  /// The buffers, tasks, transfers and grids, and on request the generated source.
  [[nodiscard]] std::string plan(bool source = false);
  /// The same for Graphviz.
  [[nodiscard]] std::string dot();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tilewright
