#include "onnx/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "onnx/check.h"
#include "onnx/import.h"
#include "support/large_stack.h"
#include "support/phrases.h"

namespace tw::onnx {
namespace {

using NamedExtents = std::map<std::string_view, std::pair<int64_t, std::string_view>>;

void check_feed(const Port& port, const model::HostTensor& given, NamedExtents& named) {
  const auto refuse = [&](Code code, std::string_view more) {
    fail(code, printable(fmt::format("the input '{}' must be {}, and is {}{}", port.name, to_string(port),
                                     model::to_string(given), more)));
  };
  if (port.type.value_or(given.type) != given.type) refuse(Code::Type, "");
  if (!port.shape) return;
  if (port.shape->size() != given.shape.size()) refuse(Code::Shape, "");
  for (size_t at = 0; at < given.shape.size(); ++at) {
    const Dimension& dimension = (*port.shape)[at];
    if (dimension.extent.value_or(given.shape[at]) != given.shape[at]) refuse(Code::Shape, "");
    // Exporters also give a name such as `?` to any that they do not know.
    if (dimension.name.empty() || dimension.name == "?" || dimension.name == "None") continue;
    const auto [extent, origin] = named.try_emplace(dimension.name, given.shape[at], port.name).first->second;
    if (extent != given.shape[at])
      refuse(Code::Shape, fmt::format(", where '{}' makes {} {}", origin, dimension.name, extent));
  }
}

}  // namespace

Model::Model(File file, KernelOptions options) : file_(std::move(file)) {
  check_model(file_);
  target_ = compile_options(options, find_target(options.target)).target;
  store_ = std::make_shared<model::PlanStore>(std::move(options));
}

void Model::refuse_name(std::string_view what, const std::string& name) const {
  std::vector<std::string> wanted;
  for (const Port& port : inputs()) {
    if (is_required(port)) wanted.push_back(fmt::format("{}: {}", port.name, to_string(port)));
  }
  fail(Code::Name, printable(fmt::format("the model {} '{}'", what, name)), {},
       printable(fmt::format("it takes {}{}", fmt::join(wanted, ", "), wanted.empty() ? "nothing" : "")));
}

void Model::check_feeds(const Feeds& feeds) const {
  std::unordered_set<std::string_view> known;
  for (const Port& port : inputs()) known.insert(port.name);
  for (const auto& [name, tensor] : feeds) {
    if (!known.contains(name)) refuse_name("has no input", name);
  }
  NamedExtents named;
  for (const Port& port : inputs()) {
    const auto given = feeds.find(port.name);
    if (given != feeds.end()) check_feed(port, given->second, named);
    if (given == feeds.end() && is_required(port)) refuse_name("needs the input", port.name);
  }
}

std::string Model::key_of(const Feeds& feeds) const {
  std::string key;
  for (const auto& [name, tensor] : feeds) {
    const bool is_pinned = std::ranges::count(pinned_, name) > 0;
    fmt::format_to(std::back_inserter(key), "{} {}{}{}", name.size(), name, model::to_string(tensor),
                   is_pinned ? '=' : ',');
    if (is_pinned) key.append(reinterpret_cast<const char*>(tensor.data), static_cast<size_t>(tensor.bytes()));
  }
  return key;
}

Model::Bound Model::bind(const Feeds& feeds) {
  Bound bound;
  for (const auto& [name, tensor] : feeds) bound.inputs.push_back(tensor);
  const std::lock_guard lock(mutex_);
  auto found =
      std::ranges::find(plans_, key_of(feeds), [](const auto& entry) -> const std::string& { return entry.first; });
  if (found == plans_.end()) {
    check_feeds(feeds);
    std::vector<std::string> names;
    for (const auto& [name, tensor] : feeds) names.push_back(name);
    run_on_large_stack([&] {
      Imported imported =
          import_model(file_, names, bound.inputs, model::Folder(constants_, store_->options().threads));
      for (size_t at = 0; at < names.size(); ++at) {
        if (imported.is_pinned[at] && std::ranges::count(pinned_, names[at]) == 0) pinned_.push_back(names[at]);
      }
      bound.plan = std::make_shared<model::Plan>(make_steps(std::move(imported.network), target_), target_, store_);
    });
    if (plans_.size() == kKeptPlans) plans_.pop_back();
    found = plans_.emplace(plans_.end(), key_of(feeds), bound.plan);
  }
  std::rotate(plans_.begin(), found, found + 1);
  bound.plan = plans_.front().second;
  return bound;
}

std::vector<std::string> Model::pinned_inputs() {
  const std::lock_guard lock(mutex_);
  return pinned_;
}

std::string to_string(const Port& port) {
  std::vector<std::string> extents;
  for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>{{.name = "..."}}))
    extents.push_back(dimension.extent         ? std::to_string(*dimension.extent)
                      : dimension.name.empty() ? "?"
                                               : dimension.name);
  return fmt::format("{}[{}]", port.type ? name_of(*port.type) : "?", fmt::join(extents, ", "));
}

}  // namespace tw::onnx
