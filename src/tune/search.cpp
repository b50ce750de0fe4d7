#include "tune/search.h"

#include <algorithm>
#include <future>
#include <list>
#include <mutex>
#include <unordered_map>

#include "compile/record_key.h"
#include "support/digest.h"
#include "support/warning.h"
#include "tune/standings.h"
#include "tune/strategy.h"

namespace tw {
namespace {

/// More would compile at once on a large machine, but each is chosen without the times of the others.
constexpr size_t kMostCandidatesForAWorker = 4;
/// After this many choices in a row that are refused or give known steps, a space is taken to be used up.
constexpr int64_t kMostBarrenChoices = 400;
/// A search that is killed then leaves a winner that is at most about this old.
constexpr double kSecondsBetweenContests = 8;
constexpr double kInterimContestSeconds = 0.4;
constexpr double kShareForRestart = 0.15;
/// A default whose call takes this long is not measured again as a trial.
constexpr double kSlowDefaultSeconds = 0.1;
/// In doublings of any extent.
constexpr double kFarthestShapeToLearnFrom = 4;
constexpr size_t kMostShapesToLearnFrom = 3;

std::vector<double> shape_over(const Record& record, const Record& ours) {
  std::vector<double> shape = logarithms_of_extents(record);
  std::ranges::transform(shape, logarithms_of_extents(ours), shape.begin(), std::minus());
  return shape;
}

template <typename Helper, typename Work>
void run_side_by_side(const std::vector<Helper*>& helpers, const Work& work) {
  std::vector<std::future<void>> threads;
  threads.reserve(helpers.size());
  for (Helper* helper : helpers) threads.push_back(std::async(std::launch::async, [&work, helper] { work(*helper); }));
  for (std::future<void>& thread : threads) thread.get();
}

struct Attempt {
  HoleChoice choice;
  Candidate candidate;
  std::optional<Message> differences;
  bool is_taken = false;  // by a worker
};

/// Goes in rounds: candidates are compiled side by side, and then measured while nothing else runs.
class Search {
 public:
  Search(const TuneRequest& request, const RecordStore& store, Budget& budget)
      : options_(request.options),
        budget_(budget),
        ledger_(store),
        bench_(request, budget),
        problem_(bench_.problem()),
        strategy_(make_strategy(options_.strategy, problem_.space, options_.seed)),
        report_{.kernel = problem_.blank.kernel,
                .device = problem_.blank.device,
                .is_simulated = problem_.options.target.simulated,
                .is_estimated = problem_.options.target.kind == TargetKind::Ascend,
                .space = problem_.space.space(),
                .records = store.path()},
        standings_(bench_, budget, ledger_, report_) {
    budget_.reserve(0);
    recall(store.read_alike(problem_.blank, [&] { return budget_.has_no_time_to_start(); }));
  }

  TuneReport run(const std::function<void(const Progress&)>& publish) {
    double last_contest = budget_.elapsed();
    publish(progress());
    while (run_round()) {
      publish(progress());
      const double seconds = std::max(kInterimContestSeconds, standings_.least_contest_seconds());
      if (budget_.elapsed() < last_contest + std::max(kSecondsBetweenContests, 10 * seconds)) continue;
      if (standings_.has_new_leader()) standings_.confirm(seconds, [&] { return budget_.has_no_time_for_trial(); });
      last_contest = budget_.elapsed();
    }
    // The leaders may owe their places to where this worker's pages happen to lie.
    bench_.pool().restart_within(kShareForRestart * budget_.contest_seconds());
    const bool has_entrants = !report_.trials.empty() || report_.resumed + report_.pruned > 0;
    report_.is_confirmed =
        has_entrants && standings_.confirm(budget_.contest_seconds(), [&] { return budget_.is_spent(); });
    report_.is_recorded = ledger_.flush();
    report_.was_interrupted = budget_.is_interrupted();
    return std::move(report_);
  }

 private:
  [[nodiscard]] double unit() const { return bench_.automatic().record.seconds; }

  [[nodiscard]] Progress progress() const {
    const auto most = static_cast<double>(
        std::min(options_.trials.value_or(INT64_MAX), std::max<int64_t>(report_.space - report_.resumed, 1)));
    return {.trials = std::ssize(report_.trials),
            .share_done = std::min(static_cast<double>(report_.trials.size()) / most, 1.0),
            .default_seconds = report_.first_default_seconds,
            .best_seconds = standings_.best_relative() * unit(),
            .failures = report_.failures};
  }

