#include "graph_type.h"

#include <fmt/core.h>

#include "call.h"
#include "dlpack_tensors.h"
#include "graph/task_graph.h"
#include "kernel_type.h"
#include "numbers.h"
#include "numpy_arrays.h"

namespace tw::python {
namespace {

using graph::HostArray;

std::vector<std::string> strings_of(nb::handle list) {
  std::vector<std::string> strings;
  for (const nb::handle each : list) strings.push_back(string_of(each));
  return strings;
}

std::optional<graph::Number> number_of(nb::handle object) {
  Operand operand{.object = object};
  if (!read_number(operand)) return std::nullopt;
  graph::Number number{.type = operand.type, .is_weak = !numpy_scalar_type(object)};
  if (is_float(number.type)) {
    number.value = Scalar::of_real(PyFloat_AsDouble(object.ptr()));
  } else if (number.type == ScalarType::Bool) {
    number.value.integer = PyObject_IsTrue(object.ptr());
  } else {
    const nb::object index = checked(PyNumber_Index(object.ptr()));
    int overflow = 0;
    number.value.integer = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
    if (overflow == 0) return number;
    number.type = ScalarType::U64;
    number.value.integer = static_cast<int64_t>(PyLong_AsUnsignedLongLong(index.ptr()));
    if (PyErr_Occurred() == nullptr) return number;
    PyErr_Clear();
    fail(Code::Type, "an int does not fit in 64 bits", {}, "pass a float");
  }
  return number;
}

/// A name, which comes as bytes, or a number.
graph::Operand operand_of(nb::handle object, std::string_view what) {
  if (nb::isinstance<nb::bytes>(object)) return string_of(object);
  if (const std::optional<graph::Number> number = number_of(object)) return *number;
  fail(Code::Type, fmt::format("{} must be a name or a number, not {}", what, Py_TYPE(object.ptr())->tp_name), {},
       "give an array a name with bind(name, array), and pass that name");
}

/// (type, shape) for a tensor, and (type, value, is_weak) for a number.
nb::tuple describe(const graph::OperandType& operand) {
  if (const auto* tensor = std::get_if<graph::TensorType>(&operand)) {
    nb::list shape;
    for (const int64_t extent : tensor->shape) shape.append(extent);
    return nb::make_tuple(to_str(name_of(tensor->element)), nb::tuple(shape));
  }
  const auto& number = std::get<graph::Number>(operand);
  nb::object value = is_float(number.type) ? nb::cast(number.value.real()) : nb::cast(number.value.integer);
  if (number.type == ScalarType::U64) value = nb::cast(static_cast<uint64_t>(number.value.integer));
  return nb::make_tuple(to_str(name_of(number.type)), value, number.is_weak);
}

nb::tuple describe(const tilewright::Transfers& all) {
  return nb::make_tuple(all.uploads, all.downloads, all.uploaded_bytes, all.downloaded_bytes);
}

void check_signals() {
  const WithGil held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <typename Action>
decltype(auto) without_gil(const Action& action) {
  const WithoutGil released;
  return action();
}

class PythonGraph {
 public:
  PythonGraph(nb::handle targets, nb::object choose_kernel)
      : choose_kernel_(std::move(choose_kernel)), engine_(strings_of(targets)) {
    import_numpy();
  }

  /// Sets `owners[key]` to what must live for as long as the name is bound. If Python did that, a signal's handler
  /// could raise in between.
  void bind(nb::handle key, nb::handle value, int kind, nb::handle owners) {
    const std::string name = string_of(key);
    Arena arena;
    Operand operand{.object = value, .name = &name, .written = kind == 0};
    if (read_numpy_array(operand, arena) || read_dlpack_tensor(operand, arena)) {
      HostArray array = host_array(operand, static_cast<HostArray::Kind>(kind));
      nb::object owner = nb::none();
      if (array.kind != HostArray::Kind::State) {
        owner = nb::make_tuple(value, operand.export_owner.is_valid() ? operand.export_owner : nb::none());
      }
      without_gil([&] { engine_.bind(name, std::move(array)); });
      owners[key] = owner;
      return;
    }
    const std::optional<graph::Number> number = kind == 0 ? number_of(value) : std::nullopt;
    if (!number) {
      fail(Code::Type,
           fmt::format("'{}' takes an array{}, not {}", name, kind == 0 ? " or a number" : "",
                       Py_TYPE(value.ptr())->tp_name),
           {}, "pass a NumPy array or a tensor with DLPack; a scalar is given with bind");
    }
    engine_.bind(name, *number);
    owners[key] = nb::none();
  }

  void keep(nb::handle key) {
    const std::string name = string_of(key);
    without_gil([&] { engine_.keep(name); });
  }

  void add_task(size_t number, nb::handle name, nb::handle arguments, nb::handle out, nb::handle targets) {
    graph::Task task{.name = string_of(name), .results = strings_of(out), .targets = strings_of(targets)};
    task.choose_kernel = [this, number](const std::string& unique, auto types) {
      return choose(number, unique, types);
    };
    for (const nb::handle argument : arguments) {
      task.arguments.push_back(
          operand_of(argument, fmt::format("argument {} of task '{}'", task.arguments.size() + 1, task.name)));
    }
    without_gil([&] { engine_.add_task(std::move(task)); });
  }

  void begin_repeat(nb::handle count, nb::handle swaps) {
    constexpr std::string_view kCount = "the count of a repeat";
    const graph::Operand turns = operand_of(count, kCount);
    const auto* name = std::get_if<std::string>(&turns);
    graph::RepeatBegin begin{name != nullptr ? graph::Count(*name) : turns_in(std::get<graph::Number>(turns), kCount)};
    for (const nb::handle pair : swaps) begin.swaps.emplace_back(string_of(pair[0]), string_of(pair[1]));
    engine_.begin_repeat(std::move(begin));
  }

  void end_repeat() {
    without_gil([&] { engine_.end_repeat(); });
  }
  void cancel_repeat() { engine_.cancel_repeat(); }
  void warm_up() {
    without_gil([&] { engine_.warm_up(); });
  }
  void run(bool checks_signals) {
    without_gil([&] { engine_.run(checks_signals ? check_signals : nullptr); });
  }

  nb::tuple profile(bool checks_signals) {
    const tilewright::Profile made =
        without_gil([&] { return engine_.profile(checks_signals ? check_signals : nullptr); });
    nb::list rows;
    for (const tilewright::Profile::Row& row : made.rows) {
      rows.append(
          nb::make_tuple(to_str(row.kind), to_str(row.name), to_str(row.target), row.count, row.bytes, row.seconds));
    }
    return nb::make_tuple(made.seconds, describe(made.transfers), rows, to_str(made.table), to_str(made.trace));
  }

  nb::object read(nb::handle key) {
    const std::string name = string_of(key);
    graph::TaskGraph::Copy copy = without_gil([&] { return engine_.read(name); });
    require_numpy_array(copy.type.element, copy.type.shape, name);
    return make_numpy_array(std::move(copy.memory), copy.type.element, copy.type.shape);
  }

  [[nodiscard]] nb::tuple transfers() const { return describe(engine_.transfers()); }
  nb::str plan(bool with_source) {
    return to_str(without_gil([&] { return engine_.plan(with_source); }));
  }
  nb::str dot() {
    return to_str(without_gil([&] { return engine_.dot(); }));
  }

 private:
  static HostArray host_array(const Operand& operand, HostArray::Kind kind) {
    if (operand.gpu) {
      fail(
          Code::Device,
          fmt::format("'{}' is on cuda:{}, and a graph takes arrays in the host's memory", *operand.name, *operand.gpu),
          {}, "copy it to the host; with keep or constant it goes back to the GPU once");
    }
    const View& view = operand.view;
    return {.kind = kind,
            .type = {operand.type, {view.shape.begin(), view.shape.end()}},
            .data = view.data,
            .byte_strides = {view.byte_strides.begin(), view.byte_strides.end()},
            .is_swapped = view.swapped,
            .is_read_only = operand.read_only};
  }

  /// Python answers with a Kernel, its sizes, and None or what each parameter takes: (position,) or a number.
  graph::KernelChoice choose(size_t number, const std::string& name, std::span<const graph::OperandType> types) const {
    const WithGil held;
    nb::list described;
    for (const graph::OperandType& type : types) described.append(describe(type));
    const nb::object answer = choose_kernel_(number, to_str(name), described);
    const CallableKernel& callable = callable_of(answer[0]);
    graph::KernelChoice choice{.kernel = {callable.kernel.source(), callable.options, !callable.follows_tensors}};
    for (const nb::handle pair : answer[1]) {
      const std::string size = string_of(pair[0]);
      choice.sizes.emplace(size, read_size(size, pair[1]));
    }
    if (answer[2].is_none()) return choice;
    auto& arguments = choice.arguments.emplace();
    for (const nb::handle taken : answer[2]) {
      if (nb::isinstance<nb::tuple>(taken)) {
        arguments.emplace_back(nb::cast<size_t>(taken[0]));
      } else {
        arguments.emplace_back(std::get<graph::Number>(operand_of(taken, "a default")));
      }
    }
    return choice;
  }

  nb::object choose_kernel_;
  graph::TaskGraph engine_;
};

}  // namespace

void add_graph_type(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      raise_current_exception();
    }
  });
  nb::class_<PythonGraph>(module, "Graph")
      .def(nb::init<nb::handle, nb::object>())
      .def("bind", &PythonGraph::bind, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("keep", &PythonGraph::keep)
      .def("add_task", &PythonGraph::add_task)
      .def("begin_repeat", &PythonGraph::begin_repeat, nb::arg().none(), nb::arg())
      .def("end_repeat", &PythonGraph::end_repeat)
      .def("cancel_repeat", &PythonGraph::cancel_repeat)
      .def("warm_up", &PythonGraph::warm_up)
      .def("run", &PythonGraph::run)
      .def("profile", &PythonGraph::profile)
      .def("read", &PythonGraph::read)
      .def("transfers", &PythonGraph::transfers)
      .def("plan", &PythonGraph::plan)
      .def("dot", &PythonGraph::dot);
}

}  // namespace tw::python
