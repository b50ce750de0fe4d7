#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "compile/gpu_specialization.h"
#include "compile/opencl_specialization.h"
#include "compile/simulated_specialization.h"
#include "graph/forecast.h"
#include "graph/print.h"
#include "graph/wording.h"
#include "support/integer.h"
#include "support/phrases.h"

namespace tw::graph {
namespace {

constexpr auto kRoleNames = std::to_array<const char*>({"bound", "constant", "kept", "result", "intermediate"});

const GpuPlan* gpu_plan_of(const Specialization& code) {
  if (const auto* cuda = dynamic_cast<const GpuSpecialization*>(&code)) return &cuda->loaded().plan();
  if (const auto* opencl = dynamic_cast<const OpenClSpecialization*>(&code)) return &opencl->loaded().plan();
  const auto* simulated = dynamic_cast<const SimulatedSpecialization*>(&code);
  return simulated == nullptr ? nullptr : &simulated->plan();
}

class TextPrinter {
 public:
  TextPrinter(const Plan& plan, const Description& description)
      : plan_(plan), description_(description), forecast_(forecast(plan, plan.turns(description))) {}

  std::string print(bool with_source) && {
    line(0, "buffers");
    print_buffers();
    line(0, "steps");
    print_steps(plan_.steps, 1);
    print_transfers(nullptr, 1);
    print_totals();
    if (with_source) print_sources();
    return std::move(text_);
  }

 private:
  void line(size_t depth, std::string_view words) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth, words); }

  [[nodiscard]] std::string describe_memory(const PlannedBuffer& buffer) const {
    std::vector<std::string> parts;
    if (buffer.is_in_place) parts.emplace_back("its array");
    for (const std::optional<size_t>& block : buffer.blocks) {
      if (block)
        parts.push_back(fmt::format("block {} on {}", *block + 1, plan_.spaces[plan_.blocks[*block].space].name));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  void print_buffers() {
    std::vector<std::vector<std::string>> rows;
    rows.reserve(plan_.buffers.size());
    for (const PlannedBuffer& buffer : plan_.buffers) {
      rows.push_back({"  " + buffer.name, to_string(buffer.type), kRoleNames[static_cast<size_t>(buffer.role)],
                      describe_memory(buffer)});
    }
    for (const auto& [name, array] : description_.arrays) {
      if (!plan_.find_buffer(name)) rows.push_back({"  " + name, to_string(array->type), "unused"});
    }
    for (const auto& [name, number] : description_.numbers) rows.push_back({"  " + name, to_string(number), "scalar"});
    text_ += tabulate(rows, SIZE_MAX);
  }

  void print_transfers(const Step* before, size_t depth) {
    // A buffer that goes from one device to another comes down first.
    for (const Direction direction : {Direction::Download, Direction::Upload}) {
      for (auto at = forecast_.transfers.lower_bound({before}); at != forecast_.transfers.end(); ++at) {
        const auto& [site, count] = *at;
        if (site.before != before) break;
        if (site.direction != direction) continue;
        const PlannedBuffer& buffer = plan_.buffers[site.buffer];
        const bool is_upload = direction == Direction::Upload;
        line(depth, fmt::format("{} {} {} {}: {}, {}", is_upload ? "upload" : "download", buffer.name,
                                is_upload ? "to" : "from", plan_.spaces[site.space].name,
                                describe_size(buffer.type.bytes()), count == 1 ? "once" : counted(count, "time")));
      }
    }
  }

  void print_steps(const std::vector<Step>& steps, size_t depth) {
    for (const Step& step : steps) {
      print_transfers(&step, depth);
      if (const auto* task = std::get_if<TaskStep>(&step.node)) {
        print_task(plan_.tasks[task->task], depth);
      } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        line(depth, fmt::format("swap {} and {}", plan_.buffers[swap->first].name, plan_.buffers[swap->second].name));
      } else {
        const auto& loop = std::get<LoopStep>(step.node);
        line(depth, describe_repeat(loop, plan_, description_));
        print_steps(loop.body, depth + 1);
      }
    }
  }

  void print_task(const PlannedTask& task, size_t depth) {
    std::vector<std::string> arguments;
    for (size_t position = 0; position < task.typed.arguments.size(); ++position) {
      const Operand& argument = task.typed.arguments[position];
      const auto* name = std::get_if<std::string>(&argument);
      arguments.push_back((task.uses[position].writes ? "inout " : "") +
                          (name != nullptr ? *name : to_string(std::get<Number>(argument))));
    }
    std::vector<std::string> results;
    for (const Use& use : std::span(task.uses).subspan(arguments.size()))
      results.push_back(plan_.buffers[*use.buffer].name);
    std::vector<std::string> waits;
    waits.reserve(task.after.size());
    for (const size_t earlier : task.after) waits.push_back(plan_.tasks[earlier].typed.name);
    line(depth, fmt::format("task {}({}){}{} on {}{}{}", task.typed.name, fmt::join(arguments, ", "),
                            results.empty() ? "" : " -> ", fmt::join(results, ", "), task.target(),
                            waits.empty() ? "" : ", after ", fmt::join(waits, ", ")));
    for (const std::string& launch : describe_launches(task)) line(depth + 1, launch);
    for (const Trial& trial : task.trials) {
      if (!trial.refusal.empty()) {
        line(depth + 1, fmt::format("skipped {}: {}", trial.target, trial.refusal));
      } else {
        line(depth + 1, fmt::format("tried {}: {} a call, {} a run with transfers", trial.target,
                                    duration(trial.task_seconds), duration(trial.run_seconds)));
      }
    }
  }

  void print_totals() {
    std::vector<int64_t> bytes(plan_.spaces.size());
    for (const PlannedBlock& block : plan_.blocks) bytes[block.space] = saturating_add(bytes[block.space], block.bytes);
    std::vector<std::string> parts;
    parts.reserve(bytes.size());
    for (size_t space = 0; space < bytes.size(); ++space) {
      parts.push_back(fmt::format("{} on {}", describe_size(bytes[space]), plan_.spaces[space].name));
    }
    line(0, fmt::format("memory: {}", fmt::join(parts, ", ")));

    tilewright::Transfers all;
    for (const auto& [site, count] : forecast_.transfers) {
      int64_t& total = site.direction == Direction::Upload ? all.uploads : all.downloads;
      int64_t& moved = site.direction == Direction::Upload ? all.uploaded_bytes : all.downloaded_bytes;
      total = saturating_add(total, count);
      moved = saturating_add(moved, saturating_mul(count, plan_.buffers[site.buffer].type.bytes()));
    }
    line(0, "a first run makes " + describe_transfers(all));
  }

  void print_sources() {
    std::set<const Specialization*> printed;
    for (const PlannedTask& task : plan_.tasks) {
      if (task.kernel->options().target.kind == TargetKind::Interpreter) continue;
      if (!printed.insert(task.code.get()).second) continue;
      line(0, fmt::format("\nsource of {} on {}", task.typed.name, task.target()));
      text_ += task.kernel->emit(task.typed.signature, Stage::Source);
    }
  }

  const Plan& plan_;
  const Description& description_;
  Forecast forecast_;
  std::string text_;
};

}  // namespace

