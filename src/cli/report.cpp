#include "cli/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "runtime/memory.h"
#include "support/phrases.h"
#include "target/devices.h"
#include "target/opencl_devices.h"
#include "tune/display.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

/// Paths and arguments may hold bytes that are not UTF-8, which JSON cannot carry.
std::string serialize(const Json& object) { return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

std::string number(ScalarType type, Scalar value) {
  if (type == ScalarType::Bool) return value.integer != 0 ? "true" : "false";
  if (is_float(type)) return fmt::format("{:.6g}", value.real());
  return is_signed(type) ? std::to_string(value.integer) : std::to_string(static_cast<uint64_t>(value.integer));
}

std::string describe(const OutputSummary& output) {
  std::vector<std::string> values(output.first_values.size());
  std::ranges::transform(output.first_values, values.begin(), [&](Scalar value) { return number(output.type, value); });
  if (!output.complete) values.emplace_back("...");
  const std::string contents = output.shape.empty()
                                   ? " = " + values.front()
                                   : fmt::format("[{}] = [{}]", fmt::join(output.shape, ", "), fmt::join(values, ", "));
  return fmt::format("{}: {}{}{}\n", output.name, name_of(output.type), contents,
                     output.path.empty() ? "" : ", saved as " + output.path);
}

std::string verification_text(const Verification& verification) {
  std::string text = fmt::format("  verified {} of {}", verification.checked_elements,
                                 counted(verification.total_elements, "element"));
  if (verification.checked_elements > 0) {
    text += fmt::format("; the worst error is {}% of its tolerance", three_digits(100 * verification.worst_share));
  }
  if (verification.undecided_elements > 0) {
    text += fmt::format("; {} undecided, as rounding could give any value", verification.undecided_elements);
  }
  return text + '\n';
}

bool is_verified(const Verification& verification) {
  return verification.checked_elements > 0 || verification.total_elements == 0;
}

std::string describe(const CycleEstimate& estimate) {
  std::vector<std::string> uses(kPipes);
  for (size_t pipe = 0; pipe < kPipes; ++pipe)
    uses[pipe] = fmt::format("{} {:.0f}%", name_of(static_cast<Pipe>(pipe)), 100 * estimate.pipe_use.at(pipe));
  return fmt::format("  estimate {:.0f} cycles, or {}, by a model that no chip has confirmed\n           busy: {}\n",
                     estimate.cycles, duration(estimate.seconds), fmt::join(uses, ", "));
}

std::string timing_text(const RunReport& run) {
  if (run.estimate)
    return fmt::format("  time     {} on the simulator\n{}", duration(run.seconds), describe(*run.estimate));
  if (run.simulated) {
    return fmt::format("  time     {} on the simulator, which says nothing of a GPU's speed\n", duration(run.seconds));
  }
  std::string text =
      fmt::format("  time     {}, {}\n", duration(run.seconds),
                  run.warm_calls == 0 ? "of the first call" : "median of " + counted(run.warm_calls, "warm call"));
  if (run.seconds > 0) {
    text += fmt::format("  speed    {} GFLOP/s, {} GB/s\n", three_digits(run.work.operations / run.seconds / 1e9),
                        three_digits(run.work.bytes / run.seconds / 1e9));
  }
  return text;
}

std::string run_text(const RunReport& run) {
  std::string text =
      fmt::format("{} on {}{}\n", run.kernel, run.target, run.threads ? ", " + counted(*run.threads, "thread") : "");
  if (!run.random_inputs.empty()) text += fmt::format("  random   {}\n", fmt::join(run.random_inputs, ", "));
  if (!run.tuning.empty()) text += fmt::format("  tuned    {}\n", run.tuning);
  text += fmt::format("  compile  {}\n{}", duration(run.compile_seconds), timing_text(run));
  if (run.verification) text += verification_text(*run.verification);
  for (const OutputSummary& output : run.outputs) text += describe(output);
  return text;
}

std::string describe_cpu_launch(const LaunchReport& launch, Json& entry) {
  entry["tasks"] = launch.tasks;
  entry["scratch_bytes"] = launch.scratch_bytes;
  return fmt::format("{} on {}, with {} of scratch a thread\n", counted(launch.tasks, "task"),
                     counted(launch.threads, "thread"), counted(launch.scratch_bytes, "byte"));
}

std::string describe_gpu_launch(const LaunchReport& launch, Json& entry) {
  entry["blocks"] = launch.tasks;
  entry["registers"] = launch.registers;
  entry["shared_bytes"] = launch.shared_bytes;
  entry["spill_bytes"] = launch.spill_bytes;
  entry["resident_blocks"] = launch.resident_blocks;
  entry["occupancy"] = launch.occupancy;
  std::string text = fmt::format("{} of {}\n", counted(launch.tasks, "block"), counted(launch.threads, "thread"));
  if (!launch.tile.empty()) {
    entry["tile"] = launch.tile;
    text += fmt::format("    tile       {}\n", launch.tile);
  }
  return text + fmt::format(
                    "    registers  {} a thread, with {} spilled\n"
                    "    shared     {} a block\n"
                    "    occupancy  {:.0f}%: {} on a multiprocessor\n",
                    launch.registers, counted(launch.spill_bytes, "byte"), counted(launch.shared_bytes, "byte"),
                    100 * launch.occupancy, counted(launch.resident_blocks, "block"));
}

/// OpenCL tells nothing of registers, and so nothing of occupancy.
std::string describe_opencl_launch(const LaunchReport& launch, Json& entry) {
  entry["blocks"] = launch.tasks;
  entry["shared_bytes"] = launch.shared_bytes;
  if (!launch.tile.empty()) entry["tile"] = launch.tile;
  return fmt::format("{} of {}, with {} of local memory each\n{}", counted(launch.tasks, "work-group"),
                     counted(launch.threads, "thread"), counted(launch.shared_bytes, "byte"),
                     launch.tile.empty() ? "" : fmt::format("    tile       {}\n", launch.tile));
}

std::string describe_ascend_launch(const LaunchReport& launch, Json& entry) {
  entry["cores"] = launch.tasks;
  entry["unit"] = launch.unit;
  std::vector<std::string> used;
  for (const auto& [memory, bytes] : launch.buffer_bytes) {
    entry["buffer_bytes"][memory] = bytes;
    if (bytes > 0) used.push_back(fmt::format("{} of {}", describe_bytes(bytes), memory));
  }
  return fmt::format("the {} unit of {}, with {}\n", launch.unit, counted(launch.tasks, "core"), fmt::join(used, ", "));
}

std::string describe_launch(TargetKind kind, const LaunchReport& launch, Json& entry) {
  if (kind == TargetKind::Ascend) return describe_ascend_launch(launch, entry);
  if (kind == TargetKind::OpenCl) return describe_opencl_launch(launch, entry);
  return kind == TargetKind::Cuda ? describe_gpu_launch(launch, entry) : describe_cpu_launch(launch, entry);
}

std::string describe_opencl_device(const Target& target) {
  constexpr size_t kLineWidth = 100;
  const OpenClDescription& device = *target.opencl;
  std::string text = fmt::format(
      ": {} on {} {}, {}\n"
      "            memory      {}, up to {} in one buffer\n"
      "            work-group  up to {}, and {} of local memory\n"
      "            extensions ",
      name_of(device.type), device.platform, device.driver, counted(target.gpu.multiprocessors, "compute unit"),
      describe_bytes(device.memory_bytes), describe_bytes(device.max_buffer_bytes),
      counted(target.gpu.max_threads, "thread"), describe_bytes(target.gpu.shared_bytes));
  const size_t indent = text.size() - text.rfind('\n') - 1;
  for (const std::string& extension : device.extensions) {
    if (text.size() - text.rfind('\n') + extension.size() > kLineWidth) text += '\n' + std::string(indent, ' ');
    text += ' ' + extension;
  }
  return device.extensions.empty() ? text + " none" : text;
}

std::string describe_template(const ScheduleTemplate& schedule, bool is_tuned, Json& object) {
  const std::vector<Hole>& holes = schedule.holes();
  const int64_t space = schedule.space();
  object["space"] = space;
  std::string text = fmt::format("template: a space of {}{}; the above is for the {}\n",
                                 space == std::numeric_limits<int64_t>::max() ? "at least " : "", space,
                                 is_tuned ? "tuned values" : "defaults");
  for (const Hole& hole : holes) {
    Json& entry = object["holes"].emplace_back();
    entry["name"] = hole.name;
    entry["values"] = hole.numbers.empty() ? Json(hole.values) : Json(hole.numbers);
    entry["default"] = Json(entry["values"][hole.default_value]);
    if (hole.divides) entry["divides"] = holes[*hole.divides].name;
    text += fmt::format("  {} = {}, from {}{}\n", hole.name, hole.values[hole.default_value],
                        fmt::join(hole.values, " "), hole.divides ? ", dividing " + holes[*hole.divides].name : "");
  }
  return text;
}

}  // namespace

