#include "tuning.h"

#include <fmt/core.h>

#include <deque>

#include "call.h"
#include "gpu_call.h"
#include "kernel_type.h"
#include "support/warning.h"
#include "tune/display.h"

namespace tw::python {
namespace {

/// The compiler cannot wait for the GIL, which a `fork` may hold while it waits for the compiler.
void warn_later(const std::string& message) {
  const auto deliver = [](void* kept) {
    const std::unique_ptr<std::string> text(static_cast<std::string*>(kept));
    return PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", text->c_str());
  };
  auto* kept = new std::string(message);
  if (Py_AddPendingCall(deliver, kept) != 0) delete kept;
}

/// The address of element 0 in the host's memory, with the strides that the signature gives it.
const std::byte* copy_for_workers(const Operand& argument, const Argument& described, std::deque<Block>& copies) {
  const View& view = argument.view;
  if (argument.gpu) {
    const std::span<std::byte> region = region_of(view);
    if (region.data() != view.data) {
      fail(Code::Unsupported,
           fmt::format("'{}' has a negative stride, with which a tensor on a GPU cannot be tuned", *argument.name), {},
           "pass a copy");
    }
    std::byte* copy = copies.emplace_back(std::ssize(region), "a copy of an argument").data();
    download(argument, copy);
    return copy;
  }
  if (is_dense(view) || !described.layout->strides.empty()) return view.data;
  std::byte* copy = copies.emplace_back(dense_bytes(view.shape, view.element_bytes), "a copy of an argument").data();
  copy_to_dense(view, copy);
  return copy;
}

template <typename Value>
nb::dict to_dict(const std::map<std::string, Value>& values) {
  nb::dict result;
  for (const auto& [name, value] : values) {
    if constexpr (std::is_same_v<Value, std::string>) {
      result[to_str(name)] = to_str(value);
    } else {
      result[to_str(name)] = value;
    }
  }
  return result;
}

/// Shows the progress, and keeps the first exception of a signal handler until the best is safe.
class Watcher {
 public:
  Watcher(nb::handle write, int columns) : write_(write), text_(columns) {}

  int observe(const Progress& progress) {
    const WithGil held;
    try {
      if (PyErr_CheckSignals() != 0 || Py_MakePendingCalls() != 0) throw nb::python_error();
      if (const std::string text = text_.update(progress); !text.empty()) write_(to_str(text));
    } catch (nb::python_error& error) {
      if (interruptions_++ == 0) first_.emplace(std::move(error));
    }
    return interruptions_;
  }

  void finish() {
    write_(to_str(text_.finish()));
    if (first_) throw std::move(*first_);
  }

 private:
  nb::handle write_;
  ProgressText text_;
  int interruptions_ = 0;
  std::optional<nb::python_error> first_;
};

nb::object tune_call(nb::handle kernel, const nb::tuple& values, const nb::tuple& keywords, const nb::dict& options,
                     nb::handle write, int columns) {
  CallableKernel& callable = callable_of(kernel);
  const auto search = [&](const Kernel& chosen, const Signature& signature, std::span<const Operand> arguments) {
    TuneRequest request{chosen.source(), callable.options, signature, {}, read_tune_options(options)};
    request.kernel.target = chosen.options().target.spelling;
    std::deque<Block> copies;
    for (size_t position = 0; position < arguments.size(); ++position)
      request.arguments.push_back(copy_for_workers(arguments[position], signature.arguments[position], copies));
    TuneReport report;
    const auto forget = [&] {
      chosen.forget_specializations();
      callable.plans.clear();
    };
    try {
      watch_tuning(write, columns, [&](const Observer& observer) { report = tune(request, observer); });
    } catch (const std::exception&) {
      forget();
      throw;
    }
    forget();
    return to_fields(report);
  };
  try {
    return inspect_call(callable, values, keywords, search);
  } catch (const std::exception&) {
    raise_current_exception();
    throw nb::python_error();
  }
}

}  // namespace

Launchers read_launchers(nb::handle command) {
  Launchers launchers{.tilewright = {}, .python = string_of(command[0])};
  for (const nb::handle word : command) launchers.tilewright.push_back(string_of(word));
  return launchers;
}

TuneOptions read_tune_options(const nb::dict& given) {
  TuneOptions options{.strategy = parse_strategy(string_of(given["strategy"])).value(),
                      .seed = nb::cast<uint64_t>(given["seed"]),
                      .launchers = read_launchers(given["command"])};
  if (!given["budget"].is_none()) options.budget = nb::cast<double>(given["budget"]);
  if (!given["trials"].is_none()) options.trials = nb::cast<int64_t>(given["trials"]);
  if (!given["timeout"].is_none()) options.timeout = nb::cast<double>(given["timeout"]);
  if (!given["ray"].is_none()) options.ray = string_of(given["ray"]);
  for (const nb::handle command : given["workers"]) options.workers.push_back(string_of(command));
  return options;
}

nb::dict to_fields(const TuneReport& report) {
  nb::list history;
  for (const Trial& trial : report.trials) {
    history.append(nb::make_tuple(to_dict(trial.choice), to_str(trial.outcome),
                                  trial.seconds > 0 ? nb::cast(trial.seconds) : nb::none(),
                                  trial.seconds > 0 ? nb::cast(trial.relative) : nb::none(), trial.elapsed));
  }
  nb::dict fields;
  fields["kernel"] = to_str(report.kernel);
  fields["device"] = to_str(report.device);
  fields["confirmed"] = report.is_confirmed;
  fields["space"] = report.space;
  fields["trials"] = report.trials.size();
  fields["failures"] = to_dict(report.failures);
  fields["reasons"] = to_dict(report.reasons);
  fields["pruned"] = report.pruned;
  fields["resumed"] = report.resumed;
  fields["default_seconds"] = report.default_seconds;
  fields["best_seconds"] = report.best_seconds;
  fields["automatic_seconds"] = report.automatic_seconds;
  fields["choice"] = to_dict(report.choice);
  fields["schedule"] = to_str(report.schedule);
  fields["recorded"] = report.is_recorded;
  fields["seconds"] = report.seconds;
  fields["history"] = history;
  fields["_text"] = to_str(describe(report));
  fields["_svg"] = to_str(plot(report));
  return fields;
}

void watch_tuning(nb::handle write, int columns, const std::function<void(const Observer&)>& search) {
  Watcher watcher(write, columns);
  std::exception_ptr failure;
  try {
    const WithoutGil released;
    search([&](const Progress& progress) { return watcher.observe(progress); });
  } catch (const Error&) {
    failure = std::current_exception();
  }
  watcher.finish();
  if (failure) std::rethrow_exception(failure);
}

void define_tuning(nb::module_& module) { module.def("tune", tune_call); }

void send_warnings_to_python() { set_warning_sink(warn_later); }

}  // namespace tw::python
