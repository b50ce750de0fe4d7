// The class is written against Python's C API because nanobind gives instances no vectorcall, and packing the
// arguments into a tuple and a dict would be a large part of a small call.

#include "kernel_type.h"

#include <fmt/core.h>
#include <structmember.h>

#include <array>
#include <bit>
#include <cstddef>

#include "call.h"
#include "numpy_arrays.h"

namespace tw::python {
namespace {

struct KernelObject {
  PyObject base;
  vectorcallfunc vectorcall;
  CallableKernel* callable;
  PyObject* reduction;
  PyObject* weak_references;
};

PyTypeObject* kernel_type = nullptr;

KernelObject& contents(PyObject* self) { return *reinterpret_cast<KernelObject*>(self); }

template <typename Action>
PyObject* for_python(const Action& action) {
  try {
    return action().release().ptr();
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

PyObject* call(PyObject* self, PyObject* const* values, size_t flagged_count, PyObject* keywords) {
  const auto count = static_cast<size_t>(PyVectorcall_NARGS(flagged_count));
  return for_python([&] { return call_kernel(*contents(self).callable, values, count, keywords); });
}

void destroy(PyObject* self) {
  const KernelObject& object = contents(self);
  if (object.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  delete object.callable;
  Py_XDECREF(object.reduction);
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

const Kernel& kernel_of(PyObject* self) { return contents(self).callable->kernel; }

PyObject* get_name(PyObject* self, void* /*closure*/) {
  return for_python([&] { return to_str(kernel_of(self).name()); });
}

PyObject* get_target(PyObject* self, void* /*closure*/) {
  return for_python([&] { return to_str(kernel_of(self).options().target.spelling); });
}

PyObject* get_source(PyObject* self, void* /*closure*/) {
  return for_python([&] { return to_str(kernel_of(self).source().text); });
}

PyObject* get_threads(PyObject* self, void* /*closure*/) { return PyLong_FromLong(kernel_of(self).options().threads); }

PyObject* represent(PyObject* self) {
  const Kernel& kernel = kernel_of(self);
  return for_python([&] {
    return to_str(fmt::format("<tilewright.Kernel {} for {}>", kernel.name(), kernel.options().target.spelling));
  });
}

PyObject* reduce(PyObject* self, PyObject* /*unused*/) { return Py_NewRef(contents(self).reduction); }

PyObject* tune(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return for_python([&] {
    const nb::object function = nb::module_::import_("tilewright._tune").attr("tune");
    return checked(PyObject_Call(checked(PyMethod_New(function.ptr(), self)).ptr(), arguments, keywords));
  });
}

}  // namespace

nb::object make_kernel_type() {
  static auto members =
      std::to_array<PyMemberDef>({{"__vectorcalloffset__", T_PYSSIZET, offsetof(KernelObject, vectorcall), READONLY},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(KernelObject, weak_references), READONLY},
                                  {}});
  static auto properties =
      std::to_array<PyGetSetDef>({{"name", get_name, nullptr, "Its name in the source."},
                                  {"source", get_source, nullptr, "The text that it was compiled from."},
                                  {"target", get_target, nullptr, "The target that was given, or else 'cpu'."},
                                  {"threads", get_threads, nullptr, "The most that a call on a CPU uses."},
                                  {}});
  const char* tune_documentation =
      "tune($self, /, *arguments, budget=None, trials=None, strategy='guided', timeout=None, seed=0, workers=(), "
      "ray=None, progress=True, sizes=None, **named_sizes)\n--\n\n"
      "Searches for the fastest schedule for a call with these arguments, which it leaves as they are.\n\n"
      "Later calls use it, in any process. Times are in seconds; without a budget or a limit on trials it takes a "
      "minute.\n"
      "`strategy` is 'guided', 'random' or 'grid'. `workers` are shell commands that start one on another machine, "
      "and\n"
      "`ray` is the address of a cluster. Returns a `Tuning`.";
  static auto methods = std::to_array<PyMethodDef>(
      {{"__reduce__", reduce, METH_NOARGS},
       {"tune", std::bit_cast<PyCFunction>(&tune), METH_VARARGS | METH_KEYWORDS, tune_documentation},
       {}});
  const char* documentation =
      "A kernel from `compile` or `load`. Any number of threads may call it.\n\n"
      "kernel(*arguments, out=None, **sizes) takes tensors and scalars in order, and sizes by name.\n"
      "It returns None, one result, or a tuple.";
  auto slots = std::to_array<PyType_Slot>({{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                           {Py_tp_repr, reinterpret_cast<void*>(represent)},
                                           {Py_tp_members, members.data()},
                                           {Py_tp_getset, properties.data()},
                                           {Py_tp_methods, methods.data()},
                                           {Py_tp_doc, const_cast<char*>(documentation)},
                                           {}});
  PyType_Spec specification{
      "tilewright.Kernel", sizeof(KernelObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  nb::object type = checked(PyType_FromSpec(&specification));
  kernel_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  return type;
}

CallableKernel& callable_of(nb::handle kernel) {
  if (Py_TYPE(kernel.ptr()) != kernel_type) throw nb::type_error("expected a Kernel");
  return *contents(kernel.ptr()).callable;
}

nb::object make_kernel(SourceFile source, KernelOptions options, bool has_target, nb::handle reduction) {
  import_numpy();
  nb::object self = checked(kernel_type->tp_alloc(kernel_type, 0));
  KernelObject& object = contents(self.ptr());
  object.vectorcall = call;
  object.reduction = reduction.inc_ref().ptr();
  {
    const WithoutGil released;
    object.callable = new CallableKernel(std::move(source), std::move(options), has_target);
  }
  return self;
}

nb::object emit_loops(nb::handle kernel, const nb::list& shapes, const nb::dict& sizes) {
  if (Py_TYPE(kernel.ptr()) != kernel_type) throw nb::type_error("expected a Kernel");
  Signature signature;
  for (const nb::handle shape : shapes) {
    ArgumentLayout layout;
    for (const nb::handle extent : shape) layout.shape.push_back(nb::cast<int64_t>(extent));
    signature.arguments.push_back({.layout = std::move(layout)});
  }
  for (const auto& [name, size] : sizes) signature.sizes.emplace(nb::str(name).c_str(), nb::cast<int64_t>(size));
  return checked(for_python([&] { return to_str(kernel_of(kernel.ptr()).emit(signature, Stage::Loops)); }));
}

}  // namespace tw::python
