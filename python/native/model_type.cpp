#include "model_type.h"

#include "model/profile.h"
#include "model/tuning.h"
#include "numpy_arrays.h"
#include "onnx/model.h"
#include "tuning.h"

// The package's Python half has checked these arguments, and made each array dense and aligned.
namespace tw::python {
namespace {

using onnx::Model;

void open_model(Model* self, const nb::bytes& source, bool is_path, nb::handle target, nb::handle threads,
                nb::handle precision, nb::handle records) {
  KernelOptions options{.target = string_of(target), .precision = parse_precision(string_of(precision)).value()};
  if (!threads.is_none()) options.threads = nb::cast<int>(threads);
  if (!records.is_none()) options.records = string_of(records);
  const std::string_view bytes(source.c_str(), source.size());
  const WithoutGil released;
  new (self) Model(is_path ? onnx::read_file(std::string(bytes)) : onnx::read_bytes(bytes), std::move(options));
}

nb::tuple describe(const onnx::Port& port, bool is_required) {
  nb::list shape;
  for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>()))
    shape.append(dimension.extent         ? nb::cast(*dimension.extent)
                 : dimension.name.empty() ? nb::none()
                                          : nb::object(to_str(dimension.name)));
  return nb::make_tuple(to_str(port.name), port.type ? nb::object(to_str(name_of(*port.type))) : nb::none(),
                        port.shape ? nb::object(nb::tuple(shape)) : nb::none(), is_required);
}

nb::tuple ports_of(const Model& model) {
  nb::list inputs;
  nb::list outputs;
  for (const onnx::Port& port : model.inputs()) inputs.append(describe(port, model.is_required(port)));
  for (const onnx::Port& port : model.outputs()) outputs.append(describe(port, true));
  return nb::make_tuple(inputs, outputs);
}

Model::Bound bind(Model& model, const nb::dict& arrays) {
  import_numpy();
  onnx::Feeds feeds;
  Arena arena;
  for (const auto [key, array] : arrays) {
    const std::string name = string_of(key);
    Operand operand{.object = array, .name = &name};
    ensure(read_numpy_array(operand, arena) && is_dense(operand.view), "an input of a model is not a dense array");
    feeds[name] = {{operand.type, {operand.view.shape.begin(), operand.view.shape.end()}}, operand.view.data};
  }
  const WithoutGil released;
  return model.bind(feeds);
}

nb::list run(Model& model, const nb::dict& arrays) {
  const Model::Bound bound = bind(model, arrays);
  const model::Steps& steps = bound.plan->steps();
  std::vector<Block> blocks;
  std::vector<std::byte*> outputs;
  for (const size_t value : steps.outputs) {
    const model::TensorType& type = steps.values[value].type;
    require_numpy_array(type.type, type.shape, model.outputs()[outputs.size()].name);
    outputs.push_back(blocks.emplace_back(type.bytes(), "an output of the model").data());
  }
  {
    const WithoutGil released;
    bound.plan->run(bound.inputs, outputs);
  }
  nb::list results;
  for (size_t at = 0; at < blocks.size(); ++at) {
    const model::TensorType& type = steps.values[steps.outputs[at]].type;
    results.append(make_numpy_array(std::move(blocks[at]), type.type, type.shape));
  }
  return results;
}

nb::tuple profile(Model& model, const nb::dict& arrays) {
  const Model::Bound bound = bind(model, arrays);
  const model::Profile found = [&] {
    const WithoutGil released;
    return model::profile(*bound.plan, bound.inputs);
  }();
  nb::list steps;
  for (const model::Profile::Row& row : found.rows) {
    nb::list nodes;
    for (const std::string& node : row.nodes) nodes.append(to_str(node));
    steps.append(nb::make_tuple(nb::tuple(nodes), row.kernel, row.seconds,
                                found.peak_bytes > 0 ? nb::cast(row.peak_share) : nb::none(),
                                to_str(bound.plan->steps().steps[steps.size()].source)));
  }
  return nb::make_tuple(steps, found.seconds, bound.plan->arena_bytes(), to_str(to_string(found)));
}

nb::tuple tune(Model& model, const nb::dict& arrays, const nb::dict& options, nb::handle write, int columns) {
  const Model::Bound bound = bind(model, arrays);
  const TuneOptions settings = read_tune_options(options);
  std::vector<model::KernelTuning> tunings;
  watch_tuning(write, columns,
               [&](const Observer& observer) { tunings = tune_plan(*bound.plan, bound.inputs, settings, observer); });
  nb::dict kernels;
  for (const model::KernelTuning& each : tunings) kernels[nb::cast(each.step)] = to_fields(each.report);
  return nb::make_tuple(kernels, to_str(describe(*bound.plan, tunings)));
}

}  // namespace

void add_model_type(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("__init__", open_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("ports", ports_of)
      .def("run", run)
      .def("profile", profile)
      .def("tune", tune);
}

}  // namespace tw::python
