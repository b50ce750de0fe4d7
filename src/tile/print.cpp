#include "tile/print.h"

#include <fmt/format.h>

#include <array>

#include "expr/print.h"
#include "tile/access.h"
#include "tile/gpu_tile.h"

namespace tw {
namespace {

std::string_view kind_of(const TileOp& op) {
  if (op.atomic) return "atomic";
  if (op.reduction) return is_contraction(op) ? "mma" : "reduce";
  return arithmetic_cost(op.value) == 0 ? "copy" : "map";
}

std::string describe(const Axis& axis) {
  std::string text =
      fmt::format("{}{} < {}", axis.kind == AxisKind::Ordered ? "ordered " : "", axis.name, to_string(axis.extent));
  if (axis.lanes > 1) text += fmt::format(" lanes {}", axis.lanes);
  if (axis.threads > 1) text += fmt::format(" threads {}", axis.threads);
  if (axis.unroll > 1) text += fmt::format(" unroll {}", axis.unroll);
  return text;
}

std::string describe_axes(const TileOp& op, bool reduced) {
  std::vector<std::string> axes;
  for (const Axis& axis : op.axes) {
    if ((axis.kind == AxisKind::Reduce) == reduced) axes.push_back(describe(axis));
  }
  return fmt::format("[{}]", fmt::join(axes, ", "));
}

std::string describe_sharing(const TileLoop& loop) {
  constexpr auto kBindings = std::to_array<std::string_view>({"", " on threads", " on warps", " on warpgroups"});
  std::string text(kBindings.at(static_cast<size_t>(loop.binding)));
  if (loop.lanes > 1) text += fmt::format(" lanes {}", loop.lanes);
  if (loop.stages > 1) text += fmt::format(" stages {}", loop.stages);
  if (loop.group > 1) text += fmt::format(" group {}", loop.group);
  if (loop.teams > 0) text += fmt::format(" persistent teams {}", loop.teams);
  return text;
}

class Printer {
 public:
  std::string text;

  void print(const TileBlock& block) {
    for (const Buffer& local : block.locals) {
      std::vector<std::string> extents;
      for (const Expr& extent : local->shape) extents.push_back(to_string(extent));
      line(fmt::format("allocate {}: {}[{}]", local->name, name_of(local->type), fmt::join(extents, ", ")));
    }
    for (const TileStatement& statement : block.statements) {
      std::visit([&](const auto& node) { this->print(node); }, statement.node);
    }
  }

 private:
  void line(const std::string& content) { text += fmt::format("{:{}}{}\n", "", 2 * depth_, content); }

  void print_nested(const std::string& head, const TileBlock& block) {
    line(head + " {");
    ++depth_;
    print(block);
    --depth_;
    line("}");
  }

  void print(const TileLoop& loop) {
    const std::string from = is_integer_constant(loop.begin, 0) ? "" : to_string(loop.begin) + " <= ";
    print_nested(fmt::format("{} {}{} < {}{}", loop.parallel ? "parallel" : "for", from, loop.name, to_string(loop.end),
                             describe_sharing(loop)),
                 loop.body);
  }

  void print(const TileBranch& branch) {
    print_nested("if " + to_string(branch.condition), branch.then_body);
    if (!branch.else_body.statements.empty()) print_nested("else", branch.else_body);
  }

  void print(const TileOp& op) {
    line(fmt::format("{} {} {}{}{}", kind_of(op), op.name, describe_axes(op, false), op.streams ? " streamed" : "",
                     op.instruction ? " instruction " + to_string(*op.instruction) : ""));
    ++depth_;
    for (const Prefetch& prefetch : op.prefetches) {
      const std::string spread = prefetch.line ? fmt::format(" for line < {}", prefetch.lines) : "";
      line(fmt::format("prefetch {}{}", to_string(prefetch.access), spread));
    }
    if (op.atomic) {
      line(fmt::format("{0} = {1}({0}, {2})", to_string(op.target), name_of(op.reduction->kind), to_string(op.value)));
    } else if (op.reduction) {
      print_reduction(op, *op.reduction);
    } else {
      line(fmt::format("{} = {}", to_string(op.target), to_string(op.value)));
    }
    --depth_;
  }

  void print_reduction(const TileOp& op, const Reduction& reduction) {
    const std::string target = to_string(op.target);
    line(fmt::format("total = {}{}({})", name_of(reduction.kind), describe_axes(op, true), to_string(op.value)));
    if (!is_integer_constant(reduction.first, 1)) {
      const bool always = is_integer_constant(reduction.first, 0);
      line(fmt::format("total = {}(total, {}){}", name_of(reduction.kind), target,
                       always ? "" : " unless " + to_string(reduction.first)));
    }
    const bool plain = is_integer_constant(reduction.last, 1) || reduction.finish == reduction.total;
    line(fmt::format("{} = {}", target,
                     to_string(plain ? reduction.finish : select(reduction.last, reduction.finish, reduction.total))));
  }

  int depth_ = 0;
};

}  // namespace

std::string to_string(const TileProgram& program) {
  Printer printer;
  printer.print(program.body);
  return printer.text;
}

}  // namespace tw
