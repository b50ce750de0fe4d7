#include "tune/bench.h"

#include <algorithm>
#include <cmath>

#include "compile/signature.h"
#include "support/statistics.h"
#include "target/devices.h"
#include "target/process_limits.h"
#include "tune/ray.h"

namespace tw {
namespace {

constexpr double kUsualTimeoutSeconds = 10;
constexpr double kLongestDefaultSeconds = 600;
constexpr double kAnswerSeconds = 1;
constexpr size_t kCompilersAtFirst = 4;
constexpr int kMostFirstAttempts = 3;

// As multiples of the best time so far.
constexpr double kHopeless = 8;  // it is cut short
constexpr double kPoor = 3;      // its first call is its time, if that is long enough to hide a cold start
constexpr double kPromising = 1.15;
constexpr double kLongCallSeconds = 0.02;
constexpr double kShortestCutSeconds = 0.1;
constexpr double kSurprising = 0.9;
constexpr double kLongestSlackSeconds = 0.5;
constexpr double kCloseLookSeconds = 0.025;

bool names_a_present_device(std::string_view target) {
  const std::string_view family = target.substr(0, target.find(':'));
  const bool has_ordinal = target.find_first_not_of("0123456789", family.size() + 1) == std::string_view::npos;
  return target == "cpu" || ((family == "cuda" || family == "opencl") && has_ordinal);
}

std::optional<Target> find_described(const std::string& spelling) {
  if (names_a_present_device(spelling)) return std::nullopt;
  Target target = find_target(spelling);
  if (target.kind == TargetKind::Interpreter) {
    fail(Code::Unsupported, "the interpreter runs a kernel as it is written, so there is nothing to tune", {},
         "use the target 'cpu'");
  }
  return target;
}

std::vector<std::string> list_workers(const TuneRequest& request, const std::optional<Target>& described,
                                      const std::function<bool()>& gives_up) {
  const TuneOptions& options = request.options;
  if (!options.ray) return options.workers;
  std::string kind = request.kernel.target.substr(0, request.kernel.target.find(':'));
  if (described) {
    const bool is_gpu = described->kind == TargetKind::Cuda && !described->simulated;
    kind = is_gpu ? "cuda" : described->kind == TargetKind::OpenCl ? "opencl" : "cpu";
  }
  std::vector<std::string> commands = list_ray_workers(options.launchers.python, *options.ray, kind, gives_up);
  commands.insert(commands.begin(), options.workers.begin(), options.workers.end());
  return commands;
}

}  // namespace

void Candidate::fail_with(const Error& error) {
  record.outcome = name_of(error.code());
  record.seconds = record.relative = 0;
  reason = error.diagnostic().message;
  code.clear();
}

Bench::Bench(const TuneRequest& request, const Budget& budget)
    : request_(request),
      budget_(budget),
      described_(find_described(request.kernel.target)),
      brief_{.target = request.kernel.target,
             .description = described_ ? to_json(*described_) : "",
             .threads = request.kernel.threads.value_or(0),
             .program = program_,
             .passing = passing_,
             .arguments = request.arguments},
      pool_([&] {
        const Kernel plain(request.source, {.kernel = request.kernel.kernel, .target = "interp"});
        program_ = *plain.program(request.signature);
        passing_ = resolve(plain.declaration(), request.signature).passing;
        const auto gives_up = [&] { return budget.has_no_time_to_start(); };
        return Pool(list_workers(request, described_, gives_up), brief_, gives_up);
      }()) {
  CompileOptions options = compile_options(request.kernel, described_.value_or(pool_.device()));
  for (int attempt = 1;; ++attempt) {
    try {
      start_with(options);
      return;
    } catch (const Error& error) {
      // Only a worker can tell that the driver allows a built kernel fewer threads than its device.
      const bool needs_fewer_threads = error.code() == Code::Resources && options.target.kind == TargetKind::OpenCl &&
                                       options.target.gpu.max_threads > kWarpThreads;
      const bool may_be_chance = error.code() == Code::Crash || error.code() == Code::Device;
      if (needs_fewer_threads) {
        options.target.gpu.max_threads /= 2;
        --attempt;
      } else if (error.code() == Code::Timeout) {
        fail(Code::Timeout, "tuning ended before the automatic schedule was measured: " + error.diagnostic().message,
             {}, "raise the budget or the timeout, or tune on smaller sizes");
      } else if (!may_be_chance || attempt == kMostFirstAttempts || pool_.is_empty()) {
        throw;
      }
    }
  }
}

void Bench::start_with(CompileOptions options) {
  compilers_.clear();
  const std::optional<Record> blank = problem_ ? std::optional(problem_->blank) : std::nullopt;
  description_ = describe_compilation(request_.source, request_.kernel.kernel, request_.signature, options);
  compilers(kCompilersAtFirst);
  problem_.emplace(Compilation(request_.source, request_.kernel.kernel, request_.signature, std::move(options)));
  // The device is the same, whatever has been learnt of its limits.
  if (blank) problem_->blank = *blank;
  const std::optional<double> timeout = request_.options.timeout;
  timeout_ = timeout ? std::max(*timeout, kUsualTimeoutSeconds) : kLongestDefaultSeconds;
  measure_automatic();
  timeout_ = timeout.value_or(std::max(kUsualTimeoutSeconds, 20 * automatic_.record.seconds));
}

void Bench::measure_automatic() {
  const auto gives_up = [&] { return budget_.has_no_time_to_start(); };
  const Patience patience = worker_patience(0, gives_up);
  automatic_ = {.record = problem_->blank};
  CompilerProcess& compiler = *compilers(1).front();
  const Stopwatch compile;
  automatic_.record.schedule = compiler.automatic_steps({kLongestDefaultSeconds, gives_up});
  automatic_.code = compiler.compile(automatic_.record.schedule, {kLongestDefaultSeconds, gives_up});
  compile_seconds_ = compile.seconds();

  const std::vector<WorkerLink*> workers = pool_.ready(gives_up);
  if (workers.empty()) pool_.fail_empty();
  WorkerLink& worker = *workers.front();
  const Stopwatch load;
  worker.load(0, automatic_.code, patience);
  Message outputs = worker.run(0, HUGE_VAL, timeout_, patience);
  load_seconds_ = load.seconds();
  const double first_seconds = outputs.real(0);
  outputs.parts.erase(outputs.parts.begin());
  const TargetKind kind = problem_->options.target.kind;
  judge_.emplace(problem_->program, request_.arguments, kind == TargetKind::Cuda || kind == TargetKind::Ascend,
                 std::move(outputs.parts));
  const bool is_long = kind == TargetKind::Cpu && first_seconds > 1;
  automatic_.record.seconds = is_long ? first_seconds : median(worker.time({0}, 1, 0.05, patience).front());
  automatic_.record.relative = 1;
  automatic_.record.outcome = kVerified;
}

std::vector<CompilerProcess*> Bench::compilers(size_t count) {
  std::vector<CompilerProcess*> running;
  while (running.size() < std::min(count, static_cast<size_t>(usable_cores()))) {
    if (running.size() == compilers_.size())
      compilers_.emplace_back(request_.options.launchers.tilewright, description_);
    running.emplace_back(&compilers_[running.size()])->start();
  }
  return running;
}

Patience Bench::compile_patience(std::function<bool()> gives_up) const {
  return {std::max(timeout_, kAnswerSeconds) + 10 * compile_seconds_, std::move(gives_up)};
}

Patience Bench::worker_patience(double seconds, std::function<bool()> gives_up) const {
  return {timeout_ + kAnswerSeconds + 4 * (seconds + load_seconds_), std::move(gives_up)};
}

Message Bench::load_and_run(WorkerLink& worker, int slot, const Candidate& candidate, double hopeless_seconds,
                            const std::function<bool()>& gives_up) const {
  const Patience patience = worker_patience(0, gives_up);
  worker.equip(judge_->expected(), automatic_.code, patience);
  worker.load(slot, candidate.code, patience);
  // On a device the first call also copies the tensors, and its outputs cannot be watched.
  const bool is_on_host = problem_->options.target.kind == TargetKind::Cpu;
  return worker.run(slot, is_on_host ? hopeless_seconds : HUGE_VAL, timeout_ + (is_on_host ? 0 : 3 * load_seconds_),
                    patience);
}

std::optional<Message> Bench::measure(WorkerLink& worker, Candidate& candidate, double best_relative,
                                      const std::function<bool()>& gives_up, double least_cut_seconds) const {
  const double unit = automatic_.record.seconds;
  const double best_seconds = best_relative * unit;
  // Cutting a call short costs a new worker.
  const double slack = std::min((kHopeless - 1) * best_seconds, best_seconds + kLongestSlackSeconds);
  const double hopeless =
      std::max({best_seconds + slack, kShortestCutSeconds, least_cut_seconds}) + 2 * worker.start_seconds();
  Message first = load_and_run(worker, 1, candidate, hopeless, gives_up);
  const double first_seconds = first.real(0);
  const bool is_sane = first_seconds >= 0 && first_seconds < 1e9;
  if (!is_sane) fail(Code::Io, "a worker's times do not follow the protocol");
  Record& record = candidate.record;
  const bool is_cut = first.verb == "cut";
  const bool is_poor = problem_->options.target.kind == TargetKind::Cpu &&
                       first_seconds > std::max(kPoor * best_seconds, kLongCallSeconds);
  if (is_cut || is_poor) {
    record.relative = first_seconds / unit;
  } else {
    const Patience patience = worker_patience(3 * (first_seconds + unit), gives_up);
    Rounds times = worker.time({1, 0}, first_seconds > kLongCallSeconds ? 1 : 2, 0, patience);
    if (ratio_of(times[0], times[1]) < kPromising * best_relative) {
      const Rounds more =
          worker.time({0, 1}, first_seconds > 10 * kLongCallSeconds ? 1 : 2, kCloseLookSeconds, patience);
      times[0].insert(times[0].end(), more[1].begin(), more[1].end());
      times[1].insert(times[1].end(), more[0].begin(), more[0].end());
    }
    record.relative = ratio_of(times[0], times[1]);
    // Other work may have slowed the automatic schedule's turns, and a fluke would mislead the whole search.
    if (record.relative < kSurprising * std::min(best_relative, 1.0) && unit < kLongCallSeconds) {
      const Rounds again = worker.time({1, 0}, 3, 0, patience);
      record.relative = std::max(record.relative, ratio_of(again[0], again[1]));
    }
  }
  record.seconds = record.relative * unit;
  record.outcome = is_cut ? kCutShort : kVerified;
  return is_cut ? std::nullopt : std::optional(std::move(first));
}

double ratio_of(const std::vector<double>& times, const std::vector<double>& others) {
  std::vector<double> ratios(times.size());
  std::ranges::transform(times, others, ratios.begin(), std::divides());
  return median(std::move(ratios));
}

}  // namespace tw
