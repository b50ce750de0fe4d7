#include "support.h"

#include <unistd.h>

#include <new>

#include "api/internals.h"
#include "support/diagnostic.h"

namespace tw::python {
namespace {

void raise(const tilewright::Error& from) {
  const nb::object type = nb::module_::import_("tilewright._error").attr("Error");
  const nb::object error = type(to_str(from.code()), to_str(from.message())).attr("_shown_as")(to_str(from.what()));
  if (from.line() > 0) {
    error.attr("line") = from.line();
    error.attr("column") = from.column();
  }
  if (!from.hint().empty()) error.attr("hint") = to_str(from.hint());
  if (!from.tile().empty()) error.attr("tile") = to_str(from.tile());
  PyErr_SetObject(type.ptr(), error.ptr());
}

void raise(const Diagnostic& diagnostic) { raise(tilewright::Internals::make_error(diagnostic)); }

void translate_current_exception() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise(error.diagnostic());
  } catch (const tilewright::Error& error) {
    raise(error);
  } catch (const std::bad_alloc&) {
    raise({.code = Code::Resources, .message = "the process ran out of memory"});
  } catch (const std::exception& error) {
    raise({.code = Code::Internal,
           .message = error.what(),
           .hint = "this is a bug in Tilewright: please report it with the kernel and its sizes"});
  }
}

template <typename Take>
void take_gil(const Take& take) {
  try {
    take();
  } catch (...) {
    // Python ends a daemon thread that returns after it has shut down by unwinding the stack, which would release
    // objects without the GIL. The process is about to end, so the thread stops here instead.
    while (true) pause();
  }
}

}  // namespace

void raise_current_exception() noexcept {
  try {
    translate_current_exception();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
}

std::string string_of(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace")).release());
}

WithGil::WithGil() {
  take_gil([&] { state_ = PyGILState_Ensure(); });
}

void WithoutGil::restore(PyThreadState* state) {
  take_gil([&] { PyEval_RestoreThread(state); });
}

}  // namespace tw::python
