#include "lower/gpu/matrix/epilogue.h"

#include <algorithm>
#include <numeric>

#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw {
namespace {

constexpr int64_t kWidestChunk = 64;
constexpr int64_t kExchangeRowBytes = 128;
constexpr int64_t kMostThreadChunkRegisters = 16;
/// A dearer epilogue is a loop over the chunks: a copy for each would be slow to compile, and overflow the instruction
/// cache.
constexpr int64_t kDearestUnrolledEpilogue = 6;

bool rounds_to_half(const Expr& expr) {
  return expr.op() == Op::Cast && is_half(expr.type()) && expr[0].type() == ScalarType::F32;
}

}  // namespace

Epilogue::Epilogue(KernelBuilder& builder, const MatrixStore& store, int64_t warps, int64_t exchange_offset,
                   int64_t exchange_buffers)
    : builder_(builder),
      store_(store),
      type_(store.op.op->target.type()),
      exchange_offset_(exchange_offset),
      exchange_buffers_(exchange_buffers) {
  const Layout layout = accumulator_layout(store.tile, bytes_of(store.total.type()));
  const int64_t registers = span_along(layout, HardwareAxis::Register);
  const int bytes = bytes_of(type_);
  run_ = layout.front().extent;
  if (store.unit() == MatrixUnit::Thread) {
    chunk_registers_ = std::gcd(registers, kMostThreadChunkRegisters);
  } else {
    chunk_rows_ = std::min<int64_t>(store.tile.instruction.m, 16);
    chunk_columns_ = std::gcd(store.tile.warp.n, std::min(kWidestChunk, kExchangeRowBytes / bytes));
    chunk_registers_ = chunk_rows_ * chunk_columns_ / kWarpThreads;
  }
  chunks_ = registers / chunk_registers_;
  totals_ = builder.registers("chunk_totals", store.total.type(), chunk_registers_);
  results_ = builder.registers("chunk_results", type_, chunk_registers_);
  if (store.unit() == MatrixUnit::Warpgroup && rounds_to_half(store.op.op->value)) {
    unrounded_ = builder.registers("unrounded", ScalarType::F32, run_);
    pair_ = builder.registers("pair", ScalarType::U32, 1);
  }

  const int64_t row_bytes = chunk_columns_ * bytes;
  if (store.unit() == MatrixUnit::Thread || row_bytes < kGpuVectorBytes) return;
  if (store.unit() == MatrixUnit::Warpgroup) {
    mapped_ =
        map_target(builder, store.op,
                   {.tile = {store.tile.block.m, store.tile.block.n}, .rows = chunk_rows_, .row_bytes = row_bytes});
  }
  // Four threads that each store two wide results fill a sector on their own.
  if (!mapped_ && bytes > 2) return;
  exchange_layout_ = swizzled_layout(chunk_rows_, chunk_columns_, bytes, row_bytes);
  exchange_ = builder.shared("exchange", type_, warps * exchange_buffers * kExchangeBytes / bytes, exchange_offset);
}

void Epilogue::emit(const Accumulators& totals, const Expr& warp) {
  const MatrixOp& op = store_.op;
  const Expr& whole = op.op->value;
  const Runs all(element_count(totals.registers) / run_, run_);
  const Expr any_target = op.at(op.op->target, point_at(totals.layout, totals.thread, all.position()));
  const bool is_aligned = run_ * bytes_of(type_) <= kGpuVectorBytes &&
                          is_aligned_run(any_target, all.lane, run_, builder_.context().alignments);
  const bool is_dear = arithmetic_cost(whole) > kDearestUnrolledEpilogue || contains(whole, Op::Reduce) || !is_aligned;
  const auto emit_chunk = [&](const Expr& chunk) {
    select_totals(totals, chunk);
    const Runs runs(chunk_registers_ / run_, run_);
    const MatrixPoint point = point_at(totals.layout, totals.thread, chunk * chunk_registers_ + runs.position());
    const Expr valid = op.covers(point, runs.lane);
    RunValues values(builder_, runs,
                     op.at(substitute(value(), {{store_.total, element(totals_, runs.position())}}), point), valid);
    values.fetch({}, bool_constant(true));
    builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
      if (unrounded_) {
        values.compute({}, bool_constant(true), slot, unrounded_, index_constant(0), false);
        round_pair(slot);
      } else {
        values.compute({}, bool_constant(true), slot, results_, slot * run_, false);
      }
    });
    if (exchange_) {
      exchange(totals, warp, chunk, runs);
      return;
    }
    const Expr target = op.at(op.op->target, point);

    builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
      move_run(builder_, runs, slot, target, element(results_, runs.position()), valid, is_aligned);
    });
  };
  builder_.repeat("chunk", index_constant(chunks_), emit_chunk, is_dear ? Unrolling::Never : Unrolling::Always);
}

Expr Epilogue::value() const { return unrounded_ ? store_.op.op->value[0] : store_.op.op->value; }

