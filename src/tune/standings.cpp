#include "tune/standings.h"

#include <algorithm>
#include <cmath>

#include "support/warning.h"

namespace tw {
namespace {

constexpr size_t kMostChallengers = 5;
constexpr size_t kMostGuests = 3;
/// As a multiple of the default's time.
constexpr double kSlowestChallenger = 1.03;
/// The calls that an entrant makes in a contest, at the least.
constexpr double kCallsOfAnEntrant = 10;
constexpr int kMostContestAttempts = 4;

double relative_of(const Candidate& candidate) { return candidate.record.relative; }

}  // namespace

void count_failure(const Candidate& candidate, TuneReport& report) {
  if (candidate.reason.empty()) return;
  ++report.failures[candidate.record.outcome];
  report.reasons.emplace(candidate.record.outcome, candidate.reason);
}

Standings::Standings(Bench& bench, const Budget& budget, Ledger& ledger, TuneReport& report)
    : bench_(bench), ledger_(ledger), report_(report), blank_(bench.problem().blank), default_(bench.automatic()) {
  if (blank_.space != kAutomaticSpace) {
    const auto gives_up = [&] { return budget.has_no_time_to_start(); };
    Candidate own{.record = blank_};
    own.record.choice = to_string(bench.problem().values_of(bench.problem().space.defaults()));
    try {
      build(own, true, gives_up);
      const std::vector<WorkerLink*> workers = bench.pool().ready(gives_up);
      if (workers.empty()) bench.pool().fail_empty();
      if (const auto differences = bench.measure(*workers.front(), own, 1, gives_up, budget.most_default_seconds()))
        bench.judge().check(*differences);
      default_ = std::move(own);
    } catch (const Error& error) {
      if (!gives_up())
        warn("the default fails, so the automatic schedule takes its place: " + error.diagnostic().message);
      default_.record.space = kAutomaticSpace;
    }
  }
  report_.first_default_seconds = report_.default_seconds = report_.best_seconds = default_.record.seconds;
  report_.automatic_seconds = bench.automatic().record.seconds;
  report_.choice = parse_hole_values(default_.record.choice);
  report_.schedule = default_.record.schedule;
}

double Standings::best_relative() const {
  if (finalists_.empty()) return relative_of(default_);
  // A stand-in cannot win, so it does not set the pace.
  return std::min(relative_of(finalists_.front()),
                  default_.record.space == blank_.space ? relative_of(default_) : HUGE_VAL);
}

double Standings::least_contest_seconds() const {
  const double leader = finalists_.empty() ? 1 : best_relative();
  return kCallsOfAnEntrant * bench_.automatic().record.seconds *
         (1 + leader + std::min(relative_of(default_), leader) / 2);
}

bool Standings::has_new_leader() const {
  return !finalists_.empty() && finalists_.front().record.schedule != report_.schedule;
}

void Standings::admit(Candidate candidate) {
  Record& record = candidate.record;
  if (record.space != blank_.space) {
    const bool serves_us = blank_.space == kAutomaticSpace && record.speedup > 1;
    if (serves_us && record.names == blank_.names && guests_.size() < kMostGuests)
      guests_.push_back(std::move(candidate));
    return;
  }
  if (record.is_winner()) {
    holders_.push_back(candidate);
    std::ranges::sort(holders_, std::greater<>(), [](const Candidate& one) { return one.record.speedup; });
  }
  if (!candidate.is_verified() || record.relative == 0) return;
  record.speedup = 0;
  record.judged = 0;
  finalists_.insert(std::ranges::upper_bound(finalists_, record.relative, {}, relative_of), std::move(candidate));
  if (finalists_.size() > 2 * kMostChallengers) finalists_.pop_back();
}

bool Standings::confirm(double seconds, const std::function<bool()>& gives_up) {
  for (int attempt = 0; attempt < kMostContestAttempts && !gives_up(); ++attempt) {
    const std::vector<WorkerLink*> workers = bench_.pool().ready(gives_up);
    if (workers.empty()) break;
    const Candidate before = default_;
    try {
      const Entrants entrants = choose_entrants(seconds, gives_up);
      crown(entrants, hold_contest(bench_, *workers.front(), entrants, seconds, gives_up));
      return true;
    } catch (const Error&) {
      workers.front()->stop();
      default_ = before;
      drop_failed();
    }
  }
  return false;
}

void Standings::build(Candidate& candidate, bool needs_steps, const std::function<bool()>& gives_up) {
  CompilerProcess& compiler = *bench_.compilers(1).front();
  const Patience patience = bench_.compile_patience(gives_up);
  if (needs_steps) candidate.record.schedule = compiler.steps_of(parse_hole_values(candidate.record.choice), patience);
  candidate.record.names = blank_.names;
  candidate.record.release = blank_.release;
  candidate.code = compiler.compile(candidate.record.schedule, patience);
}

/// Those that have come from the records get their code here.
bool Standings::can_enter(Candidate& candidate, const std::function<bool()>& gives_up) {
  try {
    if (candidate.code.empty() && candidate.is_verified())
      build(candidate, candidate.record.names != blank_.names, gives_up);
  } catch (const Error& error) {
    if (gives_up() || error.code() == Code::Crash || error.code() == Code::Timeout) throw;
    warn("dropping a record of " + blank_.kernel + ": " + error.diagnostic().message);
    candidate.fail_with(error);
    candidate.reason.clear();
  }
  return candidate.is_verified();
}

Entrants Standings::choose_entrants(double seconds, const std::function<bool()>& gives_up) {
  Entrants entrants{.fallback = &default_};
  if (!holders_.empty() && can_enter(holders_.front(), gives_up)) entrants.holder = &holders_.front();
  for (Candidate& guest : guests_) {
    if (can_enter(guest, gives_up)) entrants.guests.push_back(&guest);
  }
  // Calls with this template need some choice that works, however slow.
  const auto needs_fallback = [&] { return entrants.fallback->record.space != blank_.space; };
  if (needs_fallback() && entrants.holder != nullptr) entrants.fallback = entrants.holder;
  for (Candidate& finalist : finalists_) {
    const auto is_it = [&](const Candidate* other) {
      return other != nullptr && other->record.identity() == finalist.record.identity();
    };
    if (is_it(entrants.fallback) || is_it(entrants.holder)) continue;
    seconds -= 2 * kCallsOfAnEntrant * relative_of(finalist) * bench_.automatic().record.seconds;
    const bool is_full =
        entrants.challengers.size() == kMostChallengers || (seconds < 0 && !entrants.challengers.empty());
    if (is_full || (!needs_fallback() && relative_of(finalist) > kSlowestChallenger * relative_of(*entrants.fallback)))
      break;
    if (!can_enter(finalist, gives_up)) continue;
    if (needs_fallback()) {
      entrants.fallback = &finalist;
    } else {
      entrants.challengers.push_back(&finalist);
    }
  }
  return entrants;
}

void Standings::drop_failed() {
  const auto drop = [&](const Candidate& candidate) {
    if (!candidate.record.has_failed()) return false;
    count_failure(candidate, report_);
    Record failed = candidate.record;
    failed.speedup = 0;
    // The store lets only a fault of the schedule unseat a winner.
    failed.judged = 0;
    ledger_.add(std::move(failed));
    return true;
  };
  // A lost worker must not cost an earlier search its winner.
  for (Candidate& holder : holders_) {
    if (holder.record.is_worth_retrying()) holder.record.outcome = kVerified;
  }
  for (std::vector<Candidate>* group : {&finalists_, &holders_, &guests_}) std::erase_if(*group, drop);
}

void Standings::crown(const Entrants& entrants, const Verdict& verdict) {
  Candidate winner = *verdict.winner;
  report_.automatic_seconds = verdict.automatic_seconds;
  report_.default_seconds = verdict.default_seconds;
  report_.best_seconds = winner.record.seconds = verdict.best_seconds;
  report_.is_default_best =
      winner.record.identity() == default_.record.identity() ||
      (default_.record.space == blank_.space && winner.record.schedule == default_.record.schedule);
  report_.choice = parse_hole_values(winner.record.choice);
  report_.schedule = winner.record.schedule;
  verdict.winner->record.speedup = 0;

  for (const Candidate* challenger : entrants.challengers) ledger_.add(challenger->record);
  for (const Candidate* guest : entrants.guests) record_verdict(guest->record);
  drop_failed();
  std::ranges::stable_sort(finalists_, {}, relative_of);
  // A stand-in has not met the winner of its own space.
  if (winner.record.space == blank_.space) {
    // Only those that were known here are deposed: another search may have found a better one meanwhile.
    for (Candidate& holder : holders_) {
      holder.record.speedup = 0;
      if (holder.record.choice != winner.record.choice) record_verdict(holder.record);
    }
    record_verdict(winner.record);
    holders_ = {std::move(winner)};
  }
  ledger_.flush();
}

void Standings::record_verdict(Record record) {
  record.judged = 1;  // the store gives it the time
  ledger_.add(std::move(record));
}

}  // namespace tw
