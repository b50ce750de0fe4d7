#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "graph/contents.h"

namespace tw::graph {

/// Called between the turns of a long repeat, some ten times a second. It stops the run by throwing.
using Poll = std::function<void()>;

/// Runs a plan, which must outlive it.
class Executor {
 public:
  Executor(const Plan& plan, tilewright::Transfers& transfers);

  [[nodiscard]] Contents& contents() { return contents_; }

  /// Takes the values of the scalars and of the counts, and fails if a run with them could not be made.
  void take_numbers(const Description& description);
  /// With a timeline, each task is waited for, and none is replayed.
  void run(const Description& description, const Poll& poll, Timeline* timeline);

 private:
  struct Call {
    std::vector<uint64_t> values;  // of the parameters that are numbers
    std::vector<std::byte*> data;
  };

  /// A recording holds addresses and scalars, so it serves only turns that begin as its own did.
  struct Replay {
    std::vector<uint64_t> key;
    bool has_transfers = false;
    std::unique_ptr<Recording> recording;
  };

  struct Loop {
    int64_t turns = 0;
    int64_t pause_interval = 1;  // in turns, or in replays
    int64_t until_pause = 1;
    std::vector<size_t> buffers;
    std::vector<Replay> replays;
  };

  void run_steps(const std::vector<Step>& steps);
  void run_task(size_t number);
  void run_loop(const LoopStep& loop);
  void pause(Loop& loop);
  void replay_turns(const LoopStep& loop, int64_t turns);
  void make_key(const LoopStep& loop, int64_t turns);
  [[nodiscard]] std::unique_ptr<Recording> record(const LoopStep& loop, int64_t turns);
  /// Notes the writes and swaps of turns that were replayed.
  void follow_turns(const LoopStep& loop, int64_t turns);

  const Plan& plan_;
  const tilewright::Transfers& transfers_;
  Contents contents_;
  std::vector<Call> calls_;
  std::vector<Loop> loops_;  // after `contents_`, whose spaces outlive the recordings
  std::vector<int64_t> checked_turns_;
  std::vector<uint64_t> key_;

  const Poll* poll_ = nullptr;
  Timeline* timeline_ = nullptr;
  Clock::time_point last_pause_;
  Clock::time_point last_poll_;
};

}  // namespace tw::graph