  void recall(const std::vector<Record>& records) {
    const Record& blank = problem_.blank;
    std::map<std::pair<double, std::string>, std::vector<const Record*>> other_shapes;
    for (const Record& record : records) {
      const bool is_ours = record.computation == blank.computation;
      if (is_ours) standings_.admit({record});
      if (record.space != blank.space || record.is_worth_retrying()) continue;
      // Another release had other recipes and other faults, so its trials are hints, as another shape's are.
      if (is_ours && record.release == blank.release) {
        resume(record);
      } else if (const double distance = distance_between(record, blank).value_or(HUGE_VAL);
                 distance <= kFarthestShapeToLearnFrom) {
        other_shapes[{distance, record.computation}].push_back(&record);
      }
    }
    while (other_shapes.size() > kMostShapesToLearnFrom) other_shapes.erase(std::prev(other_shapes.end()));
    for (const auto& [distance, theirs] : other_shapes) {
      for (const Record* record : theirs)
        strategy_->learn_elsewhere(parse_hole_values(record->choice), record->relative, shape_over(*record, blank),
                                   record->is_winner());
    }
  }

  void resume(const Record& record) {
    const std::optional<HoleChoice> choice = problem_.space.find(parse_hole_values(record.choice));
    if (!choice) return;
    ++report_.resumed;
    strategy_->learn(*choice, record.relative);
    if (record.names == problem_.blank.names && !record.schedule.empty())
      known_[digest(record.schedule)] = record.relative;
  }

  /// False once the search is over.
  bool run_round() {
    budget_.reserve(standings_.least_contest_seconds());
    const auto is_over = [&] { return budget_.has_no_time_to_search(); };
    const auto allowed = static_cast<size_t>(options_.trials.value_or(INT64_MAX)) - report_.trials.size();
    const std::vector<WorkerLink*> workers =
        allowed == 0 || is_over() ? std::vector<WorkerLink*>() : bench_.pool().ready(is_over);
    if (workers.empty()) return false;
    const std::vector<CompilerProcess*> compilers =
        bench_.compilers(std::min(kMostCandidatesForAWorker * workers.size(), allowed));
    wanted_ = std::min(std::max(compilers.size(), workers.size()), allowed);
    run_side_by_side(compilers, [&](CompilerProcess& compiler) { compile_some(compiler); });
    run_side_by_side(workers, [&](WorkerLink& worker) { measure_some(worker); });
    for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
      if (attempt->candidate.record.outcome.empty()) {
        ++attempt;
        continue;
      }
      conclude(*attempt);
      attempt = attempts_.erase(attempt);
    }
    ledger_.flush();
    return !is_used_up_ || !attempts_.empty();
  }

  void compile_some(CompilerProcess& compiler) {
    const auto is_over = [&] { return budget_.has_no_time_to_search(); };
    const Patience patience = bench_.compile_patience(is_over);
    const bool walks_template = options_.strategy == StrategyKind::Grid && problem_.options.schedule;
    std::unique_lock lock(mutex_);
    while (attempts_.size() < wanted_ && !is_used_up_ && !is_over() && compiler.is_running()) {
      std::optional<HoleChoice> choice = strategy_->next();
      is_used_up_ = !choice || (!walks_template && ++barren_choices_ > kMostBarrenChoices);
      if (is_used_up_) return;
      const auto attempt = attempts_.insert(attempts_.end(), {.choice = *choice, .candidate = {problem_.blank}});
      Candidate& candidate = attempt->candidate;
      candidate.record.choice = to_string(problem_.values_of(*choice));
      bool is_trial = true;
      lock.unlock();
      try {
        is_trial = compile(compiler, *attempt, patience);
      } catch (const Error& error) {
        candidate.fail_with(error);
        const bool can_prune = options_.strategy == StrategyKind::Guided && compiler.is_running();
        is_trial = !is_over() && (!can_prune || !prune(*attempt));
      }
      lock.lock();
      if (is_trial) barren_choices_ = 0;
      if (!is_trial) attempts_.erase(attempt);
    }
  }

