#include "cli/tuning.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "cli/inputs.h"
#include "cli/output_file.h"
#include "expr/buffer_bytes.h"
#include "runtime/memory.h"
#include "support/warning.h"
#include "tune/display.h"

namespace tw {
namespace {

constinit std::atomic<int> interruptions = 0;

/// Counts Ctrl-C for as long as it lives, unless the process was started to ignore it.
class InterruptCounter {
 public:
  InterruptCounter() {
    sigaction(SIGINT, nullptr, &before_);
    struct sigaction counting{};
    counting.sa_handler = [](int) {
      // Whatever the tuner is waiting for, the third ends it.
      if (++interruptions < 3) return;
      std::signal(SIGINT, SIG_DFL);
      std::raise(SIGINT);
    };
    counting.sa_flags = SA_RESTART;
    if (before_.sa_handler != SIG_IGN) sigaction(SIGINT, &counting, nullptr);
  }
  ~InterruptCounter() { sigaction(SIGINT, &before_, nullptr); }
  InterruptCounter(const InterruptCounter&) = delete;
  InterruptCounter& operator=(const InterruptCounter&) = delete;
  InterruptCounter(InterruptCounter&&) = delete;
  InterruptCounter& operator=(InterruptCounter&&) = delete;

 private:
  struct sigaction before_{};
};

/// 0 where there is no terminal that can redraw a line.
int terminal_columns() {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void show_tuning(const std::function<void(const Observer&)>& search) {
  const int columns = terminal_columns();
  ProgressText text(columns);
  if (columns > 0) {
    set_warning_sink([](const std::string& message) {
      write_all(STDERR_FILENO, ProgressText(1).finish() + "warning: " + message + '\n');
    });
  }
  const InterruptCounter counter;
  try {
    search([&](const Progress& progress) {
      write_all(STDERR_FILENO, text.update(progress));
      return interruptions.load();
    });
    write_all(STDERR_FILENO, text.finish());
  } catch (const Error&) {
    write_all(STDERR_FILENO, text.finish());
    throw;
  }
}

TuneReport tune_kernel(const CommandOptions& options) {
  TuneRequest request{
      .source = read_kernel_source(options), .kernel = read_kernel_options(options), .options = options.tuning};
  // The target may be on another machine alone.
  const Kernel kernel(request.source, {.kernel = options.kernel, .target = "interp"});
  return with_source(kernel.source(), [&] {
    Inputs inputs(kernel, options);
    request.signature = inputs.signature();
    const std::shared_ptr<const Program> program = kernel.program(request.signature);
    std::vector<OutputFile> plots;
    if (options.plot) plots.push_back({.path = *options.plot});
    require_writable(plots);

    int64_t bytes = 0;
    for (const Buffer& parameter : program->parameters) bytes = saturating_add(bytes, bytes_of(parameter));
    require_memory(bytes, "the kernel's arguments");
    std::vector<Block> blocks;
    std::vector<std::byte*> data;
    for (const Buffer& parameter : program->parameters)
      data.push_back(blocks.emplace_back(bytes_of(parameter), fmt::format("'{}'", parameter->name)).data());
    inputs.load(*program, data);
    request.arguments.assign(data.begin(), data.end());
    try {
      TuneReport report;
      show_tuning([&](const Observer& observer) { report = tune(request, observer); });
      for (OutputFile& file : plots) file.prefix = plot(report);
      save_outputs(plots);
      return report;
    } catch (const Error& error) {
      throw inputs.explain(error);
    }
  });
}

}  // namespace tw
