#pragma once

#include <atomic>
#include <cstddef>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "program/program.h"
#include "target/gpu_plan.h"
#include "target/target.h"
#include "tune/process.h"

namespace tw {

/// What each worker is told as it starts.
struct WorkerBrief {
  std::string target;
  std::string description;  // of a target that is not just whichever device the worker has
  int threads = 0;          // or 0 for all
  const Program& program;
  const std::vector<GpuArgument>& passing;
  const std::vector<const std::byte*>& arguments;
};

/// For each slot that was timed, its time in each round.
using Rounds = std::vector<std::vector<double>>;

/// The tuner's end of one worker. After any error the process is gone, and `start` makes another.
class WorkerLink {
 public:
  enum class State : uint8_t { Stopped, Starting, Ready };

  /// An empty command is this build's own worker.
  WorkerLink(std::string command, const WorkerBrief& brief);
  ~WorkerLink() { stop(); }
  WorkerLink(const WorkerLink&) = delete;
  WorkerLink& operator=(const WorkerLink&) = delete;
  WorkerLink(WorkerLink&&) = delete;
  WorkerLink& operator=(WorkerLink&&) = delete;

  [[nodiscard]] std::string name() const;
  /// Returns at once. Call it on a thread that outlives this object.
  void start();
  /// Throws what ended a start.
  State poll();
  void stop();
  /// False for one that has never started, or has failed to several times in a row.
  [[nodiscard]] bool is_worth_starting() const { return starts_left_ > 0; }

  /// These two are known once it is ready.
  [[nodiscard]] const Target& device() const { return device_; }
  [[nodiscard]] double start_seconds() const { return start_seconds_; }

  /// Gives a new process the outputs to expect, and code for slot 0.
  void equip(const std::vector<std::string>& expected, const std::string& code, const Patience& patience);
  void load(int slot, const std::string& code, const Patience& patience);
  /// One call on poisoned outputs. Gives `outputs` until it is equipped, and then `differences` or `cut`.
  Message run(int slot, double hopeless_seconds, double most_seconds, const Patience& patience);
  /// In turns, for at least so many rounds and so long.
  Rounds time(const std::vector<int>& slots, int rounds, double seconds, const Patience& patience);

 private:
  void greet();
  Message ask(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience);

  std::string command_;
  const WorkerBrief& brief_;
  std::unique_ptr<Process> process_;
  std::future<void> greeting_;
  std::atomic<bool> is_unwanted_ = false;
  int starts_left_ = 1;
  bool is_equipped_ = false;
  Target device_;
  double start_seconds_ = 0;
};

}  // namespace tw