Report report_run(const RunReport& run) {
  Json object;
  object["kernel"] = run.kernel;
  object["target"] = run.target;
  if (run.threads) object["threads"] = *run.threads;
  if (run.simulated) object["simulated"] = true;
  object["seconds"] = run.seconds;
  object["compile_seconds"] = run.compile_seconds;
  if (run.estimate) {
    Json& estimate = object["estimate"] = {{"cycles", run.estimate->cycles}, {"seconds", run.estimate->seconds}};
    for (size_t pipe = 0; pipe < kPipes; ++pipe)
      estimate["pipe_use"][std::string(name_of(static_cast<Pipe>(pipe)))] = run.estimate->pipe_use.at(pipe);
  }
  object["tuned"] = !run.tuning.empty();
  object["verified"] = run.verification && is_verified(*run.verification);
  if (run.verification) {
    object["checked_elements"] = run.verification->checked_elements;
    object["undecided_elements"] = run.verification->undecided_elements;
  }
  object["random_inputs"] = run.random_inputs;
  return {run_text(run), serialize(object)};
}

Report report_check(const Kernel& kernel, const FitReport& fit, const std::optional<ScheduleTemplate>& schedule) {
  Json object;
  object["kernel"] = kernel.name();
  object["target"] = kernel.options().target.spelling;
  object["launches"] = Json::array();
  std::string text = fmt::format("{} fits {}\n", kernel.name(), kernel.options().target.spelling);
  for (const LaunchReport& launch : fit.launches) {
    Json& entry = object["launches"].emplace_back();
    entry["tensors"] = launch.tensors;
    entry["threads"] = launch.threads;
    text += fmt::format("  launch {} computes {}: {}", object["launches"].size(), fmt::join(launch.tensors, ", "),
                        describe_launch(kernel.options().target.kind, launch, entry));
  }
  object["scratch_bytes"] = fit.scratch.shared_bytes;
  object["advice"] = fit.advice;
  text += fmt::format("  the launches share {} of scratch\n", counted(fit.scratch.shared_bytes, "byte"));
  object["tuned"] = !fit.tuning.empty();
  if (!fit.tuning.empty()) text += fmt::format("  tuned: {}\n", fit.tuning);
  if (schedule && !schedule->holes().empty()) text += describe_template(*schedule, !fit.tuning.empty(), object);
  for (const std::string& advice : fit.advice) text += fmt::format("advice: {}\n", advice);
  return {text, serialize(object)};
}

