#include "schedule/gpu/online_tile.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/integer.h"
#include "target/gpu_plan.h"
#include "tile/online_demand.h"

namespace tw {
namespace {

/// Beside its fragments, a thread has addresses, counters and the rows' statistics, and with `mma.sync` operands too.
constexpr int64_t kWarpgroupSpareRegisters = 40;
constexpr int64_t kWarpSpareRegisters = 72;
/// Each step of caution leaves this many more unplanned.
constexpr int64_t kCautiousRegisters = 32;
constexpr int64_t kRegisterBytes = 4;
constexpr int64_t kUsualWarps = 4;
constexpr int64_t kMostRows = 128;
constexpr int64_t kMostKeys = 128;
constexpr int64_t kMostKeysAsked = 256;
/// A block with few rows only waits for memory, so it keeps this many turns on their way.
constexpr int kStreamingStages = 4;

FactorKind kind_of(const OnlineForm& form) {
  return form.factor_type == ScalarType::F16 ? FactorKind::F16 : FactorKind::BF16;
}

bool is_mapped(const OnlineFactor& factor) {
  const OperandRoute& route = factor.demand.route;
  return route.only_moves && route.is_affine && route.run_bytes == kGpuVectorBytes;
}

int64_t padded(int64_t extent) { return round_up(extent, kFragmentColumns); }

Diagnostic mismatch(std::string message, std::string hint) {
  return {.code = Code::Schedule, .message = std::move(message), .hint = std::move(hint)};
}

/// Tries tiles from the best to the least, and takes the first with registers to spare, or else the nearest to that.
class TileSearch {
 public:
  TileSearch(const OnlineForm& form, const GpuDescription& gpu, const TileRequest& request, int caution)
      : form_(form), gpu_(gpu), request_(request), caution_(caution), instruction_(choose_instruction()) {
    refusal_ = find_lack(instruction_, kind_of(form), gpu);
    if (refusal_) return;
    for (const auto& [rows, share] : row_choices()) {
      for (const int64_t keys : key_choices(share)) {
        for (const int stages : stage_choices(rows)) consider(rows, share, keys, stages);
      }
    }
  }

  [[nodiscard]] const std::optional<GpuTile>& best() const { return best_; }
  [[nodiscard]] const Diagnostic& refusal() const { return *refusal_; }

 private:
  [[nodiscard]] bool has_roles() const { return unit_of(instruction_) == MatrixUnit::Warpgroup; }

  [[nodiscard]] MatrixShape choose_instruction() const {
    if (request_.instruction) return *request_.instruction;
    const MatrixShape for_warpgroups = warpgroup_instruction(kMostKeysAsked);
    const bool divides_rows = !request_.block || request_.block->m % for_warpgroups.m == 0;
    const bool is_streamed = std::ranges::all_of(form_.products, is_mapped, &OnlineContraction::right);
    // Whoever names a warp's share and no instruction means a warp.
    if (has_warpgroup_instructions(kind_of(form_), gpu_) && is_streamed && divides_rows && !request_.warp)
      return for_warpgroups;
    return warp_instructions(kind_of(form_), gpu_).front();
  }

  /// The rows of a block, and of each warp or warpgroup in it.
  [[nodiscard]] std::vector<std::pair<int64_t, int64_t>> row_choices() const {
    const int64_t least = instruction_.m;
    if (request_.warp)
      return {
          {request_.block ? request_.block->m : request_.warp->m * (has_roles() ? 2 : kUsualWarps), request_.warp->m}};
    if (request_.block) {
      const int64_t rows = request_.block->m;
      if (has_roles() || rows % (2 * least * kUsualWarps) != 0) return {{rows, least}};
      return {{rows, 2 * least}, {rows, least}};
    }
    std::vector<std::pair<int64_t, int64_t>> choices;
    const int64_t tiles = saturating_mul(form_.batches, ceil_div(form_.rows, kMostRows));
    // With two instructions' rows, a warp reads the operands half as often.
    if (form_.rows > kMostRows / 2 && 2 * tiles > gpu_.multiprocessors)
      choices.emplace_back(kMostRows, has_roles() ? least : 2 * least);
    choices.emplace_back(kMostRows / 2, least);
    return choices;
  }