std::vector<std::string> describe_launches(const PlannedTask& task) {
  const TargetKind kind = task.kernel->options().target.kind;
  if (kind == TargetKind::Interpreter) return {};
  std::vector<std::string> lines;
  if (const GpuPlan* grids = gpu_plan_of(*task.code)) {
    for (const GpuLaunch& launch : grids->launches) {
      lines.push_back(fmt::format("launch: {} of {}",
                                  counted(launch.blocks, kind == TargetKind::OpenCl ? "work-group" : "block"),
                                  counted(launch.threads, "thread")));
    }
    return lines;
  }
  for (const LaunchReport& launch : task.kernel->report_fit(task.typed.signature).launches) {
    lines.push_back(kind == TargetKind::Ascend ? "launch: " + counted(launch.tasks, "core")
                                               : fmt::format("launch: {} on {}", counted(launch.tasks, "part"),
                                                             counted(launch.threads, "thread")));
  }
  return lines;
}

std::string describe_repeat(const LoopStep& loop, const Plan& plan, const Description& description) {
  const std::string& device = plan.spaces[loop.replay_space].name;
  if (loop.is_stretch) return "CUDA graph on " + device;
  const Count& count = plan.counts[loop.number];
  std::string words = "repeat " + counted(description.turns_of(count), "time");
  if (const auto* name = std::get_if<std::string>(&count)) words += fmt::format(" ({})", *name);
  if (loop.replay_turns == 0) return words;
  return fmt::format("{}, in CUDA graphs of up to {} on {}", words, counted(loop.replay_turns, "turn"), device);
}

std::string plan_as_text(const Plan& plan, const Description& description, bool with_source) {
  return TextPrinter(plan, description).print(with_source);
}

}  // namespace tw::graph