Report report_tuning(const TuneReport& tuning) {
  Json object;
  object["kernel"] = tuning.kernel;
  object["device"] = tuning.device;
  object["space"] = tuning.space;
  object["trials"] = tuning.trials.size();
  object["failures"] = tuning.failures;
  object["reasons"] = tuning.reasons;
  object["pruned"] = tuning.pruned;
  object["resumed"] = tuning.resumed;
  object["default_seconds"] = tuning.default_seconds;
  object["best_seconds"] = tuning.best_seconds;
  object["automatic_seconds"] = tuning.automatic_seconds;
  object["choice"] = tuning.choice;
  object["schedule"] = tuning.schedule;
  object["confirmed"] = tuning.is_confirmed;
  object["recorded"] = tuning.is_recorded;
  object["interrupted"] = tuning.was_interrupted;
  object["seconds"] = tuning.seconds;
  Json& history = object["history"] = Json::array();
  for (const Trial& trial : tuning.trials) {
    history.push_back({{"choice", trial.choice},
                       {"outcome", trial.outcome},
                       {"seconds", trial.seconds > 0 ? Json(trial.seconds) : Json()},
                       {"relative", trial.seconds > 0 ? Json(trial.relative) : Json()},
                       {"elapsed", trial.elapsed}});
  }
  return {describe(tuning), serialize(object)};
}