  /// False if that gives nothing new.
  bool compile(CompilerProcess& compiler, Attempt& attempt, const Patience& patience) {
    Record& record = attempt.candidate.record;
    record.schedule = compiler.steps_of(problem_.values_of(attempt.choice), patience);
    if (!is_new(record.schedule, attempt.choice)) return false;
    if (const Record& usual = standings_.default_record();
        usual.identity() == record.identity() && usual.seconds > kSlowDefaultSeconds) {
      record = usual;
      record.speedup = 0;
      return true;
    }
    attempt.candidate.code = compiler.compile(record.schedule, patience);
    return options_.strategy != StrategyKind::Guided || is_new(attempt.candidate.code, attempt.choice);
  }

  /// Many choices give the same steps or the same code, which tells the model what does not matter.
  bool is_new(const std::string& steps_or_code, const HoleChoice& choice) {
    const std::lock_guard lock(mutex_);
    const auto [known, is_first] = known_.try_emplace(digest(steps_or_code));
    if (known->second) strategy_->learn(choice, *known->second);
    return is_first;
  }

  bool prune(const Attempt& attempt) {
    const std::lock_guard lock(mutex_);
    if (attempt.candidate.record.outcome == name_of(Code::Internal)) return false;
    ++report_.pruned;
    report_.reasons.emplace(attempt.candidate.record.outcome, attempt.candidate.reason);
    strategy_->learn(attempt.choice, 0);
    return true;
  }

  /// A worker that has stopped leaves the rest to the others, or to the next round.
  void measure_some(WorkerLink& worker) {
    const auto gives_up = [&] { return budget_.has_no_time_for_trial(); };
    const auto is_waiting = [](const Attempt& attempt) { return !attempt.is_taken && !attempt.candidate.code.empty(); };
    while (worker.poll() == WorkerLink::State::Ready && !budget_.has_no_time_to_search()) {
      std::unique_lock lock(mutex_);
      const auto attempt = std::ranges::find_if(attempts_, is_waiting);
      if (attempt == attempts_.end()) return;
      attempt->is_taken = true;
      lock.unlock();
      try {
        attempt->differences = bench_.measure(worker, attempt->candidate, standings_.best_relative(), gives_up);
      } catch (const Error& error) {
        worker.stop();
        if (!gives_up()) attempt->candidate.fail_with(error);
      }
    }
  }

  void conclude(Attempt& attempt) {
    Candidate& candidate = attempt.candidate;
    try {
      if (attempt.differences) bench_.judge().check(*attempt.differences);
    } catch (const Error& error) {
      candidate.fail_with(error);
    }
    const Record& record = candidate.record;
    if (record.schedule == bench_.automatic().record.schedule && candidate.is_verified()) {
      candidate.record.relative = 1;
      candidate.record.seconds = unit();
    }
    count_failure(candidate, report_);
    report_.trials.push_back(
        {parse_hole_values(record.choice), record.outcome, record.seconds, record.relative, budget_.elapsed()});
    if (!record.is_worth_retrying()) {
      strategy_->learn(attempt.choice, record.relative);
      for (const std::string& text : {record.schedule, candidate.code}) {
        if (!text.empty()) known_[digest(text)] = record.relative;
      }
    }
    ledger_.add(record);
    standings_.admit(std::move(candidate));
  }

  const TuneOptions& options_;
  Budget& budget_;
  Ledger ledger_;
  Bench bench_;
  const Problem& problem_;
  std::unique_ptr<Strategy> strategy_;
  TuneReport report_;
  Standings standings_;

  // The threads of a round share these, the strategy and the report.
  std::mutex mutex_;
  std::list<Attempt> attempts_;
  std::unordered_map<uint64_t, std::optional<double>> known_;  // by digest, the relative times of steps and of code
  size_t wanted_ = 0;
  int64_t barren_choices_ = 0;
  bool is_used_up_ = false;
};

}  // namespace

TuneReport search(const TuneRequest& request, Budget& budget, const std::function<void(const Progress&)>& publish) {
  const RecordStore store(request.kernel.records);
  store.prepare_to_write([&] { return budget.has_no_time_to_start(); });
  return Search(request, store, budget).run(publish);
}

}  // namespace tw
