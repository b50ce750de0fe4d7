#include "lower/gpu/matrix/ptx.h"

#include <fmt/format.h>

#include "expr/simplify.h"
#include "lower/prepare.h"

namespace tw::ptx {
namespace {

using Kind = LaneOperand::Kind;

constexpr int kFirstToRoundPairs = 80;

/// Collects operands, and gives the text that stands for each.
class Operands {
 public:
  explicit Operands(KernelBuilder& builder) : builder_(builder) {}

  std::string add(Kind kind, const Expr& value) {
    operands_.push_back({.kind = kind, .value = value});
    return fmt::format("%{}", operands_.size() - 1);
  }

  std::string in(ScalarType type, const Expr& value) { return add(Kind::In, cast(type, simplify(value))); }

  std::string shared(const Expr& offset) {
    return fmt::format("[{}]", in(ScalarType::U32, builder_.kernel().shared_address + offset));
  }

  std::string list(Kind kind, std::span<const Expr> values, std::optional<ScalarType> type = std::nullopt) {
    std::vector<std::string> names;
    names.reserve(values.size());
    for (const Expr& value : values) names.push_back(type ? in(*type, value) : add(kind, value));
    return fmt::format("{{{}}}", fmt::join(names, ", "));
  }

  std::string box(const BoxPosition& position) {
    const std::string map = add(Kind::In, position.map);
    return fmt::format("[{}, {}]", map, list(Kind::In, position.coordinates, ScalarType::I32));
  }

  void emit(std::string name, std::string text) {
    builder_.add({LaneInstruction{.name = std::move(name), .text = std::move(text), .operands = std::move(operands_)}});
  }

