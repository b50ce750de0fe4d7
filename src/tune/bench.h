#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tune/budget.h"
#include "tune/compiler_process.h"
#include "tune/judge.h"
#include "tune/pool.h"
#include "tune/problem.h"

namespace tw {

/// A schedule on its way through a trial.
struct Candidate {
  Record record;
  std::string code;
  std::string reason;  // of a failure, whose code is the record's outcome

  void fail_with(const Error& error);
  [[nodiscard]] bool is_verified() const { return record.outcome == kVerified; }
};

/// Compiles and measures candidates beside the automatic schedule. It is made, used and destroyed on one thread with a
/// large stack, but for `measure`.
class Bench {
 public:
  /// Starts the workers, and verifies and times the automatic schedule.
  Bench(const TuneRequest& request, const Budget& budget);

  [[nodiscard]] const Problem& problem() const { return *problem_; }
  [[nodiscard]] const Candidate& automatic() const { return automatic_; }
  [[nodiscard]] Pool& pool() { return pool_; }
  [[nodiscard]] Judge& judge() { return *judge_; }

  /// The first `count`, or as many as there are cores, running.
  std::vector<CompilerProcess*> compilers(size_t count);
  [[nodiscard]] Patience compile_patience(std::function<bool()> gives_up) const;
  /// For an answer that may come after calls which take `seconds` together.
  [[nodiscard]] Patience worker_patience(double seconds, std::function<bool()> gives_up) const;

  /// Loads a candidate and calls it once. Gives `differences` or `cut`.
  Message load_and_run(WorkerLink& worker, int slot, const Candidate& candidate, double hopeless_seconds,
                       const std::function<bool()>& gives_up) const;
  /// Times a candidate, more closely the nearer it is to `best_relative`. Gives the differences that are yet to be
  /// judged, or nothing if it was cut short. Threads may call it at once, with different workers.
  std::optional<Message> measure(WorkerLink& worker, Candidate& candidate, double best_relative,
                                 const std::function<bool()>& gives_up, double least_cut_seconds = 0) const;

 private:
  void start_with(CompileOptions options);
  void measure_automatic();

  const TuneRequest& request_;
  const Budget& budget_;
  std::optional<Target> described_;
  Program program_;
  std::vector<GpuArgument> passing_;
  WorkerBrief brief_;
  Pool pool_;
  std::optional<Problem> problem_;
  Message description_;  // of that, for the compilers
  std::deque<CompilerProcess> compilers_;
  std::optional<Judge> judge_;
  Candidate automatic_;
  double timeout_ = 0;
  double compile_seconds_ = 0;  // these two are the automatic schedule's
  double load_seconds_ = 0;     // with its first call, in which a driver may still compile
};

/// The median, over rounds, of one slot's time over another's.
double ratio_of(const std::vector<double>& times, const std::vector<double>& others);

}  // namespace tw
