#include "cli/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/inputs.h"
#include "cli/model_inputs.h"
#include "cli/output_file.h"
#include "cli/tuning.h"
#include "model/profile.h"
#include "model/tuning.h"
#include "support/integer.h"
#include "support/phrases.h"
#include "support/stopwatch.h"
#include "target/devices.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

/// Verifying a whole model takes about as long as this many kernels do.
constexpr int64_t kVerifiedInFull = 4;

Report report_of(std::string text, const Json& object) {
  return {std::move(text), object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'};
}

class ModelCommand {
 public:
  explicit ModelCommand(const CommandOptions& options)
      : options_(options),
        model_(onnx::read_file(options.file), read_model_options(options)),
        inputs_(model_, options),
        bound_(model_.bind(inputs_.feeds())),
        plan_(*bound_.plan) {}

  Report run() {
    require_runnable(plan_.target());
    std::vector<Block> blocks;
    std::vector<std::byte*> outputs(model_.outputs().size());
    for (size_t at = 0; at < outputs.size(); ++at)
      outputs[at] = blocks.emplace_back(output_type(at).bytes(), "an output of the model").data();
    const std::vector<OutputFile> files = plan_files(outputs);
    require_writable(files);
    const auto call = [&] {
      const Stopwatch time;
      plan_.run(bound_.inputs, outputs);
      return time.seconds();
    };
    const bool is_on_host = plan_.target().kind == TargetKind::Cpu || plan_.target().kind == TargetKind::Interpreter;
    RunReport report{.kernel = options_.file,
                     .target = options_.target,
                     .simulated = plan_.target().simulated,
                     .random_inputs = inputs_.random_names()};
    if (is_on_host) report.threads = compile_options(plan_.options(), plan_.target()).threads;
    plan_.prepare();
    report.compile_seconds = since_load_.seconds();
    report.seconds = call();
    if (!report.simulated) time_warm_calls(call, report);
    for (size_t step = 0; step < plan_.steps().steps.size(); ++step) add_step(step, report);
    if (options_.verify) report.verification = verify_steps();
    for (size_t at = 0; at < outputs.size(); ++at)
      report.outputs.push_back(
          summarize(model_.outputs()[at].name, output_type(at).type, output_type(at).shape, outputs[at], options_));
    save_outputs(files);
    return options_.profile ? with_profile(report_run(report)) : report_run(report);
  }

  Report check() {
    Json object = {{"kernel", options_.file},
                   {"target", options_.target},
                   {"steps", plan_.steps().steps.size()},
                   {"arena_bytes", plan_.arena_bytes()},
                   {"launches", Json::array()},
                   {"scratch_bytes", 0},
                   {"advice", Json::array()},
                   {"tuned", false}};
    std::string text =
        fmt::format("{} fits {}: {} of {}, in an arena of {}\n", options_.file, options_.target,
                    counted(plan_.steps().steps.size(), "step"), counted(plan_.distinct_steps().size(), "kernel"),
                    describe_bytes(plan_.arena_bytes()));
    for (const size_t step : plan_.distinct_steps()) {
      Report own;
      plan_.for_step(step, [&] {
        own = report_check(plan_.kernel(step), plan_.kernel(step).report_fit(plan_.signature(step)), std::nullopt);
      });
      text += heading(step) + own.text.substr(own.text.find('\n'));
      Json fit = Json::parse(own.json);
      for (Json& launch : fit["launches"]) object["launches"].emplace_back(std::move(launch))["kernel"] = step;
      for (Json& advice : fit["advice"]) object["advice"].push_back(std::move(advice));
      object["scratch_bytes"] = std::max(object["scratch_bytes"], fit["scratch_bytes"]);
      if (fit["tuned"] == true) object["tuned"] = true;
    }
    return report_of(std::move(text), object);
  }

  Report emit() {
    const Stage stage = options_.stage;
    const char* comment = stage == Stage::Source && plan_.target().kind != TargetKind::Cpu ? "//"
                          : stage == Stage::Source                                         ? ";"
                                                                                           : "#";
    std::string text;
    for (const size_t step : plan_.distinct_steps()) {
      plan_.for_step(step, [&] {
        text +=
            fmt::format("{} {}\n{}\n", comment, heading(step), plan_.kernel(step).emit(plan_.signature(step), stage));
      });
    }
    return report_text("text", std::move(text));
  }

  Report tune() {
    std::vector<model::KernelTuning> tunings;
    show_tuning(
        [&](const Observer& observer) { tunings = tune_plan(plan_, bound_.inputs, options_.tuning, observer); });
    TuneReport total{.kernel = options_.file};
    Json kernels = Json::array();
    for (const auto& [step, share, report] : tunings) {
      Json& entry = kernels.emplace_back(Json::parse(report_tuning(report).json));
      entry["kernel"] = step;
      entry["share"] = share;
      const auto calls = static_cast<double>(calls_of(step));
      total.space = saturating_add(total.space, report.space);
      total.default_seconds += calls * report.default_seconds;
      total.best_seconds += calls * report.best_seconds;
      total.trials.insert(total.trials.end(), report.trials.begin(), report.trials.end());
      for (const auto& [code, count] : report.failures) total.failures[code] += count;
    }
    return report_of(describe(plan_, tunings), {{"kernel", total.kernel},
                                                {"space", total.space},
                                                {"trials", total.trials.size()},
                                                {"failures", total.failures},
                                                {"default_seconds", total.default_seconds},
                                                {"best_seconds", total.best_seconds},
                                                {"kernels", kernels}});
  }

 private:
  [[nodiscard]] const model::TensorType& output_type(size_t output) const {
    return plan_.steps().values[plan_.steps().outputs[output]].type;
  }

  [[nodiscard]] int64_t calls_of(size_t first) const {
    int64_t calls = 0;
    for (size_t step = 0; step < plan_.steps().steps.size(); ++step)
      calls += &plan_.kernel(step) == &plan_.kernel(first) ? 1 : 0;
    return calls;
  }

  [[nodiscard]] std::string heading(size_t step) const {
    return fmt::format("kernel {}, {}: {}", step, counted(calls_of(step), "call"),
                       model::summarize(plan_.steps().steps[step].nodes));
  }

  [[nodiscard]] std::vector<OutputFile> plan_files(std::span<std::byte* const> outputs) const {
    std::vector<std::string> names(outputs.size());
    std::ranges::transform(model_.outputs(), names.begin(), &onnx::Port::name);
    std::vector<OutputFile> files;
    for (const auto& [name, path] : options_.outputs) {
      const auto at = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
      if (at == names.size())
        fail(Code::Name, fmt::format("the model has no output named '{}'", name), {},
             printable(fmt::format("choose from {}", fmt::join(names, ", "))));
      files.push_back(
          {path, npy_prefix(output_type(at).type, output_type(at).shape), outputs[at], output_type(at).bytes()});
    }
    return files;
  }

  void add_step(size_t step, RunReport& report) const {
    const auto code = plan_.kernel(step).specialize(plan_.signature(step));
    const Work work = count_work(code->program());
    report.work.operations += work.operations;
    report.work.bytes += work.bytes;
    if (!code->tuning().empty()) report.tuning = "some of its kernels";
  }

  Verification verify_steps() {
    const TargetKind kind = plan_.target().kind;
    const Processor processor =
        kind == TargetKind::Cuda || kind == TargetKind::Ascend ? Processor::Gpu : Processor::Cpu;
    const int64_t effort =
        kVerificationEffort * kVerifiedInFull / std::max(std::ssize(plan_.steps().steps), kVerifiedInFull);
    Verification all;
    plan_.inspect(bound_.inputs, [&](size_t step, std::span<std::byte* const> data) {
      const Verification own = verify(*plan_.kernel(step).program(plan_.signature(step)), data.first(data.size() - 1),
                                      data, processor, 0, effort);
      all = {all.checked_elements + own.checked_elements, all.undecided_elements + own.undecided_elements,
             all.total_elements + own.total_elements, std::max(all.worst_share, own.worst_share)};
    });
    return all;
  }

  Report with_profile(const Report& run) {
    const model::Profile found = profile(plan_, bound_.inputs);
    Json object = Json::parse(run.json);
    for (const model::Profile::Row& row : found.rows) {
      object["profile"].push_back({{"nodes", row.nodes},
                                   {"kernel", row.kernel},
                                   {"seconds", row.seconds},
                                   {"peak_share", found.peak_bytes > 0 ? Json(row.peak_share) : Json()}});
    }
    return report_of(run.text + to_string(found), object);
  }

  const CommandOptions& options_;
  Stopwatch since_load_;
  onnx::Model model_;
  ModelInputs inputs_;
  onnx::Model::Bound bound_;
  model::Plan& plan_;
};

}  // namespace

KernelOptions read_model_options(const CommandOptions& options) {
  for (const auto& [name, is_given] : {std::pair("--kernel", options.kernel.has_value()),
                                       {"--schedule", options.schedule_file.has_value()},
                                       {"--tile", options.tile.has_value()},
                                       {"--type", !options.types.empty()},
                                       {"--plot", options.plot.has_value()}}) {
    if (is_given) throw UsageError(fmt::format("{} is for a kernel, not for a model", name), "leave it out");
  }
  if (!options.dynamic.empty()) {
    fail(Code::Unsupported, "a model is compiled for fixed sizes, so none can be left open", {},
         "give each with --size; to serve several, build a library for each with its own --name");
  }
  return read_kernel_options(options);
}

Report perform_on_model(const CommandOptions& options) {
  ModelCommand command(options);
  if (options.request == Request::Run) return command.run();
  if (options.request == Request::Check) return command.check();
  return options.request == Request::Emit ? command.emit() : command.tune();
}

}  // namespace tw