 private:
  KernelBuilder& builder_;
  std::vector<LaneOperand> operands_;
};

std::string_view type_name(ScalarType type) {
  if (type == ScalarType::F32) return "tf32";
  return type == ScalarType::I8 ? "s8" : name_of(type);
}

std::string shape_name(const MatrixShape& shape) { return fmt::format("m{}n{}k{}", shape.m, shape.n, shape.k); }

}  // namespace

Expr uniform_warp(KernelBuilder& builder) {
  const Expr warp = simplify(floor_div(builder.thread(), kWarpThreads));
  const Var first = make_var("first_lanes_warp", ScalarType::I32, warp->range);
  Operands operands(builder);
  operands.add(Kind::Out, first);
  operands.in(ScalarType::I32, warp);
  operands.emit("from_first_lane", "shfl.sync.idx.b32 %0, %1, 0, 31, 0xffffffff;");
  return builder.let(cast(ScalarType::I64, first), "warp");
}

void set_registers(KernelBuilder& builder, int count, bool grows) {
  Operands(builder).emit(fmt::format("{}_to_{}_registers", grows ? "grow" : "shrink", count),
                         fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", grows ? "inc" : "dec", count));
}

void load_if(KernelBuilder& builder, const Expr& place, const Expr& from, const Expr& condition) {
  Operands operands(builder);
  operands.add(Kind::Out, place);
  operands.add(Kind::Address, flatten(from));
  operands.in(ScalarType::I32, condition);
  const int bits = bits_of(from.type());
  operands.emit(fmt::format("load_{}_bits_if", bits),
                fmt::format("{{ .reg .pred p; .reg .b32 v; setp.ne.b32 p, %2, 0; mov.b32 v, 0; @p ld.global.u{} v, "
                            "[%1]; mov.b32 %0, v; }}",
                            bits));
}

void copy_async(KernelBuilder& builder, const Expr& to, const Expr& from, int64_t size, const Expr& bytes) {
  Operands operands(builder);
  operands.shared(to);
  operands.add(Kind::Address, flatten(from));
  operands.in(ScalarType::I32, bytes);
  // Only a copy of 16 bytes can go around the first cache.
  operands.emit(fmt::format("copy_{}_bytes_async", size),
                fmt::format("cp.async.{}.shared.global [%0], [%1], {}, %2;", size == 16 ? "cg" : "ca", size));
}

void commit_copies(KernelBuilder& builder) { Operands(builder).emit("commit_copies", "cp.async.commit_group;"); }

void await_copies(KernelBuilder& builder, int64_t pending) {
  Operands(builder).emit(fmt::format("await_copies_but_{}", pending), fmt::format("cp.async.wait_group {};", pending));
}

void load_matrices(KernelBuilder& builder, std::span<const Expr> places, const Expr& address, bool transposes) {
  Operands operands(builder);
  const std::string to = operands.list(Kind::Out, places);
  const std::string from = operands.shared(address);
  operands.emit(fmt::format("ldmatrix_x{}{}", places.size(), transposes ? "_transposed" : ""),
                fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, {};", places.size(),
                            transposes ? ".trans" : "", to, from));
}

void round_to_tf32(KernelBuilder& builder, const Expr& place) {
  Operands operands(builder);
  operands.add(Kind::Out, place);
  operands.add(Kind::In, bitcast(ScalarType::F32, place));
  operands.emit("round_to_tf32", "cvt.rna.tf32.f32 %0, %1;");
}

void round_pair(KernelBuilder& builder, ScalarType type, const Expr& place, const Expr& low, const Expr& high) {
  if (builder.context().gpu.capability < kFirstToRoundPairs) {
    const auto bits = [&](const Expr& value) {
      return cast(ScalarType::U32, bitcast(ScalarType::U16, cast(type, value)));
    };
    builder.store(place, either(bits(low), call(Op::Shl, {bits(high), integer_constant(ScalarType::U32, 16)})));
    return;
  }
  Operands operands(builder);
  operands.add(Kind::Out, place);
  operands.add(Kind::In, high);
  operands.add(Kind::In, low);
  operands.emit(fmt::format("round_to_{}_pair", name_of(type)),
                fmt::format("cvt.rn.{}x2.f32 %0, %1, %2;", name_of(type)));
}

void power_of_two(KernelBuilder& builder, const Expr& place, const Expr& exponent) {
  Operands operands(builder);
  operands.add(Kind::Out, place);
  operands.add(Kind::In, exponent);
  operands.emit("power_of_two", "ex2.approx.ftz.f32 %0, %1;");
}

void mma(KernelBuilder& builder, const MatrixShape& shape, MmaTypes types, std::span<const Expr> totals,
         std::span<const Expr> a, std::span<const Expr> b) {
  Operands operands(builder);
  const std::string sums = operands.list(Kind::InOut, totals);
  const std::string left = operands.list(Kind::In, a);
  const std::string right = operands.list(Kind::In, b);
  operands.emit(
      fmt::format("mma_{}_{}_{}", shape_name(shape), type_name(types.a), type_name(types.b)),
      fmt::format("mma.sync.aligned.{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {4};", shape_name(shape),
                  is_float(types.a) ? "f32" : "s32", type_name(types.a), type_name(types.b), sums, left, right));
}

void wgmma(KernelBuilder& builder, const MatrixShape& shape, ScalarType type, std::span<const Expr> totals,
           const WgmmaOperand& a, const WgmmaOperand& b, const Expr& accumulates) {
  Operands operands(builder);
  // Totals that are only set must not seem to be read, or their old values would keep registers.
  const bool sets = is_integer_constant(accumulates, 0);
  const bool is_staged = a.registers.empty();
  const std::string sums = operands.list(sets ? Kind::Out : Kind::InOut, totals);
  const std::string left = is_staged ? operands.add(Kind::In, a.descriptor) : operands.list(Kind::In, a.registers);
  const std::string right = operands.add(Kind::In, b.descriptor);
  const std::string keeps = operands.in(ScalarType::I32, accumulates);
  const char left_form = is_staged ? (a.transposed ? 't' : 'n') : 'r';
  operands.emit(
      fmt::format("wgmma_{}_{}_{}{}{}", shape_name(shape), name_of(type), left_form, b.transposed ? 't' : 'n',
                  sets ? "_afresh" : ""),
      fmt::format("{{ .reg .pred p; setp.ne.b32 p, {0}, 0; wgmma.mma_async.sync.aligned.{1}.f32.{2}.{2} {3}, {4}, "
                  "{5}, p, 1, 1, {6}{7:d}; }}",
                  keeps, shape_name(shape), name_of(type), sums, left, right,
                  is_staged ? fmt::format("{:d}, ", a.transposed) : "", b.transposed));
}

void fence_products(KernelBuilder& builder, std::span<const Expr> totals) {
  Operands operands(builder);
  operands.list(Kind::InOut, totals);
  operands.emit(totals.empty() ? "fence_products" : fmt::format("fence_{}_totals", totals.size()),
                "wgmma.fence.sync.aligned;");
}

void commit_products(KernelBuilder& builder) {
  Operands(builder).emit("commit_products", "wgmma.commit_group.sync.aligned;");
}

void await_products(KernelBuilder& builder, int pending, std::span<const Expr> totals) {
  Operands operands(builder);
  operands.list(Kind::InOut, totals);
  operands.emit(
      totals.empty() ? fmt::format("await_products_but_{}", pending) : fmt::format("await_{}_totals", totals.size()),
      fmt::format("wgmma.wait_group.sync.aligned {};", pending));
}

void meet(KernelBuilder& builder, const Expr& barrier, int64_t threads, bool waits) {
  Operands operands(builder);
  operands.in(ScalarType::U32, barrier);
  operands.emit(fmt::format("{}_{}_threads", waits ? "await" : "join", threads),
                fmt::format("bar.{} %0, {};", waits ? "sync" : "arrive", threads));
}

void init_barrier(KernelBuilder& builder, const Expr& barrier, int64_t arrivals) {
  Operands operands(builder);
  operands.shared(barrier);
  operands.in(ScalarType::U32, index_constant(arrivals));
  operands.emit("init_barrier", "mbarrier.init.shared::cta.b64 [%0], %1;");
}

void fence_barrier_inits(KernelBuilder& builder) {
  Operands(builder).emit("fence_barrier_inits", "fence.mbarrier_init.release.cluster;");
}

void await_barrier(KernelBuilder& builder, const Expr& barrier, const Expr& parity) {
  Operands operands(builder);
  operands.shared(barrier);
  operands.in(ScalarType::U32, parity);
  operands.emit("await_barrier",
                "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }");
}

void arrive(KernelBuilder& builder, const Expr& barrier) {
  Operands operands(builder);
  operands.shared(barrier);
  operands.emit("arrive", "mbarrier.arrive.shared::cta.b64 _, [%0];");
}

void arrive_expecting(KernelBuilder& builder, const Expr& barrier, int64_t bytes) {
  Operands operands(builder);
  operands.shared(barrier);
  operands.in(ScalarType::U32, index_constant(bytes));
  operands.emit("arrive_expecting", "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;");
}

void fence_async_proxy(KernelBuilder& builder) {
  Operands(builder).emit("fence_async_proxy", "fence.proxy.async.shared::cta;");
}

void prefetch_map(KernelBuilder& builder, const Var& map) {
  Operands operands(builder);
  operands.add(Kind::In, map);
  operands.emit("prefetch_map", "prefetch.tensormap [%0];");
}

void load_box(KernelBuilder& builder, const Expr& to, const BoxPosition& from, const Expr& barrier) {
  Operands operands(builder);
  const std::string destination = operands.shared(to);
  const std::string source = operands.box(from);
  const std::string signal = operands.shared(barrier);
  const bool has_taps = !from.taps.empty();
  const std::string taps = has_taps ? ", " + operands.list(Kind::In, from.taps, ScalarType::U16) : "";
  const size_t rank = from.coordinates.size();
  operands.emit(
      fmt::format("load_{}_{}d", has_taps ? "windows" : "box", rank),
      fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes {}, {}, {}{};", rank,
                  has_taps ? ".im2col" : "", destination, source, signal, taps));
}

void store_box(KernelBuilder& builder, const BoxPosition& to, const Expr& from) {
  Operands operands(builder);
  const std::string destination = operands.box(to);
  const std::string source = operands.shared(from);
  const size_t rank = to.coordinates.size();
  operands.emit(
      fmt::format("store_box_{}d", rank),
      fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}, {}; cp.async.bulk.commit_group;", rank,
                  destination, source));
}

void await_stores(KernelBuilder& builder, int64_t pending) {
  Operands(builder).emit(fmt::format("await_stores_but_{}", pending),
                         fmt::format("cp.async.bulk.wait_group.read {};", pending));
}

}  // namespace tw::ptx
