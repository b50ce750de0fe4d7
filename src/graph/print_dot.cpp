#include <fmt/format.h>

#include <array>
#include <map>
#include <set>

#include "graph/forecast.h"
#include "graph/print.h"
#include "graph/wording.h"

namespace tw::graph {
namespace {

constexpr auto kSpaceColours = std::to_array<const char*>({"#e8e8e8", "#cfe5ff", "#d5f0d0", "#ffe3c2", "#ead7f7"});

/// A label in which no character of a name means anything to Graphviz.
std::string label_of(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += "\\n";
    for (const char byte : line) {
      if (byte == '"' || byte == '\\') text += '\\';
      text += byte;
      if (byte == '&') text += "amp;";
    }
  }
  return fmt::format("label=\"{}\"", text);
}

/// Each value that a buffer takes is a node, so that the arrows show what waits for what.
class DotPrinter {
 public:
  DotPrinter(const Plan& plan, const Description& description)
      : plan_(plan),
        description_(description),
        forecast_(forecast(plan, plan.turns(description))),
        values_(plan.buffers.size()) {}

  std::string print() && {
    for (size_t buffer = 0; buffer < plan_.buffers.size(); ++buffer) {
      if (plan_.buffers[buffer].has_array() && !plan_.buffers[buffer].is_overwritten) add_value(buffer);
    }
    print_steps(plan_.steps);
    print_transfers(nullptr);
    return fmt::format(
        "digraph plan {{\nfontname=\"sans-serif\";\nnode [fontname=\"sans-serif\", fontsize=11];\n"
        "edge [fontname=\"sans-serif\", fontsize=10];\n{}{}}}\n",
        nodes_, edges_);
  }

 private:
  size_t add_node(const std::vector<std::string>& lines, std::string_view look) {
    nodes_ += fmt::format("n{} [{}, {}];\n", ++node_count_, label_of(lines), look);
    return node_count_;
  }

  void add_edge(size_t from, size_t to, std::string_view look = "") {
    if (from != 0) edges_ += fmt::format("n{} -> n{} [{}];\n", from, to, look);
  }

  size_t add_value(size_t buffer) {
    const PlannedBuffer& planned = plan_.buffers[buffer];
    const char* look = planned.role == Role::Intermediate ? "shape=ellipse, style=dashed" : "shape=ellipse";
    values_[buffer].node = add_node({planned.name, to_string(planned.type)}, look);
    values_[buffer].copies.clear();
    return values_[buffer].node;
  }

  /// The node that stands for the buffer's value in a space.
  [[nodiscard]] size_t source_of(size_t buffer, size_t space) const {
    const auto copy = values_[buffer].copies.find(space);
    return copy == values_[buffer].copies.end() ? values_[buffer].node : copy->second;
  }

  void print_transfers(const Step* before) {
    for (const Direction direction : {Direction::Download, Direction::Upload}) {
      for (auto at = forecast_.transfers.lower_bound({before}); at != forecast_.transfers.end(); ++at) {
        const auto& [site, count] = *at;
        if (site.before != before) break;
        if (site.direction != direction) continue;
        const bool is_upload = direction == Direction::Upload;
        const size_t node =
            add_node({(is_upload ? "upload to " : "download from ") + plan_.spaces[site.space].name,
                      fmt::format("{} x {}", count, describe_size(plan_.buffers[site.buffer].type.bytes()))},
                     "shape=box, style=rounded, color=firebrick, fontcolor=firebrick");
        add_edge(source_of(site.buffer, is_upload ? kHost : site.space), node);
        values_[site.buffer].copies[is_upload ? site.space : kHost] = node;
      }
    }
  }

  void print_steps(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      print_transfers(&step);
      if (const auto* task = std::get_if<TaskStep>(&step.node)) {
        print_task(plan_.tasks[task->task]);
      } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        print_swap(*swap);
      } else {
        const auto& loop = std::get<LoopStep>(step.node);
        nodes_ += fmt::format("subgraph cluster_{} {{\n{};\nlabeljust=l;\n", loop.number,
                              label_of({describe_repeat(loop, plan_, description_)}));
        print_steps(loop.body);
        nodes_ += "}\n";
      }
    }
  }

  void print_task(const PlannedTask& task) {
    std::vector<std::string> lines = describe_launches(task);
    lines.insert(lines.begin(), fmt::format("{} on {}", task.typed.name, task.target()));
    const char* colour = kSpaceColours[task.space % kSpaceColours.size()];
    const size_t node = add_node(lines, fmt::format("shape=box, style=filled, fillcolor=\"{}\"", colour));
    std::set<size_t> read;
    for (const Use& use : task.uses) {
      if (use.reads && read.insert(*use.buffer).second) add_edge(source_of(*use.buffer, task.space), node);
      if (use.writes) add_edge(node, add_value(*use.buffer));
    }
  }

  void print_swap(SwapStep swap) {
    const PlannedBuffer& second = plan_.buffers[swap.second];
    const size_t node =
        add_node({fmt::format("swap {} and {}", plan_.buffers[swap.first].name, second.name)}, "shape=plaintext");
    add_edge(values_[swap.first].node, node, "style=dotted");
    add_edge(values_[swap.second].node, node, "style=dotted");
    add_edge(node, add_value(swap.first));
    if (!second.is_hidden) add_edge(node, add_value(swap.second));
  }

  struct Value {
    size_t node = 0;                  // 0 before it has one
    std::map<size_t, size_t> copies;  // the transfers that brought it to each space
  };

  const Plan& plan_;
  const Description& description_;
  Forecast forecast_;
  std::vector<Value> values_;
  size_t node_count_ = 0;
  std::string nodes_;
  std::string edges_;  // apart, since an edge inside a cluster would draw its ends in
};

}  // namespace

std::string plan_as_dot(const Plan& plan, const Description& description) {
  return DotPrinter(plan, description).print();
}

}  // namespace tw::graph
