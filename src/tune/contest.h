#pragma once

#include <optional>
#include <vector>

#include "tune/bench.h"

namespace tw {

/// Whether times that were taken in turns show the first to be faster, beyond what chance would give.
bool is_clearly_faster(const std::vector<double>& times, const std::vector<double>& others);

struct Entrants {
  Candidate* fallback = nullptr;  // the default
  Candidate* holder = nullptr;    // an earlier winner, if there is one
  std::vector<Candidate*> challengers;
  std::vector<Candidate*> guests;  // winners of other spaces, which cannot win this one
};

struct Verdict {
  Candidate* winner = nullptr;
  double automatic_seconds = 0;
  double default_seconds = 0;
  double best_seconds = 0;
};

/// Verifies the entrants again, and times them in turns for about `seconds`. The fastest challenger is found first, and
/// must then win on fresh times, as those that chose it flatter it. Each gets its new times, and the winner and the
/// guests their speedups. An entrant that fails is marked as such, and the error is thrown.
Verdict hold_contest(Bench& bench, WorkerLink& worker, const Entrants& entrants, double seconds,
                     const std::function<bool()>& gives_up);

}  // namespace tw
