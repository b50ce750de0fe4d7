#pragma once

#include "support.h"
#include "tune/tune.h"

namespace tw::python {

/// From the words that run the command in this Python.
Launchers read_launchers(nb::handle command);

/// These take and give what the package's `_tune` does.
TuneOptions read_tune_options(const nb::dict& given);
nb::dict to_fields(const TuneReport& report);

/// Runs `search` without the GIL, and shows its progress through `write`.
void watch_tuning(nb::handle write, int columns, const std::function<void(const Observer&)>& search);

/// Adds `tune`.
void define_tuning(nb::module_& module);

void send_warnings_to_python();

}  // namespace tw::python