Report report_searches(const std::vector<SearchSummary>& searches, const std::string& path) {
  Json object;
  object["records"] = Json::array();
  std::string text = searches.empty() ? fmt::format("there are no records in {}\n", path) : "";
  for (const auto& [best, trials, failures] : searches) {
    Json& entry = object["records"].emplace_back();
    entry = {{"kernel", best.kernel},
             {"device", best.device},
             {"space", best.space},
             {"trials", trials},
             {"failures", failures}};
    int64_t failed = 0;
    for (const auto& [code, count] : failures) failed += count;
    text += fmt::format("{} on {}\n  {}: {}, {} failed; ", printable(best.kernel), printable(best.device),
                        printable(best.space), counted(trials, "trial"), failed);
    if (!best.is_winner()) {
      text += "no winner yet\n";
      continue;
    }
    entry["best_seconds"] = best.seconds;
    entry["speedup"] = best.speedup;
    entry["schedule"] = best.schedule;
    text += fmt::format("best {}, {:.2f}x the automatic schedule\n", duration(best.seconds), best.speedup);
  }
  return {text, serialize(object)};
}

Report report_lines(std::string lines) {
  std::string items = lines;
  std::ranges::replace(items, '\n', ',');
  if (!items.empty()) items.pop_back();
  return {std::move(lines), R"({"records": [)" + items + "]}\n"};
}

Report report_counts(std::string text, const std::map<std::string, int64_t>& counts) {
  return {std::move(text), serialize(counts)};
}

Report report_devices(const std::vector<Target>& devices) {
  Json object;
  object["devices"] = Json::array();
  std::string text;
  for (const Target& device : devices) {
    object["devices"].push_back(Json::parse(to_json(device)));
    text += fmt::format("{:<9} {}", device.spelling, device.name);
    if (device.kind == TargetKind::Cpu) {
      text += fmt::format(": {}, {}-bit vectors", counted(device.cpu.cores, "core"), 8 * device.cpu.vector_bytes);
    } else if (device.kind == TargetKind::Cuda) {
      text += fmt::format(": {}, {}", device.gpu.architecture(), counted(device.gpu.multiprocessors, "multiprocessor"));
    } else if (device.kind == TargetKind::OpenCl) {
      text += describe_opencl_device(device);
    }
    text += '\n';
  }
  return {text, serialize(object)};
}

Report report_error(const Diagnostic& diagnostic) {
  Json object;
  Json& error = object["error"];
  error["code"] = name_of(diagnostic.code);
  error["message"] = diagnostic.message;
  if (!diagnostic.file.empty()) error["file"] = diagnostic.file;
  if (diagnostic.loc.line > 0) {
    error["line"] = diagnostic.loc.line;
    error["column"] = diagnostic.loc.column;
  }
  if (!diagnostic.notes.empty()) error["notes"] = diagnostic.notes;
  if (!diagnostic.hint.empty()) error["hint"] = diagnostic.hint;
  if (!diagnostic.tile.empty()) error["tile"] = diagnostic.tile;
  return {render(diagnostic) + '\n', serialize(object)};
}

Report report_text(const std::string& key, std::string text) {
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  Json object;
  object[key] = text;
  return {std::move(text), serialize(object)};
}

Report report_version() {
  Json object;
  object["version"] = TILEWRIGHT_VERSION;
  return {"tilewright " TILEWRIGHT_VERSION "\n", serialize(object)};
}

}  // namespace tw
