#include "lower/gpu/block_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "expr/buffer_bytes.h"
#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/gpu/combine_threads.h"
#include "target/occupancy.h"
#include "tile/access.h"

namespace tw {
namespace {

constexpr int64_t kBankBytes = 4;
/// Reuse costs a barrier, which so little memory is not worth.
constexpr int64_t kSmallestReusedBytes = 1024;
/// A lone block's locals go to global memory past this, which leaves room for its partial results.
constexpr int64_t kMostOptionalSharedBytes = 16384;
constexpr int64_t kMostPrivateBytes = 65536;

/// The strides of a buffer whose rows start an odd number of banks apart, so that a column is spread over all of them.
std::vector<int64_t> padded_strides(const Buffer& buffer) {
  BufferNode padded = *buffer;
  const int64_t per_bank = std::max<int64_t>(kBankBytes / bytes_of(buffer->type), 1);
  const int64_t banks = ceil_div(extents_of(buffer).back(), per_bank);
  padded.shape.back() = index_constant((banks % 2 == 0 ? banks + 1 : banks) * per_bank);
  return strides_of(make_buffer(std::move(padded)));
}

int64_t saturated_span(const Buffer& buffer, const std::vector<int64_t>& strides) {
  return std::max<int64_t>(strides.empty() ? 1 : saturating_mul(strides.front(), extents_of(buffer).front()), 1);
}

}  // namespace

BlockPlan::BlockPlan(const TileBlock& body, bool is_only_block, KernelBuilder& builder)
    : builder_(builder), is_only_block_(is_only_block), shared_(kGpuVectorBytes) {
  scan(body, false);
  std::erase_if(layouts_, [&](const auto& entry) { return passed_around_.contains(entry.first); });
  place(body);
}

void BlockPlan::scan(const TileBlock& block, bool is_alone) {
  (is_alone ? of_one_thread_ : locals_).insert(block.locals.begin(), block.locals.end());
  const auto note_reads = [&](const Expr& root) {
    for (const Expr& access : collect(root, Op::Load)) {
      const bool is_first_element = is_integer_constant(element_offset(access), 0);
      note_layout(access->buffer, is_first_element ? std::optional(Layout{}) : std::nullopt);
    }
  };
  for (const TileStatement& statement : block.statements) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      scan(*op, is_alone);
    } else if (const auto* loop = std::get_if<TileLoop>(&statement.node)) {
      note_reads(loop->begin);
      note_reads(loop->end);
      scan(loop->body, is_alone || loop->binding != Binding::None);
    } else {
      const auto& branch = std::get<TileBranch>(statement.node);
      note_reads(branch.condition);
      scan(branch.then_body, is_alone);
      scan(branch.else_body, is_alone);
    }
  }
}

void BlockPlan::scan(const TileOp& op, bool is_alone) {
  OpPlan& plan = ops_[&op] = {.map = map_threads(op), .is_alone = is_alone};
  const int64_t combining = count_threads(digits_of(op, plan.map, true));
  if (combining == 1) follow_earlier_threads(op, plan.map);
  const int64_t team = combining * count_threads(digits_of(op, plan.map, false));
  const bool can_all_compute = !is_alone && !op.atomic && (combining == 1 || builder_.kernel().threads % team == 0);
  if (!can_all_compute) passed_around_.insert(op.target->buffer);

  for (const Expr& access : touched_by(op)) {
    if (!locals_.contains(access->buffer)) continue;
    note_layout(access->buffer, layout_of(op, access));
    for (size_t position = 0; position < op.axes.size() && access->operands.size() > 1; ++position) {
      const ThreadDigit& digit = plan.map[position].digit;
      const Var& index = op.axes[position].index;
      if (digit.stride == 1 && digit.count > 1 && uses(access, index) && !uses(access->operands.back(), index)) {
        read_down_columns_.insert(access->buffer);
      }
    }
  }
}

/// An operation with threads to spare is free to number them as the maker of its operands did.
void BlockPlan::follow_earlier_threads(const TileOp& op, ThreadMap& map) const {
  const int threads = builder_.kernel().threads;
  if (count_threads(digits_of(op, map, false)) == threads) return;
  ThreadMap followed = map;
  for (const Expr& access : touched_by(op)) {
    const auto layout = layouts_.find(access->buffer);
    for (size_t position = 0; position < map.size() && layout != layouts_.end(); ++position) {
      const auto earlier = layout->second.find(access_stride(access, op.axes[position].index).value_or(0));
      if (earlier == layout->second.end()) continue;
      const ThreadDigit& digit = earlier->second.second.digit;
      if (digit.count == map[position].digit.count) followed[position].digit = digit;
    }
  }
  if (are_separate(digits_of(op, followed, false), threads)) map = followed;
}

void BlockPlan::note_layout(const Buffer& local, const std::optional<Layout>& layout) {
  if (!locals_.contains(local)) return;
  if (!layout || layouts_.try_emplace(local, *layout).first->second != *layout) passed_around_.insert(local);
}

std::optional<BlockPlan::Layout> BlockPlan::layout_of(const TileOp& op, const Expr& access) const {
  const LinearForm offset = linear_form(element_offset(access));
  if (offset.constant != 0 || contains(access, Op::Checked)) return std::nullopt;
  Layout layout;
  int64_t slots = 1;
  int64_t covered = 1;
  for (const auto& [atom, coefficient] : offset.terms) {
    const auto axis = std::ranges::find(op.axes, atom, &Axis::index);
    if (axis == op.axes.end() || axis->extents.empty()) return std::nullopt;
    const AxisShare& share = of(op).map[static_cast<size_t>(axis - op.axes.begin())];
    slots = saturating_mul(slots, share.slots());
    if (share.points_per_turn() < axis->largest_extent() || slots > kMostThreadRegisters ||
        !layout.try_emplace(coefficient, axis->largest_extent(), share).second) {
      return std::nullopt;
    }
  }
  // No two points may name one element.
  for (const auto& [distance, along] : layout) {
    if (distance < covered) return std::nullopt;
    covered = saturating_mul(distance, along.first);
  }
  return layout;
}

