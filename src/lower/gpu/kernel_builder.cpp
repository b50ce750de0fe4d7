#include "lower/gpu/kernel_builder.h"

#include <algorithm>
#include <array>

#include "expr/simplify.h"
#include "lower/prepare.h"
#include "lower/vectorizer.h"
#include "support/integer.h"

namespace tw {
namespace {

/// No chip has this much shared memory, so addresses in it fit 32 bits with room to spare.
constexpr int64_t kHighestSharedAddress = int64_t{1} << 24;
constexpr int64_t kMostBlocks = INT32_MAX;

Buffer make_array(const std::string& name, ScalarType type, int64_t count) {
  return make_buffer({.name = name, .type = type, .shape = {index_constant(count)}});
}

}  // namespace

KernelBuilder::KernelBuilder(const GpuContext& context, std::string name, int64_t blocks, int threads)
    : context_(context),
      kernel_{.name = std::move(name),
              .blocks = blocks,
              .threads = threads,
              .block = make_var("block", ScalarType::I64, {.lowest = 0, .highest = blocks - 1}),
              .thread = make_var("thread", ScalarType::I64, {.lowest = 0, .highest = threads - 1}),
              .shared_address =
                  make_var("shared_address", ScalarType::I64, {.lowest = 0, .highest = kHighestSharedAddress})} {}

void KernelBuilder::leave_room_for(int resident_blocks) {
  const int64_t started = ceil_div(kernel_.blocks, context_.gpu.multiprocessors);
  const int wanted = std::min(resident_blocks, kMostWantedBlocks);
  kernel_.least_resident_blocks = static_cast<int>(std::min<int64_t>(wanted, started));
}

Buffer KernelBuilder::registers(const std::string& name, ScalarType type, int64_t count) {
  return kernel_.registers.emplace_back(make_array(name, type, count));
}

Buffer KernelBuilder::shared(const std::string& name, ScalarType type, int64_t count, int64_t byte_offset) {
  kernel_.shared_bytes =
      std::max(kernel_.shared_bytes, saturating_add(byte_offset, saturating_mul(count, bytes_of(type))));
  kernel_.shared.push_back({.buffer = make_array(name, type, count), .byte_offset = byte_offset});
  return kernel_.shared.back().buffer;
}

Expr KernelBuilder::evaluate(const Expr& expr) { return Vectorizer(*this).emit(prepare(expr, context_.gpu)); }

Expr KernelBuilder::place_of(const Expr& element) {
  const Expr flat = flatten(element);
  const auto has = [&](Op op) { return contains(flat[0], op); };
  const bool is_arithmetic = std::ranges::none_of(std::array{Op::Read, Op::Checked, Op::Reduce, Op::Pow}, has);
  return read(flat->buffer, is_arithmetic ? flat[0] : evaluate(flat[0]), 1);
}

void KernelBuilder::store(const Expr& element, const Expr& value) {
  const Expr place = place_of(element);
  add({LaneWrite{.buffer = place->buffer, .offset = place[0], .value = value}});
}

void KernelBuilder::copy(const Expr& to, const Expr& from, int64_t count) {
  add({LaneCopy{.to = place_of(to), .from = place_of(from), .count = static_cast<int>(count)}});
}

void KernelBuilder::enter_turn(const std::vector<const TileLoop*>& nest, const Expr& turn) {
  const auto name = [&](const TileLoop& loop, const Expr& index) {
    add({LaneLet{.var = loop.index, .value = simplify(index)}});
  };
  Expr rest = turn;
  for (size_t i = nest.size(); i-- > 0;) {
    const int64_t count = most_turns(*nest[i]);
    if (i == 0 || nest[i - 1]->group == 1) {
      name(*nest[i], i == 0 ? rest : floor_mod(rest, count));
      rest = floor_div(rest, count);
      continue;
    }
    const TileLoop& outer = *nest[--i];
    const int64_t rows = most_turns(outer);
    const int64_t group = std::min<int64_t>(outer.group, rows);
    const Expr within = simplify(floor_mod(rest, rows * count));
    const Expr first = let(simplify(floor_div(within, group * count) * group), "first_of_group");
    const Expr place = let(simplify(floor_mod(within, group * count)), "place_in_group");
    const auto at = [&](Op op, int64_t height) { return call(op, {place, index_constant(height)}); };
    const auto by_height = [&](Op op) {
      if (rows % group == 0) return at(op, group);
      return select(less(first, index_constant(rows - rows % group)), at(op, group), at(op, rows % group));
    };
    name(outer, first + by_height(Op::Mod));
    name(*nest[i + 1], by_height(Op::FloorDiv));
    rest = floor_div(rest, rows * count);
  }
}

Expr KernelBuilder::count_rounds(const std::vector<const TileLoop*>& nest) const {
  return simplify(floor_div(index_constant(most_turns(nest) - 1) - block(), kernel_.blocks) + 1);
}

void KernelBuilder::for_each_round(const std::vector<const TileLoop*>& nest,
                                   const std::function<void(const Expr&)>& body, const Expr& first, int64_t step) {
  const auto visit = [&](const Expr& round) {
    const Expr number = simplify(round * step + first);
    const Var tile = make_var("tile", ScalarType::I64, {.lowest = 0, .highest = most_turns(nest) - 1});
    add({LaneLet{.var = tile, .value = simplify(number * kernel_.blocks + block())}});
    enter_turn(nest, tile);
    body(number);
  };
  repeat("round", simplify(floor_div(count_rounds(nest) - first + (step - 1), step)), visit, Unrolling::Never);
}

GpuKernel KernelBuilder::finish_kernel() {
  kernel_.body = finish();
  return std::move(kernel_);
}

Expr element(const Buffer& buffer, const Expr& offset) { return read(buffer, simplify(offset), 1); }

int64_t most_turns(const TileLoop& loop) { return std::max<int64_t>(loop.end->range.highest, 1); }

int64_t most_turns(const std::vector<const TileLoop*>& nest) {
  int64_t turns = 1;
  for (const TileLoop* loop : nest) turns = saturating_mul(turns, most_turns(*loop));
  return turns;
}

int64_t count_blocks(const std::vector<const TileLoop*>& nest, int resident, const GpuDescription& gpu) {
  const bool persists = !nest.empty() && nest.front()->teams > 0;
  // Some OpenCL drivers number all the threads of a launch in 32 bits.
  const int64_t most = gpu.has_warps() ? kMostBlocks : kMostBlocks / gpu.max_threads;
  return std::min(most_turns(nest), persists ? int64_t{gpu.multiprocessors} * resident : most);
}

}  // namespace tw
