#include <utility>

#include "tile/dataflow.h"
#include "tile/fusion.h"
#include "tile/names.h"

namespace tw {
namespace {

constexpr int64_t kFewestDivisionsPerReciprocal = 4;

TileOp reciprocal_of(const TileOp& reduction, NameSupply& names) {
  BufferNode buffer = *reduction.target->buffer;
  buffer.name = names.claim(buffer.name + "_reciprocal");
  TileOp op{.name = buffer.name,
            .axes = reduction.axes,
            .target = load(make_buffer(buffer), reduction.target->operands),
            .value = call(Op::Div, {integer_constant(buffer.type, 1), reduction.target})};
  std::erase_if(op.axes, [](const Axis& axis) { return axis.kind == AxisKind::Reduce; });
  renew_axes(op);
  return op;
}

}  // namespace

void apply_reciprocals(TileProgram& program) {
  Dataflow flow(program.body);
  NameSupply names = names_in(program);
  for (size_t position = 0; position < program.body.statements.size(); ++position) {
    if (!flow.defines_intermediate(position)) continue;
    const TileOp& producer = *flow.op_at(position);
    const Buffer& totals = producer.target->buffer;
    if (!producer.reduction || !is_float(totals->type)) continue;
    std::optional<TileOp> reciprocal;
    const auto multiply_instead = [&](const Expr& expr) {
      if (expr.op() != Op::Div || expr[1].op() != Op::Load || expr[1]->buffer != totals) return expr;
      if (!reciprocal) reciprocal = reciprocal_of(producer, names);
      return expr[0] * load(reciprocal->target->buffer, expr[1]->operands);
    };
    for (const size_t reader : flow.readers_of(totals)) {
      TileOp* op = flow.op_at(reader);
      if (op == nullptr || point_count(*op) / kFewestDivisionsPerReciprocal < element_count(totals)) continue;
      // The reciprocal of a long sum is too small for a half.
      if (op->reduction && op->value.op() == Op::Div) op->reduction->factor_type.reset();
      op->value = rewrite(op->value, multiply_instead);
    }
    if (reciprocal) flow.define_before(position + 1, std::move(*reciprocal));
  }
  flow.sweep();
}

}  // namespace tw
