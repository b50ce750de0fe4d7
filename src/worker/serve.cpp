#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "runtime/memory.h"
#include "sim/cuda/simulated_plan.h"
#include "support/statistics.h"
#include "support/stopwatch.h"
#include "target/devices.h"
#include "target/gpus.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"
#include "worker/differences.h"
#include "worker/protocol.h"
#include "worker/runner.h"
#include "worker/watchdog.h"

namespace tw {
namespace {

/// A turn repeats short calls for this long, which wakes the threads and lets the median pass over a stray one.
constexpr double kTurnSeconds = 0.002;
constexpr size_t kMostCallsInATurn = 1000;
constexpr int64_t kMostRounds = 200;

/// The device of this machine that runs code for `target`.
Target place(const Target& target) {
  require_runnable(target);
  if (target.simulated) return target;
  if (target.kind == TargetKind::Cuda) return find_gpu(fmt::format("cuda:{}", choose_gpu(target)));
  return target.kind == TargetKind::OpenCl ? choose_opencl_device(target) : find_target("cpu");
}

double take_turn(const Runner& runner) {
  const std::function<double()> call = runner.prepare_timing();
  const Stopwatch turn;
  std::vector<double> times = {call()};
  while (turn.seconds() < kTurnSeconds && times.size() < kMostCallsInATurn) times.push_back(call());
  // The first found the caches as another left them.
  if (times.size() > 1) times.erase(times.begin());
  return median(std::move(times));
}

class Server {
 public:
  explicit Server(const Channel& channel) : channel_(channel) {}

  Message answer(Message request) {
    if (request.verb == "open") return open(request);
    if (!device_) fail(Code::Io, "a worker's first request must be `open`");
    if (request.verb == "run") return run(request);
    if (request.verb == "time") return time(request);
    if (request.verb == "tensor" && runners_.empty()) {
      tensors_.emplace_back(std::move(request));
    } else if (request.verb == "expect") {
      expect(request);
    } else if (request.verb == "load") {
      runners_.erase(request.integer(0));
      runners_.emplace(request.integer(0), load_runner(request.text(1), *device_, threads_, tensors_));
    } else {
      fail(Code::Io, "a request does not follow the worker protocol");
    }
    return {"done"};
  }

 private:
  Message open(const Message& request) {
    const std::string& spelling = request.text(0);
    Target target = request.text(1).empty() ? find_target(spelling) : target_from_json(request.text(1), spelling);
    target.simulated = spelling.ends_with("+sim");
    device_ = place(target);
    const int64_t threads = request.integer(2) > 0 ? request.integer(2) : std::min(target.cpu.cores, usable_cores());
    threads_ = static_cast<int>(std::min<int64_t>(threads, kMaxThreads));
    return {"device", {to_json(*device_)}};
  }

  void expect(Message& request) {
    size_t part = 0;
    for (ScratchTensor& tensor : tensors_) {
      if (tensor.is_written()) tensor.expect(request.text(part++));
    }
    has_expectations_ = true;
  }

  [[nodiscard]] const Runner& runner_in(int64_t slot) const {
    const auto found = runners_.find(slot);
    if (found == runners_.end()) fail(Code::Io, fmt::format("a worker has no code in slot {}", slot));
    return *found->second;
  }

  Message run(const Message& request) {
    const Runner& runner = runner_in(request.integer(0));
    const Block scratch(runner.scratch_bytes(), "intermediate tensors");
    Regions written = {{scratch.data(), static_cast<size_t>(runner.scratch_bytes())}};
    // What an earlier candidate left there must not pass for this one's work.
    std::ranges::fill(written.front(), kPoison);
    for (const ScratchTensor& tensor : tensors_) {
      tensor.poison();
      if (tensor.is_written()) written.push_back(tensor.region());
    }
    std::optional<Watchdog> watchdog(std::in_place, channel_, written, request.real(1), request.real(2));
    const Stopwatch call;
    const std::optional<IndexFailure> failure = runner.run(scratch.data());
    Message reply{has_expectations_ ? "differences" : "outputs", {fmt::format("{}", call.seconds())}};
    watchdog.reset();
    if (failure) return {"index", {std::to_string(failure->site), std::to_string(failure->value)}};
    for (const ScratchTensor& tensor : tensors_) {
      if (!tensor.is_written()) continue;
      std::string elements = tensor.elements();
      tensor.require_no_strays();
      if (!has_expectations_) {
        reply.parts.push_back(std::move(elements));
        continue;
      }
      const std::vector<int64_t> positions = find_differences(tensor.type(), elements, tensor.expected());
      reply.parts.push_back(fmt::format("{}", fmt::join(positions, " ")));
      std::string& values = reply.parts.emplace_back();
      const auto bytes = static_cast<size_t>(bytes_of(tensor.type()));
      for (const int64_t position : positions) values.append(elements, static_cast<size_t>(position) * bytes, bytes);
    }
    return reply;
  }

  /// The order rotates, so that no slot always follows the same other.
  [[nodiscard]] Message time(const Message& request) const {
    const std::vector<int64_t> slots = request.integers(0);
    Message reply{"times", std::vector<std::string>(slots.size())};
    const Stopwatch all;
    for (int64_t round = 0; round < kMostRounds && (round < request.integer(1) || all.seconds() < request.real(2));
         ++round) {
      for (size_t turn = 0; turn < slots.size(); ++turn) {
        const size_t position = (turn + static_cast<size_t>(round)) % slots.size();
        reply.parts[position] += fmt::format("{} ", take_turn(runner_in(slots[position])));
      }
    }
    return reply;
  }

  const Channel& channel_;
  std::optional<Target> device_;
  int threads_ = 1;
  ScratchTensors tensors_;
  bool has_expectations_ = false;
  std::map<int64_t, std::unique_ptr<Runner>> runners_;
};

/// The end of the input is the one sign of a dead tuner that every transport passes on, and a call may never return.
[[noreturn]] void exit_once_orphaned() {
  constexpr int kLastWordsMicroseconds = 200'000;
  pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
  while (poll(&input, 1, -1) <= 0) {
  }
  usleep(kLastWordsMicroseconds);
  _exit(0);
}

}  // namespace

void serve_as_worker() {
  Channel channel = take_standard_streams();
  // A crash is an ordinary outcome here.
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::thread(exit_once_orphaned).detach();
  Server server(channel);
  Diagnostic last_words{.code = Code::Resources, .message = "the worker ran out of memory"};
  try {
    channel.send({kWorkerGreeting, {std::to_string(kWorkerProtocol)}});
    while (true) {
      Message request;
      try {
        request = channel.receive();
      } catch (const Error& error) {
        if (error.code() == Code::Crash) _exit(0);
        throw;
      }
      channel.send(server.answer(std::move(request)));
    }
  } catch (const Error& error) {
    last_words = error.diagnostic();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the last words say so
  }
  // A device's context may be lost with any error, and only a new process is sure to get another.
  try {
    channel.send(error_message(last_words));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no one is left to tell
  }
  _exit(1);
}

}  // namespace tw