  [[nodiscard]] std::vector<int64_t> key_choices(int64_t share) const {
    if (const auto given = request_.block ? request_.block : request_.warp) return {given->n};
    // Short turns cost more than a smaller share does.
    if (!has_roles()) return share > instruction_.m ? std::vector<int64_t>{64, 32} : std::vector<int64_t>{64, 32, 16};
    return {kMostKeys, 64, 32};
  }

  [[nodiscard]] std::vector<int> stage_choices(int64_t rows) const {
    if (request_.stages) return {*request_.stages};
    if (!gpu_.has_async_copies()) return {1};
    if (!has_roles()) return {2, 1};
    return rows > instruction_.m ? std::vector{2} : std::vector{kStreamingStages, 3, 2};
  }

  [[nodiscard]] OnlineDemand demand_of(const GpuTile& tile) const {
    OnlineDemand demand{.tile = tile};
    for (const OnlineContraction& product : form_.products) {
      GpuTile own = tile;
      (product.left ? own.block.k : own.block.n) = padded(product.width);
      (product.left ? own.block.n : own.block.k) = tile.block.n;
      own.instruction = instruction_like(tile.instruction, own.block.n);
      const auto bytes = [&](const OnlineFactor& factor) {
        return operand_layout(own, factor.demand.outer, factor.demand.inner, factor.demand.element_bytes).stage_bytes;
      };
      demand.stage_bytes += bytes(product.right);
      if (product.left) {
        demand.resident_bytes += bytes(*product.left);
        demand.score_columns += own.block.n;
      } else {
        demand.weight_columns += own.block.k;
        demand.carried_columns += own.block.n;
      }
    }
    return demand;
  }

  /// An estimate of the registers by which a thread would be short. Only the device's compiler knows for sure.
  [[nodiscard]] int64_t shortfall(const OnlineDemand& demand) const {
    const GpuTile& tile = demand.tile;
    bool threads_copy = form_.has_parts && form_.rows > 1;
    int64_t held_bytes = 0;
    for (const OnlineContraction& product : form_.products) {
      threads_copy = threads_copy || !is_mapped(product.right) || (product.left && !is_mapped(*product.left));
      if (!has_roles())
        held_bytes = std::max(held_bytes, tile.block.n * padded(product.width) * product.right.demand.route.held_bytes);
    }
    held_bytes += tile.block.m * tile.block.n * form_.fetched_bytes;
    const int64_t needed = demand.fragment_registers() + held_bytes / (kRegisterBytes * computing_threads(tile)) +
                           (has_roles() ? kWarpgroupSpareRegisters : kWarpSpareRegisters) +
                           caution_ * kCautiousRegisters;
    return std::max<int64_t>(needed - demand.register_budget(threads_copy, gpu_), 0);
  }

  [[nodiscard]] std::optional<Diagnostic> find_mismatch(int64_t rows, int64_t share, int64_t keys, int stages) const {
    if (rows % share != 0 || share % instruction_.m != 0) {
      return mismatch(fmt::format("{} rows are not whole shares of {}, or those not whole instructions of {}", rows,
                                  share, instruction_.m),
                      "the block's rows must be a multiple of a warp's, and those of the instruction's");
    }
    if (keys % kFragmentColumns != 0 || keys > kMostKeysAsked) {
      return mismatch(
          fmt::format("a turn cannot have {} points", keys),
          fmt::format("give the block a multiple of {} columns, up to {}", kFragmentColumns, kMostKeysAsked));
    }
    if (stages > kMostStages)
      return mismatch(fmt::format("a pipeline cannot have {} stages", stages),
                      fmt::format("use at most {}", kMostStages));
    return std::nullopt;
  }

