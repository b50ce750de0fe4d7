#include "lower/gpu/matrix/tile_copy.h"

#include <algorithm>
#include <numeric>

#include "expr/simplify.h"
#include "lower/gpu/matrix/ptx.h"

#include "support/integer.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

constexpr int64_t kSmallestAsyncBytes = 4;
/// In a copy that transposes, neighbouring threads read this much of a row, a sector, and then go to the next row: so
/// they write to different banks.
constexpr int64_t kSectorBytes = 32;

}  // namespace

TileCopy::TileCopy(KernelBuilder& builder, const TileLoop* loop, const StagedOperand& operand, const Expr& thread,
                   int64_t threads)
    : builder_(builder),
      loop_(loop),
      operand_(operand),
      along_(operand.contiguous),
      division_(choose_division(thread, threads)) {
  if (can_be_async(division_)) return;
  const MatrixOp& copy = operand.copy;
  values_.emplace(builder, division_.runs, copy.at(copy.op->value, division_.point),
                  simplify(both(division_.in_tile, copy.covers(division_.point, division_.runs.lane))));
  run_ = builder.registers(copy.op->name + "_run", operand.type(), division_.runs.width);
}

TileCopy::Division TileCopy::divide(const Expr& thread, int64_t threads, int64_t width) const {
  const int64_t lines = operand_.extents.at(1 - along_);
  const int64_t runs_in_line = operand_.extents.at(along_) / width;
  const int64_t in_sector = std::max<int64_t>(kSectorBytes / (width * bytes_of(operand_.type())), 1);
  const int64_t together = along_ == 1 ? runs_in_line : std::gcd(runs_in_line, in_sector);
  Division division{.runs = Runs(ceil_div(lines * runs_in_line, threads), width)};
  const Expr number = division.runs.slot * threads + thread;
  const Expr run = floor_mod(number, together) + floor_div(number, together * lines) * together;
  const Expr line = floor_div(number, together);
  division.point.at(along_) = simplify((along_ == 1 ? floor_mod(number, together) : run) * width + division.runs.lane);
  division.point.at(1 - along_) = simplify(along_ == 1 ? line : floor_mod(line, lines));
  division.in_tile = simplify(less(number, index_constant(lines * runs_in_line)));
  return division;
}

TileCopy::Division TileCopy::choose_division(const Expr& thread, int64_t threads) const {
  const int64_t extent = operand_.extents.at(along_);
  const int64_t widest = std::gcd<int64_t>(extent, kGpuVectorBytes / bytes_of(operand_.type()));
  for (int64_t width = widest; width >= 1; width /= 2) {
    Division division = divide(thread, threads, width);
    if (can_be_async(division)) return division;
  }
  // Every thread should have a run before any has a long one.
  const int64_t elements = extent * operand_.extents.at(1 - along_);
  int64_t width = widest;
  while (width * bytes_of(operand_.type()) > kSmallestAsyncBytes && width > 1 && elements / width < threads) width /= 2;
  return divide(thread, threads, width);
}

bool TileCopy::can_be_async(const Division& division) const {
  const Runs& runs = division.runs;
  const MatrixOp& copy = operand_.copy;
  return builder_.context().gpu.has_async_copies() && runs.width * bytes_of(operand_.type()) >= kSmallestAsyncBytes &&
         (along_ == 1 || runs.width == 1) &&
         is_guarded_run(copy.at(copy.op->value, division.point), runs.lane, runs.width, builder_.context().alignments);
}

ExprMap<Expr> TileCopy::bindings(const DepthTurn& turn) const {
  if (loop_ == nullptr) return {};
  return {{loop_->index, turn.number}};
}

Expr TileCopy::is_live(const DepthTurn& turn) const {
  return loop_ == nullptr ? bool_constant(true) : simplify(less(turn.number, loop_->end));
}

void TileCopy::issue(const DepthTurn& turn, const Expr& part, int64_t parts) {
  if (!is_async()) return;
  const Runs& runs = division_.runs;
  const MatrixOp& copy = operand_.copy;
  const int64_t element_bytes = bytes_of(operand_.type());
  const GuardedLoad source = *as_guarded_load(copy.at(copy.op->value, division_.point));
  const Expr covered = copy.covers(division_.point, runs.lane);
  const Expr whole = index_constant(runs.width);
  const Expr count =
      uses(covered, runs.lane) ? minimum(copy.axes.at(along_)->extent - division_.point.at(along_), whole) : whole;
  const Expr bytes = select(both(is_live(turn), substitute(both(covered, source.guard), bindings(turn))),
                            substitute(count, bindings(turn)) * element_bytes, index_constant(0));
  const Expr to = operand_.offset(turn.stage, division_.point) * element_bytes + operand_.byte_offset;
  const Expr from = substitute(source.access, bindings(turn));
  builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
    const Expr is_due = equal(floor_div(slot * parts, runs.slots), part);
    builder_.branch(runs.at(both(is_due, division_.in_tile), slot, 0), [&] {
      ptx::copy_async(builder_, runs.at(to, slot, 0), runs.at(from, slot, 0), runs.width * element_bytes,
                      runs.at(bytes, slot, 0));
    });
  });
}

void TileCopy::fetch(const DepthTurn& turn) {
  if (values_) values_->fetch(bindings(turn), is_live(turn));
}

void TileCopy::deposit(const DepthTurn& turn) {
  if (!values_) return;
  const Runs& runs = division_.runs;
  const Expr to = element(operand_.stages, operand_.offset(turn.stage, division_.point));
  builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
    values_->compute(bindings(turn), is_live(turn), slot, run_, index_constant(0), true);
    move_run(builder_, runs, slot, to, element(run_, runs.lane), division_.in_tile, along_ == 1);
  });
}

}  // namespace tw
