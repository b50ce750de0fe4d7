#include "lower/gpu/online/online_block.h"

#include "expr/simplify.h"

namespace tw {
namespace {

Expr stand_in(const Expr& bound, const std::string& name) {
  return bound.op() == Op::Const ? bound : make_var(name, ScalarType::I64, bound->range);
}

}  // namespace

OnlineBlock::OnlineBlock(KernelBuilder& builder, const OnlineLaunch& launch)
    : builder_(builder),
      launch_(launch),
      turns_{.name = launch.loop->name,
             .index = launch.loop->index,
             .begin = stand_in(launch.loop->begin, "first_turn"),
             .end = stand_in(launch.loop->end, "end_turn")} {
  const OnlineDemand& demand = launch.demand;
  for (const FragmentStore& store : launch.stores) {
    if (store.op.axes[1] == nullptr) continue;
    MatrixStore matrix{.op = store.op, .total = store.fragment, .tile = demand.tile};
    matrix.tile.block.n = matrix.tile.warp.n = launch.fragments.at(store.fragment->buffer).columns;
    epilogues_.emplace_back(builder, matrix, demand.computing_warps(), demand.exchange_offset(),
                            demand.unit() == MatrixUnit::Warpgroup ? kWarpgroupExchanges : 1);
  }
}

Expr OnlineBlock::count_turns() const { return simplify(maximum(turns_.end - turns_.begin, index_constant(0))); }

bool OnlineBlock::grows_along(const TileLoop& loop) const {
  const auto turns_at = [&](int64_t turn) {
    ExprMap<Expr> tile;
    for (const TileLoop* other : launch_.grid) tile[other->index] = index_constant(other == &loop ? turn : 0);
    return substitute_and_simplify(launch_.loop->end - launch_.loop->begin, tile)->range.highest;
  };
  return turns_at(most_turns(loop) - 1) > turns_at(0);
}

void OnlineBlock::for_each_tile(const std::function<void(const Expr&)>& body) {
  builder_.for_each_round(launch_.grid, [&](const Expr& number) {
    // The longest tiles start first, so that the launch does not end with a few of them running alone.
    for (const TileLoop* loop : launch_.grid) {
      if (grows_along(*loop))
        builder_.add(
            {LaneLet{.var = loop->index, .value = simplify(index_constant(most_turns(*loop) - 1) - loop->index)}});
    }
    const auto name = [&](const Expr& var, const Expr& value) {
      if (var.op() == Op::Var) builder_.add({LaneLet{.var = var, .value = builder_.evaluate(value)}});
    };
    for (const auto& [var, access] : launch_.loaded) name(var, access);
    name(turns_.begin, launch_.loop->begin);
    name(turns_.end, launch_.loop->end);
    body(number);
  });
}

void OnlineBlock::enter_turn(const Expr& number) {
  builder_.add({LaneLet{.var = turns_.index, .value = simplify(turns_.begin + number)}});
}

void OnlineBlock::start(FragmentFile& fragments) {
  fragments.fetch(launch_.before);
  fragments.run(launch_.before);
  fragments.divide_sums();
}

void OnlineBlock::finish(FragmentFile& fragments, const Expr& warp) {
  fragments.gather_sums();
  fragments.fetch(launch_.after);
  fragments.run(launch_.after);
  auto epilogue = epilogues_.begin();
  for (const FragmentStore& store : launch_.stores) {
    if (store.op.axes[1] == nullptr) {
      fragments.store_rows(store);
      continue;
    }
    epilogue->emit(fragments.totals_of(store.fragment->buffer), warp);
    // They all pass through the same memory.
    if (epilogues_.size() > 1) epilogue->drain(floor_mod(builder_.thread(), kWarpThreads));
    ++epilogue;
  }
}

void OnlineBlock::drain(const Expr& lane) {
  for (Epilogue& epilogue : epilogues_) epilogue.drain(lane);
}

}  // namespace tw
