#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/space.h"
#include "graph/typing.h"

// What a graph does in a run, with its kernels compiled and no memory taken yet.
namespace tw::graph {

/// A bit for each of `Plan::spaces`.
using SpaceSet = uint64_t;
constexpr size_t kHost = 0;
constexpr size_t kMostSpaces = 64;
constexpr SpaceSet only(size_t space) { return SpaceSet{1} << space; }

enum class Direction : uint8_t { Upload, Download };

/// The one rule for transfers, which runs and forecasts share. `current` says where a buffer's contents are, and is not
/// empty. They go only where they are missing, and from one device to another through the host.
template <typename Copy>
void bring(SpaceSet& current, size_t space, const Copy& copy) {
  if ((current & only(space)) != 0) return;
  if ((current & only(kHost)) == 0) {
    copy(Direction::Download, static_cast<size_t>(std::countr_zero(current)));
    current |= only(kHost);
  }
  if (space != kHost) copy(Direction::Upload, space);
  current |= only(space);
}

/// The first three are as in HostArray. A Result lasts until the next run, and an Intermediate to its last use.
enum class Role : uint8_t { Bound, Constant, State, Result, Intermediate };

struct PlannedBuffer {
  std::string name;
  TensorType type;
  Role role = Role::Intermediate;
  bool is_hidden = false;       // it takes a result that replaces an input of the same task
  std::string changer;          // the first task that writes it or repeat that swaps it, in words; or empty
  bool is_overwritten = false;  // in every run, before anything looks at it
  bool is_in_place = false;     // its array is its memory on the host. Otherwise the graph has a dense copy
  std::vector<std::optional<size_t>> blocks;  // for each space

  [[nodiscard]] bool has_array() const { return role <= Role::State; }
};

/// What a parameter or a result is given.
struct Use {
  std::optional<size_t> buffer;  // absent for a number
  bool reads = false;
  bool writes = false;
};

/// How a task fared on a device that was tried.
struct Trial {
  std::string target;
  std::string refusal;      // empty if it ran
  double task_seconds = 0;  // of one call
  double run_seconds = 0;   // expected of the whole graph with the task here, transfers included
};

struct PlannedTask {
  TypedTask typed;
  std::vector<Use> uses;      // the parameters, then the results
  std::vector<size_t> after;  // the tasks in the same stretch of the graph for which it must wait
  std::vector<Trial> trials;
  const Kernel* kernel = nullptr;
  std::shared_ptr<const Specialization> code;
  size_t space = kHost;

  [[nodiscard]] const std::string& target() const { return kernel->options().target.spelling; }
};

struct Step;

struct TaskStep {
  size_t task = 0;
};

struct SwapStep {
  size_t first = 0;
  size_t second = 0;
};

struct Need {
  size_t buffer = 0;
  size_t space = kHost;
};

/// A repeat, or a stretch of tasks that is replayed as one.
struct LoopStep {
  size_t number = 0;  // its place in `Plan::counts`
  bool is_stretch = false;
  std::vector<Step> body;
  std::vector<Need> needs;   // what the first turn would fetch, which is fetched before it
  int64_t replay_turns = 0;  // in one recording; 0 if there is none
  size_t replay_space = kHost;
};

struct Step {
  std::variant<TaskStep, SwapStep, LoopStep> node;
};

struct PlannedBlock {
  size_t space = kHost;
  int64_t bytes = 0;
  std::vector<size_t> buffers;  // that take turns in it
};

struct Plan {
  std::vector<Place> spaces;
  std::vector<PlannedBuffer> buffers;
  std::vector<PlannedTask> tasks;
  std::vector<Step> steps;
  std::vector<Count> counts;
  std::vector<PlannedBlock> blocks;

  [[nodiscard]] std::optional<size_t> find_buffer(const std::string& name) const;
  /// Adds it if it is new.
  size_t space_of(const Target& target);
  /// The turns of each loop.
  [[nodiscard]] std::vector<int64_t> turns(const Description& description) const;
};

/// Calls `visit` for each step in order, and for a loop before its body.
template <typename Visit>
void for_each_step(const std::vector<Step>& steps, const Visit& visit) {
  for (const Step& step : steps) {
    visit(step);
    if (const auto* loop = std::get_if<LoopStep>(&step.node)) for_each_step(loop->body, visit);
  }
}

/// The buffers that a step reads, writes or swaps, in any of its parts. Each is there once.
std::vector<size_t> buffers_in(const Step& step, const Plan& plan);

/// Text that changes whenever a change of the bindings calls for a new plan.
std::string plan_key(const Description& description, const Typing& typing);

/// Fails unless every array that the graph writes is writable, and apart from all the others.
void check_arrays(const Plan& plan, const Description& description);

/// Checks the graph, chooses its devices and compiles for them.
Plan make_plan(const Description& description, const Typing& typing);

}  // namespace tw::graph
