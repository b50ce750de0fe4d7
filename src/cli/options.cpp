#include "cli/options.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "compile/kernel.h"
#include "support/extension.h"

namespace tw {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kCommandsHint =
    "the commands are run, check, emit, tune, build, records, worker and devices; see 'tilewright --help'";

/// The options that need more reading than CLI11 gives them.
struct RawOptions {
  Texts sizes;
  Texts types;
  Texts dynamic;
  Texts inputs;
  Texts outputs;
  std::optional<std::string> threads;
  std::string stage;
  std::string precision = "f32";
  std::optional<std::string> budget;
  std::optional<std::string> timeout;
  std::optional<std::string> trials;
  std::optional<std::string> seed;
  std::string strategy = "guided";
};

void add_repeated(CLI::App& command, const char* name, Texts& values, const char* form, const char* description) {
  command.add_option(name, values, description)->type_name(form)->allow_extra_args(false);
}

void add_optional(CLI::App& command, const char* name, std::optional<std::string>& value, const char* form,
                  const char* description) {
  command.add_option_function<std::string>(
             name, [&value](const std::string& text) { value = text; }, description)
      ->type_name(form);
}

void add_records_option(CLI::App& command, CommandOptions& options) {
  add_optional(command, "--records", options.records, "FILE", "The database of tuning records (default: your own)");
}

void add_tuning_options(CLI::App& command, CommandOptions& options, RawOptions& raw) {
  add_optional(command, "--budget", raw.budget, "60s",
               "The time for everything (default: 60s, unless --trials is given)");
  add_optional(command, "--trials", raw.trials, "N", "The most new candidates to try");
  command.add_option("--strategy", raw.strategy, "guided (default), random or grid")->type_name("NAME");
  add_optional(command, "--timeout", raw.timeout, "10s",
               "When a call counts as hung (default: 10s, or 20 default calls)");
  add_optional(command, "--seed", raw.seed, "N", "For the strategy's random choices (default: 0)");
  add_repeated(command, "--worker", options.tuning.workers, "COMMAND", "Measure there: 'ssh board tilewright-worker'");
  add_optional(command, "--ray", options.tuning.ray, "ADDRESS", "Measure on a Ray cluster: HOST:PORT, or auto");
  add_optional(command, "--plot", options.plot, "FILE.svg", "Draw the best time against the trials");
}

void add_kernel_options(CLI::App& command, CommandOptions& options, RawOptions& raw) {
  command.add_option("FILE", options.file, "A .tw file, or an .onnx model")->type_name("")->required();
  add_optional(command, "--kernel", options.kernel, "NAME", "The kernel, where the file has several");
  add_repeated(command, "--input", raw.inputs, "A=a.npy", "An argument; a scalar also takes a number: alpha=0.5");
  add_repeated(command, "--size", raw.sizes, "M=64,N=32", "Sizes that no input gives");
  add_repeated(command, "--dynamic", raw.dynamic, "M", "Sizes to leave open, so that one compile serves every value");
  add_repeated(command, "--type", raw.types, "T=f16", "Type parameters that no input gives (default: f32)");
  command.add_option("--target", options.target, "cpu (default), cuda, opencl, interp, cuda:sm_80+sim, FILE.json, ...")
      ->type_name("TARGET");
  add_optional(command, "--threads", raw.threads, "N", "Threads to use on a CPU (default: the target's cores)");
  add_optional(command, "--schedule", options.schedule_file, "FILE", "A schedule, in place of the automatic one");
  add_optional(command, "--tile", options.tile, "TILE",
               "On cuda and opencl: block=128x128x32,warp=64x64x32,instruction=16x8x8,stages=3 or threads=16x16");
  command.add_option("--precision", raw.precision, "Let a device that has tf32 use it for f32 products")
      ->type_name("tf32");
  add_records_option(command, options);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

Texts split_at_commas(const Texts& lists) {
  Texts items;
  for (std::string_view list : lists) {
    while (!list.empty()) {
      const size_t end = std::min(list.find(','), list.size());
      items.emplace_back(trimmed(list.substr(0, end)));
      list.remove_prefix(std::min(end + 1, list.size()));
    }
  }
  return items;
}

std::map<std::string, std::string> by_name(const Texts& items, std::string_view option, std::string_view example) {
  std::map<std::string, std::string> values;
  for (const std::string& item : items) {
    const size_t equals = item.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == item.size()) {
      throw UsageError(fmt::format("{} takes NAME=VALUE, not '{}'", option, item),
                       fmt::format("write it as in {} {}", option, example));
    }
    const std::string name(trimmed(std::string_view(item).substr(0, equals)));
    if (!values.emplace(name, item.substr(equals + 1)).second) {
      throw UsageError(fmt::format("{} gives '{}' twice", option, name), "keep one of them");
    }
  }
  return values;
}

template <typename Integer>
std::errc read_integer(std::string_view text, Integer& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

int64_t parse_size(const std::string& name, std::string_view text) {
  int64_t size = 0;
  const std::errc error = read_integer(text, size);
  if (error == std::errc::invalid_argument || text.starts_with('-')) {
    throw UsageError(fmt::format("the size '{}' must be a whole number of 0 or more, not '{}'", name, text),
                     fmt::format("write it as in --size {}=1024", name));
  }
  if (error != std::errc()) {
    fail(Code::Limit, fmt::format("the size '{}' is {}; the limit is 2^63 - 1", name, text), {}, "use a smaller size");
  }
  return size;
}

ScalarType parse_type(std::string_view text) {
  if (const std::optional<ScalarType> type = parse_scalar_type(text)) return *type;
  throw UsageError(fmt::format("--type knows no type '{}'", text),
                   "the types are bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64");
}

int parse_threads(const std::string& text) {
  int threads = 0;
  if (read_integer(text, threads) == std::errc() && threads > 0) return threads;
  throw UsageError(fmt::format("--threads takes a count of 1 or more, not '{}'", text),
                   "leave it out to use the target's cores");
}

Stage parse_stage(const std::string& text) {
  static constexpr std::array<std::string_view, 4> kStages = {"schedule", "loops", "source", "asm"};
  const auto* found = std::ranges::find(kStages, text);
  if (found != kStages.end()) return static_cast<Stage>(found - kStages.begin());
  throw UsageError(fmt::format("there is no stage '{}'", text), "the stages are schedule, loops, source and asm");
}

double parse_duration(std::string_view option, const std::string& text) {
  static constexpr std::array<std::pair<std::string_view, double>, 7> kUnits = {
      {{"", 1}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  for (const auto& [unit, seconds] : kUnits) {
    if (error == std::errc() && unit == end && number > 0 && std::isfinite(number * seconds)) return number * seconds;
  }
  throw UsageError(fmt::format("{} takes a time above 0, not '{}'", option, text),
                   "write it as in 500ms, 30s, 5m or 1h");
}

int64_t parse_count(std::string_view option, const std::string& text, int64_t least) {
  int64_t count = 0;
  if (read_integer(text, count) == std::errc() && count >= least) return count;
  throw UsageError(fmt::format("{} takes a whole number of {} or more, not '{}'", option, least, text),
                   fmt::format("write it as in {} 10", option));
}

void read_tuning_options(const RawOptions& raw, CommandOptions& options) {
  TuneOptions& tuning = options.tuning;
  if (raw.budget) tuning.budget = parse_duration("--budget", *raw.budget);
  if (raw.timeout) tuning.timeout = parse_duration("--timeout", *raw.timeout);
  if (raw.trials) tuning.trials = parse_count("--trials", *raw.trials, 1);
  if (raw.seed) tuning.seed = static_cast<uint64_t>(parse_count("--seed", *raw.seed, 0));
  const std::optional<StrategyKind> strategy = parse_strategy(raw.strategy);
  if (!strategy)
    throw UsageError(fmt::format("there is no strategy '{}'", raw.strategy),
                     "the strategies are guided, random and grid");
  tuning.strategy = *strategy;
  if (std::ranges::count(tuning.workers, "") > 0)
    throw UsageError("--worker takes a command", "leave it out to measure here");
  if (options.plot && !has_extension(*options.plot, ".svg"))
    throw UsageError(fmt::format("a plot is an SVG file, and cannot be '{}'", *options.plot), "end its name with .svg");
}

void read_raw_options(const RawOptions& raw, CommandOptions& options) {
  for (const auto& [name, text] : by_name(split_at_commas(raw.sizes), "--size", "M=1024,N=512")) {
    options.sizes[name] = parse_size(name, trimmed(text));
  }
  for (const auto& [name, text] : by_name(split_at_commas(raw.types), "--type", "T=f16")) {
    options.types[name] = parse_type(trimmed(text));
  }
  if (options.request == Request::Build && options.folder.empty())
    throw UsageError("-o takes a folder", "write it as in -o build, or -o . for this one");
  options.dynamic = split_at_commas(raw.dynamic);
  if (options.request == Request::Tune && !options.dynamic.empty())
    throw UsageError("`tune` takes no --dynamic", "tune at fixed sizes; a record serves the open sizes near its own");
  options.inputs = by_name(raw.inputs, "--input", "A=a.npy");
  options.outputs = by_name(raw.outputs, "--output", "C=c.npy");
  if (raw.threads) options.threads = parse_threads(*raw.threads);
  if (options.request == Request::Emit) options.stage = parse_stage(raw.stage);
  const std::optional<Precision> precision = parse_precision(raw.precision);
  if (!precision) {
    throw UsageError(fmt::format("there is no precision '{}'", raw.precision), "the precisions are f32 and tf32");
  }
  options.precision = *precision;
  read_tuning_options(raw, options);
}

[[noreturn]] void fail_usage(const CLI::App& app, const std::string& problem) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  // CLI11 reports a missing argument first, though a misspelt option is then the likelier cause.
  const Texts unknown = app.remaining(true);
  if (chosen.empty()) {
    throw UsageError(unknown.empty() ? problem : fmt::format("there is no command '{}'", unknown.front()),
                     kCommandsHint);
  }
  if (chosen.front()->get_name() == "records" && chosen.front()->get_subcommands().empty())
    throw UsageError("`records` takes list, export or import", "see 'tilewright records --help'");
  throw UsageError(unknown.empty() ? problem : fmt::format("unexpected argument '{}'", unknown.front()),
                   fmt::format("see 'tilewright {} --help'", chosen.front()->get_name()));
}

}  // namespace

CommandOptions parse_options(std::vector<std::string> arguments) {
  CommandOptions options;
  RawOptions raw;
  CLI::App app("Compiles tensor kernels from their maths, and runs them.", "tilewright");
  app.set_version_flag("--version", "", "Print the version and exit");
  app.require_subcommand(0, 1);
  const auto add_json = [](CLI::App& command) { command.add_flag("--json")->description("Print one JSON object"); };
  const auto add_command = [&](const char* name, Request request, const char* description) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, description)->group("Commands");
    command.callback([&options, request] { options.request = request; });
    if (request < Request::Devices) add_kernel_options(command, options, raw);
    // These speak a protocol on their standard output.
    if (request != Request::Worker && request != Request::Compiler) add_json(command);
    return command;
  };
  add_json(app);
  CLI::App& run = add_command("run", Request::Run, "Compile a kernel, run it and time it; absent inputs are random");
  add_repeated(run, "--output", raw.outputs, "C=c.npy", "Where to save a result or an inout");
  run.add_flag("--verify", options.verify, "Check the results against the kernel's maths");
  run.add_flag("--profile", options.profile, "For a model, list each step with what was fused into it and its time");
  add_command("check", Request::Check, "Say whether a kernel fits a target, with the resources of each launch");
  add_command("emit", Request::Emit, "Print a stage of a kernel's compilation")
      .add_option("--stage", raw.stage, "schedule, loops, source or asm")
      ->type_name("STAGE")
      ->required();
  CLI::App& tune = add_command("tune", Request::Tune, "Search for a kernel's fastest schedule, and record it");
  add_tuning_options(tune, options, raw);
  // It is read only to be refused with a reason.
  tune.get_option("--dynamic")->group("");
  CLI::App& build = add_command("build", Request::Build, "Write a C library of a file's kernels, or of a model");
  build.add_option("-o,--output", options.folder, "The folder for NAME.h, libNAME.a and libNAME.so")
      ->type_name("DIR")
      ->required();
  build.get_option("--target")
      ->description("cpu (default), cpu:aarch64, cuda:sm_80, FILE.json, ...; several with commas");
  build.get_option("--input")->description("For a model: an input's shape or values");
  add_optional(build, "--name", options.library_name, "NAME",
               "What its functions' names start with (default: the file's)");
  CLI::App& records = *app.add_subcommand("records", "List, export or import tuning records")->group("Commands");
  records.require_subcommand(1)->fallthrough();
  add_records_option(records, options);
  const auto add_action = [&](const char* name, Request request, const char* description) -> CLI::App& {
    CLI::App& action = *records.add_subcommand(name, description)->group("Commands");
    action.callback([&options, request] { options.request = request; });
    add_records_option(action, options);
    add_json(action);
    return action;
  };
  add_action("list", Request::ListRecords, "Show what has been tuned");
  CLI::App& export_lines = add_action("export", Request::ExportRecords, "Write the records as sorted JSON Lines");
  export_lines.add_option("FILE", options.exported_files, "To make, or to merge them into (default: standard output)")
      ->type_name("")
      ->expected(0, 1);
  export_lines.add_flag("--best", options.only_best, "Only the winners, and not every trial");
  add_action("import", Request::ImportRecords, "Merge exported records into the database")
      .add_option("FILE", options.exported_files, "Exported records (default: standard input)")
      ->type_name("");
  add_command("worker", Request::Worker, "Measure for a tuner, which speaks on standard input and output");
  add_command("internal-compiler", Request::Compiler, "The tuner's own child").group("");
  add_command("devices", Request::Devices, "List the targets that can run on this machine");

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return {.request = Request::Help, .help = app.help()};
  } catch (const CLI::CallForVersion&) {
    return {.request = Request::Version};
  } catch (const CLI::ParseError& error) {
    fail_usage(app, error.what());
  }
  if (app.get_subcommands().empty()) fail_usage(app, "no command was given");
  read_raw_options(raw, options);
  return options;
}

bool asks_for_json(const std::vector<std::string>& arguments) {
  const auto end = std::ranges::find(arguments, "--");
  return std::find(arguments.begin(), end, "--json") != end;
}

}  // namespace tw
