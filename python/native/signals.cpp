#include "signals.h"

#include "support.h"
#include "support/interruption.h"

namespace tw::python {

void obey_signal_handlers() {
  set_interruption_check([] {
    const WithGil held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

}  // namespace tw::python
