#include "tune/contest.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/statistics.h"

namespace tw {
namespace {

constexpr double kSmallestGain = 1.02;
/// No noise makes this much difference in every round.
constexpr double kPlainGain = 1.5;
constexpr double kFarBehind = 3;
constexpr int kHeatRounds = 3;
constexpr int kFinalRounds = 7;

class Contest {
 public:
  Contest(Bench& bench, WorkerLink& worker, const std::function<bool()>& gives_up)
      : bench_(bench), worker_(worker), gives_up_(gives_up), slots_{{bench.automatic().record.schedule, 0}} {
    worker.equip(bench.judge().expected(), bench.automatic().code, bench.worker_patience(0, gives_up));
  }

  /// It and any with its steps keep the time that it has.
  void excuse(const Candidate& candidate) {
    if (!slots_.contains(candidate.record.schedule)) excused_[candidate.record.schedule] = candidate.record.relative;
  }

  void enter(Candidate& candidate) {
    if (excused_.contains(candidate.record.schedule)) return;
    const auto [entry, is_new] = slots_.emplace(candidate.record.schedule, slots_.size());
    try {
      if (is_new) bench_.judge().check(bench_.load_and_run(worker_, entry->second, candidate, HUGE_VAL, gives_up_));
    } catch (const Error& error) {
      if (!gives_up_()) candidate.fail_with(error);
      throw;
    }
  }

  /// Times them in turns with the automatic schedule.
  void race(const std::vector<Candidate*>& runners, int rounds, double seconds) {
    const double unit = bench_.automatic().record.seconds;
    raced_ = {0};
    double round_seconds = unit;
    for (const Candidate* runner : runners) {
      const auto slot = slots_.find(runner->record.schedule);
      if (slot == slots_.end() || std::ranges::count(raced_, slot->second) > 0) continue;
      raced_.push_back(slot->second);
      round_seconds += runner->record.relative * unit;
    }
    if (raced_.size() == 1) seconds = 0;
    // Long calls get fewer rounds, which can still show a plain gain.
    rounds = static_cast<int>(std::clamp<double>(2 * seconds / round_seconds, raced_.size() == 1 ? 1 : 2, rounds));
    times_ = worker_.time(raced_, rounds, seconds, bench_.worker_patience(seconds + rounds * round_seconds, gives_up_));
    for (Candidate* runner : runners) {
      runner->record.relative = ratio_of(times_of(*runner), times_[0]);
      runner->record.seconds = runner->record.relative * median(times_[0]);
    }
  }

  /// In the last race.
  [[nodiscard]] std::vector<double> times_of(const Candidate& candidate) const {
    const std::string& steps = candidate.record.schedule;
    if (!excused_.contains(steps))
      return times_[static_cast<size_t>(std::ranges::find(raced_, slots_.at(steps)) - raced_.begin())];
    std::vector<double> times = times_[0];
    for (double& time : times) time *= excused_.at(steps);
    return times;
  }

 private:
  Bench& bench_;
  WorkerLink& worker_;
  const std::function<bool()>& gives_up_;
  std::map<std::string, int> slots_;  // these two are by steps
  std::map<std::string, double> excused_;
  std::vector<int> raced_;
  Rounds times_;
};

}  // namespace

bool is_clearly_faster(const std::vector<double>& times, const std::vector<double>& others) {
  double wins = 0;
  bool is_plain = times.size() > 1;
  for (size_t round = 0; round < times.size(); ++round) {
    wins += times[round] < others[round] ? 1 : 0;
    is_plain = is_plain && kPlainGain * times[round] < others[round];
  }
  // A sign test at two standard deviations, which an equal passes about once in forty.
  const auto rounds = static_cast<double>(times.size());
  return is_plain || (wins > rounds / 2 + std::sqrt(rounds) && ratio_of(others, times) >= kSmallestGain);
}

Verdict hold_contest(Bench& bench, WorkerLink& worker, const Entrants& entrants, double seconds,
                     const std::function<bool()>& gives_up) {
  Contest contest(bench, worker, gives_up);
  const Candidate& automatic = bench.automatic();
  Candidate* const fallback = entrants.fallback;
  Candidate* const holder = entrants.holder != nullptr ? entrants.holder : fallback;
  Candidate* challenger = entrants.challengers.empty() ? holder : entrants.challengers.front();
  // A template's default may be so slow that racing it would take all the time, and tell nothing.
  const double leader = challenger == fallback ? 1 : std::min(challenger->record.relative, holder->record.relative);
  if (!fallback->is_verified() || (fallback->record.relative > kFarBehind * leader &&
                                   fallback->record.relative * automatic.record.seconds > seconds / 100)) {
    contest.excuse(*fallback);
  }
  for (const std::vector<Candidate*>& group : {{fallback, holder}, entrants.challengers, entrants.guests}) {
    for (Candidate* entrant : group) contest.enter(*entrant);
  }
  if (entrants.challengers.size() > 1) {
    contest.race(entrants.challengers, kHeatRounds, 0.35 * seconds);
    challenger = std::ranges::min(entrants.challengers, {}, [](const Candidate* one) { return one->record.relative; });
  }
  std::vector<Candidate*> finalists = {fallback, holder, challenger};
  finalists.insert(finalists.end(), entrants.guests.begin(), entrants.guests.end());
  contest.race(finalists, kFinalRounds, 0.45 * seconds);

  const auto times = [&](const Candidate* one) { return contest.times_of(*one); };
  const auto beats_default = [&](const Candidate* one) { return ratio_of(times(one), times(fallback)) < 1; };
  Candidate* winner = beats_default(holder) ? holder : fallback;
  if (is_clearly_faster(times(challenger), times(winner)) && beats_default(challenger)) winner = challenger;
  Verdict verdict{.winner = winner, .automatic_seconds = median(times(&automatic))};
  verdict.default_seconds = verdict.automatic_seconds * fallback->record.relative;
  verdict.best_seconds = verdict.default_seconds * ratio_of(times(winner), times(fallback));

  // Above 1, a template's winner would serve callers who give no schedule.
  const auto rate = [&](Candidate* one, double speedup) {
    const bool is_proven = one->record.space == kAutomaticSpace || is_clearly_faster(times(one), times(&automatic));
    one->record.speedup = is_proven ? speedup : std::min(speedup, 1.0);
  };
  rate(winner, verdict.automatic_seconds / verdict.best_seconds);
  for (Candidate* guest : entrants.guests) rate(guest, 1 / guest->record.relative);
  return verdict;
}

}  // namespace tw
