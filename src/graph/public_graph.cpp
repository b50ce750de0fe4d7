#include <utility>

#include "api/internals.h"
#include "graph/task_graph.h"
#include "tilewright/graph.h"

namespace tilewright {
namespace {

namespace graph = tw::graph;

graph::HostArray host_array(const View& view, graph::HostArray::Kind kind) {
  graph::HostArray array{.kind = kind, .type = {tw::inner_type(view.type()), view.shape()}};
  array.byte_strides.resize(view.shape().size());
  array.data = tw::inner_view(view, array.byte_strides).data;
  array.is_read_only = view.is_read_only();
  array.owner = Internals::owner_of(view);
  return array;
}

graph::Number number_of(const Argument& argument) {
  const Internals::Number number = Internals::number_in(argument);
  return {number.type, number.value};
}

}  // namespace

struct Graph::State {
  explicit State(std::vector<std::string> targets) : engine(std::move(targets)) {}

  graph::TaskGraph engine;
};

Graph::Graph(Targets target)
    : state_(tw::with_public_errors([&] { return std::make_shared<State>(std::move(target.names_)); })) {}

void Graph::bind(const std::string& name, const Argument& value) {
  tw::with_public_errors([&] {
    if (const View* array = Internals::tensor_in(value)) {
      state_->engine.bind(name, host_array(*array, graph::HostArray::Kind::Bound));
    } else {
      state_->engine.bind(name, number_of(value));
    }
  });
}

void Graph::constant(const std::string& name, const View& array) {
  tw::with_public_errors([&] { state_->engine.bind(name, host_array(array, graph::HostArray::Kind::Constant)); });
}

void Graph::keep(const std::string& name) {
  tw::with_public_errors([&] { state_->engine.keep(name); });
}

void Graph::keep(const std::string& name, const View& initial) {
  tw::with_public_errors([&] { state_->engine.bind(name, host_array(initial, graph::HostArray::Kind::State)); });
}

void Graph::task(const Kernel& kernel, const std::vector<Operand>& arguments, const std::vector<std::string>& out) {
  task(kernel, arguments, out, {});
}

void Graph::task(const Kernel& kernel, const std::vector<Operand>& arguments, const std::vector<std::string>& out,
                 const TaskOptions& options) {
  tw::with_public_errors([&] {
    graph::KernelChoice choice{
        .kernel = {Internals::inner(kernel)->source(), Internals::options(kernel), Internals::has_target(kernel)},
        .sizes = options.sizes};
    graph::Task task{
        .name = options.name.value_or(kernel.name()),
        .choose_kernel = [choice = std::move(choice)](const std::string& /*name*/, auto /*types*/) { return choice; },
        .results = out,
        .targets = options.target.names_};
    for (const Operand& argument : arguments) {
      task.arguments.push_back(argument.number_ ? graph::Operand(number_of(*argument.number_)) : argument.name_);
    }
    state_->engine.add_task(std::move(task));
  });
}

void Graph::repeat(const Operand& count, const std::vector<Swap>& swap, const std::function<void()>& body) {
  tw::with_public_errors([&] {
    graph::RepeatBegin begin{.count = count.name_};
    if (count.number_) begin.count = graph::turns_in(number_of(*count.number_), "the count of a repeat");
    for (const Swap& pair : swap) begin.swaps.emplace_back(pair.first, pair.second);
    state_->engine.begin_repeat(std::move(begin));
  });
  try {
    if (body) body();
    tw::with_public_errors([&] { state_->engine.end_repeat(); });
  } catch (...) {
    state_->engine.cancel_repeat();
    throw;
  }
}

void Graph::warm_up() {
  tw::with_public_errors([&] { state_->engine.warm_up(); });
}

void Graph::run() {
  tw::with_public_errors([&] { state_->engine.run({}); });
}

Profile Graph::profile() {
  return tw::with_public_errors([&] { return state_->engine.profile({}); });
}

Array Graph::read(const std::string& name) {
  return tw::with_public_errors([&] {
    graph::TaskGraph::Copy copy = state_->engine.read(name);
    return Internals::make_array(std::move(copy.memory), copy.type.element, std::move(copy.type.shape));
  });
}

Transfers Graph::transfers() const {
  return tw::with_public_errors([&] { return state_->engine.transfers(); });
}

std::string Graph::plan(bool source) {
  return tw::with_public_errors([&] { return state_->engine.plan(source); });
}

std::string Graph::dot() {
  return tw::with_public_errors([&] { return state_->engine.dot(); });
}

}  // namespace tilewright