  void consider(int64_t rows, int64_t share, int64_t keys, int stages) {
    std::optional<Diagnostic> refusal = find_mismatch(rows, share, keys, stages);
    if (!refusal) {
      share = std::min(share, round_up(form_.rows, instruction_.m));
      rows = block_rows(std::min(rows, form_.rows), share, unit_of(instruction_));
      keys = std::min(keys, padded(form_.keys));
      const int64_t depth = padded(form_.products.front().width);
      const GpuTile tile{.block = {rows, keys, depth},
                         .warp = {share, keys, depth},
                         .instruction = instruction_like(instruction_, keys),
                         .stages = stages};
      const OnlineDemand demand = demand_of(tile);
      refusal = find_excess(demand, gpu_);
      if (!refusal) rank(demand);
    }
    if (refusal) refusal_ = std::move(refusal);
  }

  void rank(const OnlineDemand& demand) {
    // Warps in step hide their steps behind another block's products, which is worth more than a second stage.
    const bool crowds_others = !has_roles() && demand.tile.stages > 1 && demand.resident_blocks(gpu_) == 1;
    const int64_t fault = shortfall(demand) + (crowds_others ? 1 : 0);
    if (best_ && fault >= fault_) return;
    best_ = demand.tile;
    fault_ = fault;
  }

  const OnlineForm& form_;
  const GpuDescription& gpu_;
  const TileRequest& request_;
  int caution_;
  MatrixShape instruction_;
  std::optional<GpuTile> best_;
  int64_t fault_ = 0;
  std::optional<Diagnostic> refusal_;
};

}  // namespace

bool suits_tensor_cores(const OnlineForm& form, const GpuDescription& gpu, const TileRequest& request) {
  return form.factor_type && !warp_instructions(kind_of(form), gpu).empty() && request.instruction != MatrixShape{};
}

MatrixShape instruction_like(const MatrixShape& first, int64_t columns) {
  return unit_of(first) == MatrixUnit::Warpgroup ? warpgroup_instruction(padded(columns)) : first;
}

std::optional<GpuTile> plan_online_tile(const OnlineForm& form, const GpuDescription& gpu, const TileRequest& request,
                                        int caution) {
  const TileSearch search(form, gpu, request, caution);
  if (search.best() || !request.shapes_contractions()) return search.best();
  Diagnostic refusal = search.refusal();
  refusal.message = fmt::format("the tile of '{}' does not fit: {}", form.products.front().op, refusal.message);
  if (const std::optional<GpuTile> tile = plan_online_tile(form, gpu, {}, 0)) refusal.tile = to_string(*tile);
  throw Error(std::move(refusal));
}

std::optional<GpuTile> default_online_tile(const TileProgram& program, const std::string& op_name,
                                           const GpuDescription& gpu, const Alignments& alignments, int caution) {
  for (const OnlineGroup& group : find_online_groups(program.body)) {
    const std::optional<OnlineForm> form = describe_online(program, group, gpu, alignments);
    if (form && suits_tensor_cores(*form, gpu, {}) && std::ranges::count(form->chain.ops, op_name, &TileOp::name) > 0)
      return plan_online_tile(*form, gpu, {}, caution);
  }
  return std::nullopt;
}

std::vector<std::string> advise_on_online_loops(const TileProgram& program, const GpuDescription& gpu,
                                                const Alignments& alignments) {
  std::vector<std::string> advice;
  for (const OnlineGroup& group : find_online_groups(program.body)) {
    const std::optional<OnlineForm> form = describe_online(program, group, gpu, alignments);
    if (!form || !form->has_wide_weights) continue;
    advice.push_back(
        fmt::format("'{}' runs without tensor cores, as its weights are f32 and may not be rounded: give each scale "
                    "and bias of the scores the 16-bit type of the other operands",
                    form->chain.ops.back().name));
  }
  return advice;
}

}  // namespace tw
