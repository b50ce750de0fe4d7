#include "lower/gpu/matrix/warpgroup_product.h"

#include "expr/simplify.h"
#include "lower/gpu/matrix/ptx.h"

namespace tw {
namespace {

// A descriptor holds, in units of 16 bytes: the address, the distance between panels from bit 16, and that between
// groups of 8 rows from bit 32. The swizzle is in bits 62 and 63.
constexpr int64_t kDescriptorUnit = 16;
constexpr int64_t kAddressLimit = int64_t{1} << 18;
constexpr int64_t kRowsInGroup = 8;

ptx::WgmmaOperand describe(KernelBuilder& builder, const Factor& factor, const Expr& across, const Expr& depth) {
  const StagedOperand& operand = *factor.staged;
  const int64_t panel = operand.layout.panel_bytes;
  const bool transposed = operand.along[1] != MatrixAxis::Depth;
  const Expr bytes =
      operand.offset(factor.stage, operand.point(across, depth)) * bytes_of(operand.type()) + operand.byte_offset;
  const Expr start = floor_div(floor_mod(builder.kernel().shared_address, kAddressLimit), kDescriptorUnit);
  const int64_t between_panels = transposed ? operand.extents[0] * panel / kDescriptorUnit : 0;
  const Expr low = simplify(start + floor_div(bytes, kDescriptorUnit) + (between_panels << 16));
  const uint64_t swizzle = panel == 128 ? 1 : (panel == 64 ? 2 : 3);
  const uint64_t high = (static_cast<uint64_t>(kRowsInGroup * panel / kDescriptorUnit) << 32U) | (swizzle << 62U);
  return {.descriptor = call(Op::Or, {cast(ScalarType::U64, cast(ScalarType::U32, low)),
                                      constant(ScalarType::U64, {static_cast<int64_t>(high)})}),
          .transposed = transposed};
}

}  // namespace

void start_warpgroup_products(KernelBuilder& builder, const GpuTile& tile, const Accumulators& totals,
                              const Factor& left, const Factor& right, const Expr& accumulates) {
  const MatrixShape& shape = tile.instruction;
  const MatrixShape& share = tile.warp;
  const MatrixPoint corner = unit_corner(tile, totals);
  const int64_t size = shape.m * shape.n / kWarpgroupThreads;
  const auto start_step = [&](const Expr& step, const Expr& keeps) {
    builder.unrolled("row", share.m / shape.m, [&](const Expr& row) {
      const ptx::WgmmaOperand rows = left.staged != nullptr
                                         ? describe(builder, left, corner[0] + row * shape.m, step * shape.k)
                                         : ptx::WgmmaOperand{.registers = left.registers(tile, row, step)};
      builder.unrolled("column", share.n / shape.n, [&](const Expr& column) {
        ptx::wgmma(builder, shape, right.staged->type(),
                   places(totals.registers, (row * (share.n / shape.n) + column) * size, size), rows,
                   describe(builder, right, corner[1] + column * shape.n, step * shape.k), keeps);
      });
    });
  };
  // The steps are written out: NVRTC may leave a loop of them rolled, and must then fence each turn.
  start_step(index_constant(0), simplify(accumulates));
  for (int64_t step = 1; step < share.k / shape.k; ++step) start_step(index_constant(step), bool_constant(true));
}

}  // namespace tw