bool Epilogue::copies_totals_by_adding() const {
  if (!builder_.context().gpu.has_warps()) return false;
  // Stored as they are, the totals would be tied to aligned registers, in the banks that the fragments use. Adding zero
  // leaves the assembler free to place them.
  if (store_.unit() == MatrixUnit::Thread)
    return store_.total.type() == ScalarType::F32 && store_.reduction == ReduceKind::Sum;
  // ptxas may move the rounding of a single total before the wait for it, and then runs the products one at a time. It
  // leaves alone the rounding of a pair, and that of a sum.
  const auto rounds_a_total = [&](const Expr& expr) {
    return rounds_to_half(expr) && reads(expr, store_.total->buffer);
  };
  return store_.unit() == MatrixUnit::Warpgroup && std::ranges::any_of(collect(value(), Op::Cast), rounds_a_total);
}

void Epilogue::select_totals(const Accumulators& totals, const Expr& chunk) {
  const bool adds_zero = copies_totals_by_adding();
  // Registers have no addresses, so each chunk needs moves of its own.
  builder_.unrolled("candidate", chunks_, [&](const Expr& candidate) {
    builder_.branch(simplify(equal(candidate, chunk)), [&] {
      builder_.unrolled("number", chunk_registers_, [&](const Expr& number) {
        const Expr total = element(totals.registers, candidate * chunk_registers_ + number);
        builder_.store(element(totals_, number), adds_zero ? total + real_constant(ScalarType::F32, 0) : total);
      });
    });
  });
}

void Epilogue::round_pair(const Expr& slot) {
  const Expr pair = element(pair_, index_constant(0));
  ptx::round_pair(builder_, type_, pair, element(unrounded_, index_constant(0)),
                  element(unrounded_, index_constant(1)));
  builder_.copy(element(results_, slot * run_), pair, 1);
}

void Epilogue::exchange(const Accumulators& totals, const Expr& warp, const Expr& chunk, const Runs& runs) {
  const Expr lane = simplify(floor_mod(totals.thread, kWarpThreads));
  const Expr is_leader = simplify(equal(lane, index_constant(0)));
  const int64_t buffers = mapped_ && chunks_ % exchange_buffers_ == 0 ? exchange_buffers_ : 1;
  const Expr buffer = (warp * exchange_buffers_ + floor_mod(chunk, buffers)) * (kExchangeBytes / bytes_of(type_));
  if (mapped_) builder_.branch(is_leader, [&] { ptx::await_stores(builder_, buffers - 1); });
  builder_.warp_barrier();
  const Expr to =
      element(exchange_, buffer + memory_offset(exchange_layout_, point_at(totals.layout, lane, runs.position())));
  builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
    move_run(builder_, runs, slot, to, element(results_, runs.position()), bool_constant(true), true);
  });
  if (mapped_) ptx::fence_async_proxy(builder_);
  builder_.warp_barrier();

  const MatrixPoint corner =
      point_at(totals.layout, floor_div(totals.thread, kWarpThreads) * kWarpThreads, chunk * chunk_registers_);
  if (!mapped_) {
    store_rows(lane, corner, buffer);
    return;
  }
  builder_.branch(is_leader, [&] {
    ptx::store_box(builder_, mapped_->box_at(corner), buffer * bytes_of(type_) + exchange_offset_);
  });
}

void Epilogue::store_rows(const Expr& lane, const MatrixPoint& corner, const Expr& buffer) {
  const MatrixOp& op = store_.op;
  const int64_t elements = chunk_rows_ * chunk_columns_;
  for (int64_t width = std::min<int64_t>(kGpuVectorBytes / bytes_of(type_), elements / kWarpThreads);; width /= 2) {
    const Runs runs(elements / kWarpThreads / width, width);
    const Expr number = (runs.slot * kWarpThreads + lane) * width + runs.lane;
    const MatrixPoint within = {floor_div(number, chunk_columns_), floor_mod(number, chunk_columns_)};
    const MatrixPoint point = {simplify(corner[0] + within[0]), simplify(corner[1] + within[1])};
    const Expr target = op.at(op.op->target, point);
    if (!is_aligned_run(target, runs.lane, width, builder_.context().alignments)) continue;
    const Expr from = element(exchange_, buffer + memory_offset(exchange_layout_, within));
    // All reads come first, so that none waits behind a guarded store.
    const Expr held = element(results_, runs.position());
    builder_.unrolled("slot", runs.slots,
                      [&](const Expr& slot) { move_run(builder_, runs, slot, held, from, bool_constant(true), true); });
    builder_.unrolled("slot", runs.slots, [&](const Expr& slot) {
      move_run(builder_, runs, slot, target, held, op.covers(point, runs.lane), true);
    });
    return;
  }
}

void Epilogue::drain(const Expr& lane) {
  // Shared memory ends with the block.
  if (mapped_) builder_.branch(equal(lane, index_constant(0)), [&] { ptx::await_stores(builder_, 0); });
}

}  // namespace tw
