#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace tw::python {

namespace nb = nanobind;

/// Raises the C++ exception being handled as a `tilewright.Error`, unless it came from Python.
void raise_current_exception() noexcept;

/// Of a `bytes`.
std::string string_of(nb::handle object);

/// Bytes that are not UTF-8, such as a broken line of source, become replacement characters.
nb::str to_str(std::string_view text);

/// Owns a new reference from the C API, whose failure it throws.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// For a thread that has let go of the GIL.
class WithGil {
 public:
  WithGil();
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  WithGil(WithGil&&) = delete;
  WithGil& operator=(WithGil&&) = delete;

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() { restore(state_); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  WithoutGil(WithoutGil&&) = delete;
  WithoutGil& operator=(WithoutGil&&) = delete;

 private:
  static void restore(PyThreadState* state);

  PyThreadState* state_;
};

}  // namespace tw::python
