#include "cli/command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "cli/build.h"
#include "cli/inputs.h"
#include "cli/model.h"
#include "cli/output_file.h"
#include "cli/records.h"
#include "cli/report.h"
#include "cli/tuning.h"
#include "support/large_stack.h"
#include "support/warning.h"
#include "target/devices.h"
#include "tune/compiler_process.h"
#include "worker/protocol.h"

namespace tw {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

Report inspect(const CommandOptions& options) {
  const std::unique_ptr<Kernel> kernel = open_kernel(options);
  const Inputs inputs(*kernel, options);
  if (options.request == Request::Emit) return report_text("text", kernel->emit(inputs.signature(), options.stage));
  std::optional<ScheduleTemplate> schedule;
  if (kernel->options().schedule) schedule = kernel->schedule_template(inputs.signature());
  return report_check(*kernel, kernel->report_fit(inputs.signature()), schedule);
}

Report perform(const CommandOptions& options) {
  if (is_model(options) && options.request != Request::Build) return perform_on_model(options);
  if (options.profile) throw UsageError("--profile is for a model, not for a kernel", "leave it out");
  switch (options.request) {
    case Request::Help: return report_text("help", options.help);
    case Request::Version: return report_version();
    case Request::Run: return report_run(run_kernel(options));
    case Request::Check:
    case Request::Emit: return inspect(options);
    case Request::Tune: return report_tuning(tune_kernel(options));
    case Request::Build: return build_library(options);
    case Request::Devices: return report_devices(list_devices());
    case Request::ListRecords: return list_records(options);
    case Request::ExportRecords: return export_records(options);
    case Request::ImportRecords: return import_records(options);
    case Request::Worker: serve_as_worker();
    case Request::Compiler: serve_as_compiler();
  }
  fail_internal("an unknown request");
}

int execute(std::vector<std::string> arguments, const Launchers& launchers, bool json) {
  CommandOptions options = parse_options(std::move(arguments));
  options.tuning.launchers = launchers;
  const bool array_on_output =
      std::ranges::any_of(options.outputs, [](const auto& output) { return is_standard_output(output.second); });
  if (array_on_output && json) {
    throw UsageError("--json and --output cannot both write to standard output", "save the array to a file");
  }
  const Report report = on_large_stack([&] { return perform(options); });
  const int error = write_all(array_on_output ? STDERR_FILENO : STDOUT_FILENO, json ? report.json : report.text);
  // A reader that has seen enough, as `head` has, wants no message.
  if (error == 0 || error == EPIPE) return error == 0 ? 0 : kFailure;
  fail(Code::Io, fmt::format("cannot write to standard output: {}", std::strerror(error)));
}

void print_error(const Diagnostic& diagnostic, bool json) {
  const Report report = report_error(diagnostic);
  write_all(STDERR_FILENO, report.text);
  if (json) write_all(STDOUT_FILENO, report.json);
}

}  // namespace

int run_command(std::vector<std::string> arguments) { return run_command(std::move(arguments), {}); }

int run_command(std::vector<std::string> arguments, const Launchers& launchers) {
  set_warning_sink(nullptr);
  // These would kill the process in the middle of a write, and leave its temporary files behind.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const bool json = asks_for_json(arguments);
  try {
    return execute(std::move(arguments), launchers, json);
  } catch (const UsageError& error) {
    print_error(error.diagnostic(), json);
    return kWrongUsage;
  } catch (const Error& error) {
    print_error(error.diagnostic(), json);
  } catch (const std::exception& error) {
    print_error(
        {.code = Code::Internal, .message = error.what(), .hint = "this is a bug in Tilewright: please report it"},
        json);
  }
  return kFailure;
}

}  // namespace tw
