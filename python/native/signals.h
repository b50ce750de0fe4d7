#pragma once

namespace tw::python {

/// Lets Python's signal handlers run during long work on the main thread, which stops if one raises.
void obey_signal_handlers();

}  // namespace tw::python