void BlockPlan::place(const TileBlock& block) {
  std::vector<size_t> stages(block.statements.size());
  std::iota(stages.begin(), stages.end(), 0);
  const std::vector<StageLocals> locals = find_stage_locals(block, stages);
  for (const size_t stage : stages) {
    for (const Buffer& local : locals[stage].starting) place(local);
    const TileStatement& statement = block.statements[stage];
    if (const auto* op = std::get_if<TileOp>(&statement.node)) place_partials(*op);
    for (const TileBlock* inner : blocks_of(statement)) place(*inner);
    for (const Buffer& local : locals[stage].ending) release_shared(local);
  }
}

void BlockPlan::place(const Buffer& local) {
  if (is_in_registers(local)) {
    int64_t slots = 1;
    for (const auto& [distance, along] : layouts_.at(local)) slots *= along.second.slots();
    homes_[local] = {.array = register_arrays_.emplace_back(builder_.registers(local->name, local->type, slots))};
    return;
  }
  const std::vector<int64_t> strides = read_down_columns_.contains(local) ? padded_strides(local) : strides_of(local);
  const int64_t count = saturated_span(local, strides);
  const int64_t bytes = saturating_mul(count, bytes_of(local->type));
  if (of_one_thread_.contains(local)) {
    if (bytes > kMostPrivateBytes) {
      fail(Code::Resources,
           fmt::format("each thread needs {} bytes for '{}'; the limit is {}", bytes, local->name, kMostPrivateBytes),
           {}, "split the operations that use it further, or bind an inner loop");
    }
    homes_[local] = {.array = builder_.registers(local->name, local->type, count), .strides = strides};
  } else if (is_only_block_ &&
             shared_.end_of(bytes) > std::min(kMostOptionalSharedBytes, builder_.context().gpu.shared_bytes / 2)) {
    in_global_memory_.push_back(local);
  } else {
    homes_[local] = {.array = take_shared(local, local->name, local->type, count), .strides = strides};
  }
}

void BlockPlan::place_partials(const TileOp& op) {
  OpPlan& plan = ops_.at(&op);
  int64_t count = ThreadCombiner(digits_of(op, plan.map, true), builder_).shared_elements();
  if (count == 0) return;
  for (size_t position = 0; position < op.axes.size(); ++position) {
    if (op.axes[position].kind != AxisKind::Reduce) count *= plan.map[position].slots();
  }
  plan.partials = take_shared(nullptr, op.name + "_partials", op.value.type(), count);
  release_shared(plan.partials);
}

Buffer BlockPlan::take_shared(const Buffer& owner, const std::string& name, ScalarType type, int64_t count) {
  const int64_t bytes = saturating_mul(count, bytes_of(type));
  const int64_t offset = shared_.acquire(bytes);
  Buffer array = builder_.shared(name, type, count, offset);
  stretches_.push_back({.buffer = owner ? owner : array, .begin = offset, .end = saturating_add(offset, bytes)});
  return array;
}

void BlockPlan::release_shared(const Buffer& owner) {
  // A lone thread has no barriers, and without one OpenCL C lets accesses of two types change places.
  if (builder_.kernel().threads == 1 && !builder_.context().gpu.has_warps()) return;
  const auto stretch = std::ranges::find(stretches_, owner, &Stretch::buffer);
  if (stretch != stretches_.end() && stretch->end - stretch->begin >= kSmallestReusedBytes) {
    shared_.release(stretch->begin);
  }
}

std::vector<Buffer> BlockPlan::aliases_of(const Buffer& buffer) const {
  std::vector<Buffer> aliases;
  const auto own = std::ranges::find(stretches_, buffer, &Stretch::buffer);
  if (own == stretches_.end()) return aliases;
  for (const Stretch& other : stretches_) {
    if (other.buffer != buffer && other.begin < own->end && own->begin < other.end) aliases.push_back(other.buffer);
  }
  return aliases;
}

int64_t BlockPlan::bytes_in_registers(const Buffer& local) const { return bytes_of(homes_.at(local).array); }

bool BlockPlan::is_private(const Buffer& local) const {
  return is_in_registers(local) || of_one_thread_.contains(local);
}

Expr BlockPlan::locate(const Expr& expr, const ExprMap<Expr>& slots) const {
  return rewrite(expr, [&](const Expr& node) {
    if (node.op() != Op::Load) return node;
    const auto home = homes_.find(node->buffer);
    if (home == homes_.end()) return read(node->buffer, element_offset(node), 1);
    LinearForm offset;
    if (const auto layout = layouts_.find(node->buffer); layout != layouts_.end()) {
      const std::vector<LinearForm::Term> terms = linear_form(element_offset(node)).terms;
      int64_t stride = 1;
      for (const auto& [distance, along] : layout->second) {
        offset.add(slots.at(std::ranges::find(terms, distance, &LinearForm::Term::coefficient)->atom), stride);
        stride *= along.second.slots();
      }
    }
    const std::vector<int64_t>& strides = home->second.strides;
    for (size_t dimension = 0; dimension < strides.size(); ++dimension) offset.add(node[dimension], strides[dimension]);
    return element(home->second.array, to_expr(offset));
  });
}

}  // namespace tw
