#include "tune/pool.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "compile/record_key.h"
#include "support/stopwatch.h"
#include "support/warning.h"

namespace tw {
namespace {

constexpr int kPollMicroseconds = 1000;
/// After the first worker is ready, the others have as long again and this much more. Later ones still join.
constexpr double kSecondsForStragglers = 1;

std::string key_of(const WorkerLink& worker) { return device_key(worker.device(), worker.device().cpu.cores); }

Diagnostic explain_loss(const WorkerLink& worker, Diagnostic cause) {
  cause.message = fmt::format("cannot use {}: {}", worker.name(), cause.message);
  if (cause.code != Code::Crash) return cause;
  return {.code = Code::Device,
          .message = cause.message,
          .hint = "a worker's command must run `tilewright worker` or `tilewright-worker`, and ask for no password"};
}

}  // namespace

Pool::Pool(const std::vector<std::string>& commands, const WorkerBrief& brief, const std::function<bool()>& gives_up) {
  for (const std::string& command : commands.empty() ? std::vector<std::string>(1) : commands)
    workers_.emplace_back(command, brief);
  const Stopwatch start;
  std::vector<WorkerLink*> started = ready(gives_up);
  if (started.empty()) fail_empty();
  for (const double end = 2 * start.seconds() + kSecondsForStragglers;
       started.size() < workers_.size() && start.seconds() < end && !gives_up(); started = poll()) {
    usleep(kPollMicroseconds);
  }
  const WorkerLink* typical = std::ranges::max(started, {}, [&](const WorkerLink* one) {
    return std::ranges::count(started, key_of(*one), [](const WorkerLink* other) { return key_of(*other); });
  });
  device_ = typical->device();
  device_key_ = key_of(*typical);
}

std::vector<WorkerLink*> Pool::ready(const std::function<bool()>& gives_up) {
  while (true) {
    std::vector<WorkerLink*> found = poll();
    if (!found.empty() || workers_.empty() || gives_up()) return found;
    usleep(kPollMicroseconds);
  }
}

void Pool::restart_within(double seconds) {
  for (WorkerLink* worker : poll()) {
    if (worker->start_seconds() <= seconds) worker->stop();
  }
}

void Pool::fail_empty() const {
  if (workers_.empty()) throw Error(*last_loss_);
  fail(Code::Timeout, "tuning ended before a worker had started", {}, "give it a larger budget");
}

std::vector<WorkerLink*> Pool::poll() {
  std::vector<WorkerLink*> found;
  std::vector<Diagnostic> losses;
  const auto is_lost = [&](WorkerLink& worker) {
    WorkerLink::State state{};
    try {
      state = worker.poll();
    } catch (const Error& error) {
      if (worker.is_worth_starting()) return false;
      losses.push_back(explain_loss(worker, error.diagnostic()));
      return true;
    }
    if (state == WorkerLink::State::Stopped) worker.start();
    if (state != WorkerLink::State::Ready) return false;
    if (device_key_.empty() || key_of(worker) == device_key_) {
      found.push_back(&worker);
      return false;
    }
    const std::string unlike = fmt::format(
        R"(its times cannot be compared with the others': it has "{}", and they "{}")", key_of(worker), device_key_);
    losses.push_back(explain_loss(worker, {.code = Code::Device, .message = unlike}));
    return true;
  };
  workers_.remove_if(is_lost);
  for (const Diagnostic& loss : losses) {
    // The loss of the only one, before the search, is the error instead.
    if (&loss != &losses.back() || !workers_.empty() || !device_key_.empty()) warn(loss.message);
    last_loss_ = loss;
  }
  return found;
}

}  // namespace tw
