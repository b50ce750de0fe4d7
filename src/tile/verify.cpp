#include "tile/verify.h"

#include <algorithm>
#include <unordered_set>

namespace tw {
namespace {

class Verifier {
 public:
  explicit Verifier(const std::vector<Buffer>& arguments) : buffers_(arguments.begin(), arguments.end()) {}

  void check(const TileBlock& block) {
    for (const Buffer& local : block.locals) ensure(buffers_.insert(local).second, "a buffer is allocated twice");
    for (const TileStatement& statement : block.statements) {
      std::visit([&](const auto& node) { this->check(node); }, statement.node);
    }
    for (const Buffer& local : block.locals) buffers_.erase(local);
  }

 private:
  void check(const Expr& expr, ScalarType type) const {
    ensure(expr.type() == type && expr.lanes() == 1, "an expression has the wrong type");
    for (const Var& var : free_vars(expr)) ensure(vars_.contains(var), "'" + var->name + "' is out of scope");
    for (const Expr& access : collect(expr, Op::Load)) {
      ensure(buffers_.contains(access->buffer), "'" + access->buffer->name + "' is out of scope");
    }
  }

  void check(const TileLoop& loop) {
    ensure(loop.independent || !loop.parallel, "a parallel loop has dependent turns");
    check(loop.begin, ScalarType::I64);
    check(loop.end, ScalarType::I64);
    vars_.insert(loop.index);
    check(loop.body);
    vars_.erase(loop.index);
  }

  void check(const TileBranch& branch) {
    check(branch.condition, ScalarType::Bool);
    check(branch.then_body);
    check(branch.else_body);
  }

  void check(const TileOp& op) {
    ensure(op.target.op() == Op::Load && op.target->buffer->role != BufferRole::Input, "a target is not writable");
    for (const Axis& axis : op.axes) {
      check(axis.extent, ScalarType::I64);
      ensure(axis.kind != AxisKind::Reduce || op.reduction, "a Reduce axis has no reduction");
    }
    if (op.reduction) {
      check(op.reduction->first, ScalarType::Bool);
      check(op.reduction->last, ScalarType::Bool);
    }
    for (const Axis& axis : op.axes) {
      if (axis.kind != AxisKind::Reduce) vars_.insert(axis.index);
    }
    check(op.target, op.target.type());
    if (op.reduction) {
      vars_.insert(op.reduction->total);
      check(op.reduction->finish, op.target.type());
      vars_.erase(op.reduction->total);
    }
    for (const Axis& axis : op.axes) vars_.insert(axis.index);
    check(op.value, op.reduction ? op.reduction->total.type() : op.target.type());
    for (const Axis& axis : op.axes) vars_.erase(axis.index);
  }

  std::unordered_set<Buffer> buffers_;
  ExprSet vars_;
};

}  // namespace

void verify(const TileProgram& program) { Verifier(program.arguments).check(program.body); }

}  // namespace tw
