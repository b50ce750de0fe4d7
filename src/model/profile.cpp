#include "model/profile.h"

#include <fmt/format.h>

#include <algorithm>

#include "expr/buffer_bytes.h"
#include "support/large_stack.h"
#include "support/phrases.h"
#include "support/statistics.h"
#include "support/stopwatch.h"

namespace tw::model {
namespace {

constexpr double kTimingSeconds = 0.3;
constexpr size_t kMostRuns = 50;
constexpr int kPeakRuns = 8;

constexpr const char* kProduct =
    "kernel f(A: f32[768, 768], B: f32[768, 768]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }";
constexpr const char* kCopy = "kernel f(X: f32[16777216]) -> Y { Y[i] = X[i] }";

Work work_of(const Program& program) {
  return on_large_stack([&] { return count_work(program); });
}

/// For each second.
Work best_rate(const Plan& plan, const char* source) {
  const auto code =
      Kernel({"<peak>", source}, {.target = plan.options().target, .threads = plan.options().threads}).specialize({});
  const std::unique_ptr<graph::Space> space = graph::open_space(graph::place_of(plan.target()));
  space->reserve(std::array{code.get()});
  std::vector<std::byte*> data;
  for (const Buffer& tensor : tensors_of(code->program())) {
    const std::vector<std::byte> zeros(static_cast<size_t>(bytes_of(tensor)));
    space->upload(data.emplace_back(space->allocate(std::ssize(zeros), "measuring the peak")), zeros.data(),
                  std::ssize(zeros));
  }
  double best = HUGE_VAL;
  for (int run = 0; run < kPeakRuns; ++run) {
    const Stopwatch time;
    space->run(*code, data);
    space->wait();
    best = std::min(best, time.seconds());
  }
  const Work work = work_of(code->program());
  return {work.operations / best, work.bytes / best};
}

/// A gather touches only as much of its table as it gives.
double bytes_touched(const Program& program, const Work& work) {
  if (program.checks.empty()) return work.bytes;
  const int64_t result = bytes_of(program.results.front());
  int64_t bytes = result;
  for (const Buffer& parameter : program.parameters) bytes += std::min(bytes_of(parameter), result);
  return static_cast<double>(bytes);
}

}  // namespace

std::vector<double> median_step_times(Plan& plan, std::span<const HostTensor> inputs) {
  std::vector<double> medians = plan.time_steps(inputs);
  std::vector<std::vector<double>> runs;
  for (const Stopwatch all; runs.empty() || (runs.size() < kMostRuns && all.seconds() < kTimingSeconds);)
    runs.push_back(plan.time_steps(inputs));
  for (size_t step = 0; step < medians.size(); ++step) {
    std::vector<double> times(runs.size());
    std::ranges::transform(runs, times.begin(), [&](const std::vector<double>& run) { return run[step]; });
    medians[step] = median(std::move(times));
  }
  return medians;
}

Profile profile(Plan& plan, std::span<const HostTensor> inputs) {
  const std::vector<double> times = median_step_times(plan, inputs);
  Profile result;
  if (!plan.target().simulated && plan.target().kind != TargetKind::Interpreter) {
    result.peak_operations = best_rate(plan, kProduct).operations;
    result.peak_bytes = best_rate(plan, kCopy).bytes;
  }
  std::map<const Kernel*, size_t> firsts;
  for (size_t step = 0; step < times.size(); ++step) {
    const Step& own = plan.steps().steps[step];
    const auto code = plan.kernel(step).specialize(plan.signature(step));
    Profile::Row row{own.nodes, plan.steps().values[own.values.back()].type,
                     firsts.try_emplace(&plan.kernel(step), step).first->second, times[step], work_of(code->program())};
    row.work.bytes = bytes_touched(code->program(), row.work);
    if (result.peak_bytes > 0 && row.seconds > 0)
      row.peak_share =
          std::max(row.work.operations / result.peak_operations, row.work.bytes / result.peak_bytes) / row.seconds;
    result.seconds += row.seconds;
    result.rows.push_back(std::move(row));
  }
  return result;
}

std::string summarize(const std::vector<std::string>& nodes) {
  std::vector<std::pair<std::string, int>> counts;
  for (const std::string& node : nodes) {
    const std::string name = node.substr(0, node.find(' '));
    const auto found = std::ranges::find(counts, name, &std::pair<std::string, int>::first);
    ++(found != counts.end() ? *found : counts.emplace_back(name, 0)).second;
  }
  std::string text;
  for (const auto& [name, count] : counts)
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ", count > 1 ? fmt::format("{} ", count) : "", name);
  return text.empty() ? "a copy" : printable(text);
}

std::string to_string(const Profile& profile) {
  constexpr std::string_view kLine = "{:>4} {:>6} {:>9} {:>6} {:>8} {:>7}  {:<24} {}\n";
  std::string text = fmt::format(kLine, "Step", "Kernel", "Time", "Share", "GFLOP/s", "Of peak", "Result", "Fused");
  for (const Profile::Row& row : profile.rows) {
    text += fmt::format(kLine, &row - profile.rows.data(), row.kernel, duration(row.seconds),
                        fmt::format("{:.1f}%", 100 * row.seconds / profile.seconds),
                        fmt::format("{:.1f}", row.work.operations / row.seconds / 1e9),
                        profile.peak_bytes > 0 ? fmt::format("{:.0f}%", 100 * row.peak_share) : "",
                        to_string(row.result), summarize(row.nodes));
  }
  text += fmt::format("{} in {}", counted(profile.rows.size(), "step"), duration(profile.seconds));
  if (profile.peak_bytes == 0) return text + '\n';
  return text + fmt::format("; the peak is {:.0f} GFLOP/s or {:.1f} GB/s\n", profile.peak_operations / 1e9,
                            profile.peak_bytes / 1e9);
}

}  // namespace tw::model
