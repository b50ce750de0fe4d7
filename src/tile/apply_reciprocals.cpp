#include <unordered_map>
#include <utility>

#include "tile/dataflow.h"
#include "tile/fusion.h"

namespace tw {
namespace {

constexpr int64_t kFewestDivisionsPerReciprocal = 4;

TileOp reciprocal_of(const TileOp& reduction) {
  BufferNode buffer = *reduction.target->buffer;
  buffer.name += "_reciprocal";
  TileOp op{.name = buffer.name, .target = load(make_buffer(buffer), reduction.target->operands)};
  op.value = call(Op::Div, {integer_constant(buffer.type, 1), reduction.target});
  ExprMap<Expr> renewed;
  for (const Axis& axis : reduction.axes) {
    if (axis.kind != AxisKind::Parallel) continue;
    op.axes.push_back(make_axis(axis.name, axis.extent, axis.kind));
    renewed[axis.index] = op.axes.back().index;
  }
  substitute_in(op, renewed);
  return op;
}

}  // namespace

void apply_reciprocals(TileProgram& program) {
  TileBlock& block = program.body;
  const Dataflow flow(block);
  std::unordered_map<size_t, TileOp> reciprocals;
  for (size_t position = 0; position < block.statements.size(); ++position) {
    if (!flow.defines_intermediate(position)) continue;
    const TileOp& producer = *flow.op_at(position);
    const Buffer& totals = producer.target->buffer;
    if (!producer.reduction || !is_float(totals->type)) continue;
    const auto multiply_instead = [&](const Expr& expr) {
      if (expr.op() != Op::Div || expr[1].op() != Op::Load || expr[1]->buffer != totals) return expr;
      if (!reciprocals.contains(position)) reciprocals.emplace(position, reciprocal_of(producer));
      return expr[0] * load(reciprocals.at(position).target->buffer, expr[1]->operands);
    };
    for (const size_t reader : flow.readers_of(totals)) {
      TileOp* op = flow.op_at(reader);
      if (op == nullptr || point_count(*op) / kFewestDivisionsPerReciprocal < element_count(totals)) continue;
      op->value = rewrite(op->value, multiply_instead);
    }
  }
  std::vector<TileStatement> statements = std::exchange(block.statements, {});
  for (size_t position = 0; position < statements.size(); ++position) {
    block.statements.push_back(std::move(statements[position]));
    if (const auto found = reciprocals.find(position); found != reciprocals.end()) {
      block.locals.push_back(found->second.target->buffer);
      block.statements.push_back({std::move(found->second)});
    }
  }
}

}  // namespace tw
