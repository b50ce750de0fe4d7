#include "tune/worker_link.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "compile/specialization.h"
#include "expr/buffer_bytes.h"
#include "program/interpreter.h"
#include "runtime/mapping.h"
#include "runtime/view.h"
#include "support/stopwatch.h"
#include "target/devices.h"
#include "worker/protocol.h"

namespace tw {
namespace {

/// A cluster's scheduler may take this long to find a node.
constexpr double kLongestStartSeconds = 300;
constexpr double kLongestOwnStartSeconds = 30;
constexpr int kMostFailedStarts = 3;
constexpr double kLongestWaitSeconds = 1e8;

/// It stands beside the Python module or the program that holds this code. Failing that, it is on the path.
std::string own_worker() {
  constexpr const char* kName = "tilewright-worker";
  std::array<char, PATH_MAX> program{};
  Dl_info module{};
  dladdr(reinterpret_cast<void*>(&own_worker), &module);
  const bool has_program = readlink("/proc/self/exe", program.data(), program.size() - 1) > 0;
  for (const std::string file :
       {module.dli_fname != nullptr ? module.dli_fname : "", has_program ? program.data() : ""}) {
    std::string path = file.substr(0, file.rfind('/') + 1) + kName;
    if (path.starts_with('/') && access(path.c_str(), X_OK) == 0) return path;
  }
  return kName;
}

void send_tensor(Process& process, const Buffer& tensor, const std::byte* origin, bool by_value,
                 const Patience& patience) {
  const std::vector<int64_t> extents = extents_of(tensor);
  const std::vector<int64_t> strides = byte_strides_of(tensor);
  const bool is_result = tensor->role == BufferRole::Result;
  const std::span<std::byte> region =
      is_result ? std::span<std::byte>()
                : region_of({const_cast<std::byte*>(origin), extents, strides, bytes_of(tensor->type)});
  const char* role = is_result ? "result" : tensor->role == BufferRole::InOut ? "inout" : by_value ? "value" : "input";
  process.ask("tensor",
              {tensor->name,
               role,
               name_of(tensor->type),
               fmt::format("{}", fmt::join(extents, " ")),
               fmt::format("{}", fmt::join(strides, " ")),
               std::to_string(reinterpret_cast<int64_t>(region.data()) % page_bytes()),
               {reinterpret_cast<const char*>(region.data()), region.size()}},
              patience);
}

}  // namespace

WorkerLink::WorkerLink(std::string command, const WorkerBrief& brief) : command_(std::move(command)), brief_(brief) {}

std::string WorkerLink::name() const {
  return command_.empty() ? "the worker" : fmt::format("the worker `{}`", command_);
}

void WorkerLink::start() {
  stop();
  process_ = std::make_unique<Process>(command_.empty() ? std::vector{own_worker()}
                                                        : std::vector<std::string>{"/bin/sh", "-c", command_});
  is_unwanted_ = false;
  greeting_ = std::async(std::launch::async, &WorkerLink::greet, this);
}

WorkerLink::State WorkerLink::poll() {
  if (greeting_.valid()) {
    if (greeting_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return State::Starting;
    try {
      greeting_.get();
      starts_left_ = kMostFailedStarts;
    } catch (const Error&) {
      --starts_left_;
      stop();
      throw;
    }
  }
  return process_ ? State::Ready : State::Stopped;
}

void WorkerLink::stop() {
  is_unwanted_ = true;
  if (greeting_.valid()) std::exchange(greeting_, {}).wait();
  process_.reset();
  is_equipped_ = false;
}

void WorkerLink::greet() {
  const Stopwatch start;
  const Patience patience{command_.empty() ? kLongestOwnStartSeconds : kLongestStartSeconds,
                          [&] { return is_unwanted_.load(); }};
  const Message greeting = process_->await(kWorkerGreeting, patience);
  if (greeting.integer(0) != kWorkerProtocol) {
    fail(Code::Unsupported,
         fmt::format("it speaks version {} of the protocol, and this Tilewright speaks {}", greeting.integer(0),
                     kWorkerProtocol),
         {}, "install the same release of Tilewright on both machines");
  }
  const Message opened =
      process_->ask("open", {brief_.target, brief_.description, std::to_string(brief_.threads)}, patience);
  device_ = target_from_json(opened.text(0), brief_.target);
  const std::vector<Buffer> tensors = tensors_of(brief_.program);
  for (size_t position = 0; position < tensors.size(); ++position) {
    send_tensor(*process_, tensors[position], position < brief_.arguments.size() ? brief_.arguments[position] : nullptr,
                brief_.passing[position].by_value, patience);
  }
  start_seconds_ = start.seconds();
}

void WorkerLink::equip(const std::vector<std::string>& expected, const std::string& code, const Patience& patience) {
  if (is_equipped_) return;
  ask("expect", {expected.begin(), expected.end()}, patience);
  load(0, code, patience);
  is_equipped_ = true;
}

void WorkerLink::load(int slot, const std::string& code, const Patience& patience) {
  ask("load", {std::to_string(slot), code}, patience);
}

Message WorkerLink::run(int slot, double hopeless_seconds, double most_seconds, const Patience& patience) {
  const auto spell = [](double seconds) { return fmt::format("{}", std::min(seconds, kLongestWaitSeconds)); };
  Message answer = ask("run", {std::to_string(slot), spell(hopeless_seconds), spell(most_seconds)}, patience);
  if (answer.verb == "cut") stop();
  if (answer.verb != "index") return answer;
  const auto site = static_cast<size_t>(answer.integer(0));
  if (site >= brief_.program.checks.size()) fail(Code::Crash, "the code reported a subscript that it does not have");
  fail_index(brief_.program.checks[site], answer.integer(1));
}

Rounds WorkerLink::time(const std::vector<int>& slots, int rounds, double seconds, const Patience& patience) {
  // A clock may see no time pass in a call that does nothing.
  constexpr double kShortestSeconds = 1e-9;
  const Message answer = ask(
      "time", {fmt::format("{}", fmt::join(slots, " ")), std::to_string(rounds), fmt::format("{}", seconds)}, patience);
  Rounds times;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    times.push_back(answer.reals(slot));
    const auto is_time = [](double time) { return time >= 0 && time < kLongestWaitSeconds; };
    if (times.back().empty() || times.back().size() != times.front().size() ||
        !std::ranges::all_of(times.back(), is_time))
      fail(Code::Io, "a worker's times do not follow the protocol");
    for (double& time : times.back()) time = std::max(time, kShortestSeconds);
  }
  return times;
}

Message WorkerLink::ask(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience) {
  try {
    return process_->ask(verb, parts, patience);
  } catch (const Error&) {
    stop();
    throw;
  }
}

}  // namespace tw
