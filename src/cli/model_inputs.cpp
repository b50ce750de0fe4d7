#include "cli/model_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <set>

#include "support/npy.h"
#include "support/phrases.h"

namespace tw {
namespace {

/// Where nothing runs, the values of a larger one are not made up.
constexpr int64_t kLargestIdleInput = 16 << 20;

void require_known_sizes(const onnx::Model& model, const SizeValues& sizes) {
  std::set<std::string> names;
  for (const onnx::Port& port : model.inputs()) {
    for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>()))
      names.insert(dimension.name);
  }
  names.erase("");
  for (const auto& [name, value] : sizes) {
    if (value < 0) fail(Code::Shape, fmt::format("the dimension '{}' cannot be {}", name, value));
    if (names.contains(name)) continue;
    fail(Code::Name, fmt::format("the model has no dimension named '{}'", name), {},
         names.empty() ? "" : printable(fmt::format("choose from {}", fmt::join(names, ", "))));
  }
}

void learn_sizes(const onnx::Port& port, const std::vector<int64_t>& shape, const SizeValues& given,
                 SizeValues& sizes) {
  for (size_t at = 0; port.shape && at < std::min(shape.size(), port.shape->size()); ++at) {
    const std::string& name = (*port.shape)[at].name;
    if (name.empty()) continue;
    if (given.contains(name) && given.at(name) != shape[at])
      fail(Code::Shape, printable(fmt::format("--size makes {} {}, and the input '{}' makes it {}", name,
                                              given.at(name), port.name, shape[at])));
    sizes.try_emplace(name, shape[at]);
  }
}

model::TensorType declared_type(const onnx::Port& port, const SizeValues& sizes) {
  const auto refuse = [&](const std::string& name) {
    fail(Code::Shape, printable(fmt::format("the input '{}' is {}, which leaves it open", port.name, to_string(port))),
         {},
         printable(fmt::format("give {}--input {}=FILE.npy",
                               name.empty() ? "" : fmt::format("--size {}=VALUE, or ", name), port.name)));
  };
  if (!port.type || !port.shape) refuse("");
  model::TensorType type{port.type.value_or(ScalarType::F32)};
  for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>())) {
    if (!dimension.extent && !sizes.contains(dimension.name)) refuse(dimension.name);
    type.shape.push_back(dimension.extent ? *dimension.extent : sizes.at(dimension.name));
  }
  return type;
}

}  // namespace

ModelInputs::ModelInputs(const onnx::Model& model, const CommandOptions& options) {
  require_known_sizes(model, options.sizes);
  SizeValues sizes = options.sizes;
  for (const auto& [name, path] : options.inputs) {
    const auto port = std::ranges::find(model.inputs(), name, &onnx::Port::name);
    if (port == model.inputs().end()) model.refuse_name("has no input", name);
    NpyReader file(path);
    file.read(add(name, {file.header().type, file.header().shape}));
    learn_sizes(*port, file.header().shape, options.sizes, sizes);
  }
  std::mt19937_64 random(0);  // NOLINT(cert-msc32-c, cert-msc51-cpp): every run has the same values
  for (const onnx::Port& port : model.inputs()) {
    if (feeds_.contains(port.name) || !model.is_required(port)) continue;
    const model::TensorType type = declared_type(port, sizes);
    if (options.request != Request::Run && options.request != Request::Tune && type.bytes() > kLargestIdleInput) {
      feeds_[port.name] = {type};
      continue;
    }
    std::byte* data = add(random_names_.emplace_back(port.name), type);
    for (int64_t at = 0; at < type.bytes(); at += bytes_of(type.type)) {
      const auto bits = static_cast<int64_t>(random() >> 11U);
      store_scalar(
          type.type, data + at,
          is_float(type.type) ? round_real(type.type, static_cast<double>(bits) * 0x1p-52 - 1) : Scalar{bits % 2});
    }
  }
}

std::byte* ModelInputs::add(const std::string& name, const model::TensorType& type) {
  require_memory(type.bytes(), "the model's inputs");
  std::byte* data = blocks_.emplace_back(type.bytes(), fmt::format("'{}'", name)).data();
  feeds_[name] = {type, data};
  return data;
}

}  // namespace tw
