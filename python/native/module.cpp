#include <cstdio>
#include <string>
#include <vector>

#include "builder.h"
#include "cli/command.h"
#include "graph_type.h"
#include "kernel_type.h"
#include "maths_type.h"
#include "model_type.h"
#include "openmp_team.h"
#include "operators.h"
#include "signals.h"
#include "support/fork.h"
#include "tuning.h"

namespace tw::python {
namespace {

// The package's Python half has checked these arguments.

SourceFile source_of(nb::handle pair) { return {string_of(pair[0]), string_of(pair[1])}; }

nb::object make_kernel_from(nb::handle source, nb::handle kernel, nb::handle target, nb::handle schedule,
                            nb::handle threads, nb::handle tile, nb::handle precision, nb::handle records,
                            nb::handle reduction, const nb::tuple& dynamic) {
  KernelOptions options{.precision = parse_precision(string_of(precision)).value()};
  if (!target.is_none()) options.target = string_of(target);
  if (!tile.is_none()) options.tile = string_of(tile);
  if (!records.is_none()) options.records = string_of(records);
  if (!kernel.is_none()) options.kernel = string_of(kernel);
  if (!schedule.is_none()) options.schedule = source_of(schedule);
  if (!threads.is_none()) options.threads = nb::cast<int>(threads);
  for (const nb::handle name : dynamic) options.dynamic.push_back(string_of(name));
  try {
    return make_kernel(source_of(source), std::move(options), !target.is_none(), reduction);
  } catch (const std::exception&) {
    raise_current_exception();
    throw nb::python_error();
  }
}

int run_command_from(const nb::list& arguments, nb::handle command) {
  std::vector<std::string> words;
  for (const nb::handle argument : arguments) words.push_back(string_of(argument));
  const Launchers launchers = read_launchers(command);
  const WithoutGil released;
  const int status = run_command(std::move(words), launchers);
  std::fflush(nullptr);
  // The command took them for its standard error.
  send_warnings_to_python();
  return status;
}

}  // namespace
}  // namespace tw::python

NB_MODULE(_native, module) {  // NOLINT: the macro's own names and parameters
  namespace nb = nanobind;
  using namespace tw::python;
  // Leaks at exit are the application's own objects, kept by its daemon threads or its cycles.
  nb::set_leak_warnings(false);
  module.attr("__version__") = TILEWRIGHT_VERSION;
  module.attr("Kernel") = make_kernel_type();
  module.def("make_kernel", make_kernel_from, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg() = nb::tuple());
  module.def("emit_loops", emit_loops);
  obey_signal_handlers();
  add_graph_type(module);
  define_tuning(module);
  send_warnings_to_python();
  define_builder(module.def_submodule("builder"));
  define_operators(module.def_submodule("ops"));
  add_model_type(module);
  add_maths_type(module);
  define_openmp_team(module);
  module.def("run_command", run_command_from);
  // A daemon thread must not be inside LLVM when the process destroys LLVM's globals.
  Py_AtExit(tw::ForkDelay::wait_for_all);
}
