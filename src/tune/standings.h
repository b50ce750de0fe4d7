#pragma once

#include <functional>
#include <vector>

#include "tune/contest.h"
#include "tune/ledger.h"

namespace tw {

/// The default, the winners so far and the fastest trials. It holds the contests, and puts their outcome in the records
/// and the report.
class Standings {
 public:
  /// Measures the default.
  Standings(Bench& bench, const Budget& budget, Ledger& ledger, TuneReport& report);

  /// A template's own, or the automatic schedule.
  [[nodiscard]] const Record& default_record() const { return default_.record; }
  [[nodiscard]] double best_relative() const;
  [[nodiscard]] double least_contest_seconds() const;
  [[nodiscard]] bool has_new_leader() const;

  /// Takes a trial, or a record of this very computation in any space.
  void admit(Candidate candidate);
  /// Holds a contest, and records its winner. If none can be held, the last one's winner stays.
  bool confirm(double seconds, const std::function<bool()>& gives_up);

 private:
  void build(Candidate& candidate, bool needs_steps, const std::function<bool()>& gives_up);
  bool can_enter(Candidate& candidate, const std::function<bool()>& gives_up);
  Entrants choose_entrants(double seconds, const std::function<bool()>& gives_up);
  void drop_failed();
  void crown(const Entrants& entrants, const Verdict& verdict);
  void record_verdict(Record record);

  Bench& bench_;
  Ledger& ledger_;
  TuneReport& report_;
  const Record& blank_;
  Candidate default_;
  std::vector<Candidate> holders_;    // winners of this space, of which merging may have left several; the best first
  std::vector<Candidate> guests_;     // winners of other spaces that serve the same calls
  std::vector<Candidate> finalists_;  // the fastest first
};

void count_failure(const Candidate& candidate, TuneReport& report);

}  // namespace tw
