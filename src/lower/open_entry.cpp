#include "lower/open_entry.h"

#include <algorithm>
#include <map>

#include "expr/open_size.h"
#include "expr/simplify.h"
#include "lower/lower.h"
#include "lower/memory_plan.h"
#include "lower/prepare.h"
#include "lower/vectorizer.h"
#include "program/open_call.h"
#include "support/overloaded.h"

namespace tw {
namespace {

/// Sizes stop growing here, as those of the memory plan do.
constexpr int64_t kMostBytes = int64_t{1} << 61;

/// In whole cache lines, and saturating.
Expr open_bytes_of(const Buffer& buffer) {
  Expr bytes = index_constant(bytes_of(buffer->type));
  Expr estimate = real_constant(ScalarType::F64, bytes_of(buffer->type));
  for (const Expr& extent : buffer->shape) {
    bytes = bytes * extent;
    estimate = estimate * cast(ScalarType::F64, extent);
  }
  const Expr most = index_constant(kMostBytes);
  if (!bytes->range.within(0, kMostBytes))
    bytes = select(less(estimate, cast(ScalarType::F64, most)), maximum(minimum(bytes, most), index_constant(0)), most);
  return floor_div(bytes + (kCacheLineBytes - 1), kCacheLineBytes) * kCacheLineBytes;
}

/// Buffers with open shapes lie after all others. Those that the plan put in one slot still take turns in it.
class OpenLayout {
 public:
  /// `name` may put a variable in the place of a value that is used again.
  OpenLayout(const MemoryPlan& plan, const std::function<Expr(const Expr&)>& name)
      : totals_{.shared_bytes = index_constant(plan.shared_bytes), .thread_bytes = index_constant(plan.thread_bytes)} {
    std::map<Placement, std::vector<Buffer>> slots;
    for (const auto& [buffer, placement] : plan.placements) {
      if (placement.memory != Memory::Argument && has_open_shape(buffer)) slots[placement].push_back(buffer);
    }
    for (auto& [placement, buffers] : slots) {
      std::ranges::sort(buffers, {}, &BufferNode::serial);
      Expr& total = placement.memory == Memory::SharedScratch ? totals_.shared_bytes : totals_.thread_bytes;
      Expr bytes = index_constant(0);
      for (const Buffer& buffer : buffers) {
        shifts_[buffer] = name(floor_div(total - placement.position, bytes_of(buffer->type)));
        bytes = name(maximum(bytes, open_bytes_of(buffer)));
      }
      total = name(minimum(total + bytes, index_constant(kMostBytes)));
    }
  }

  [[nodiscard]] const OpenScratch& totals() const { return totals_; }

  /// Moves each access to an open buffer from its slot in the plan to its real place.
  void relocate(LaneBlock& block) const {
    if (shifts_.empty()) return;
    const Overloaded move{[&](LaneLet& let) { relocate(let.value); },
                          [&](LaneAssign& assign) { relocate(assign.value); },
                          [&](LaneFail& failure) { relocate(failure.value); },
                          [&](LaneWrite& write) {
                            for (Expr* part : {&write.offset, &write.value, &write.mask}) relocate(*part);
                            write.offset = shifted(write.buffer, write.offset);
                          },
                          [&](LanePrefetch& prefetch) {
                            relocate(prefetch.offset);
                            prefetch.offset = shifted(prefetch.buffer, prefetch.offset);
                          },
                          [&](LaneLoop& loop) {
                            relocate(loop.begin);
                            relocate(loop.end);
                            relocate(loop.body);
                          },
                          [&](LaneBranch& branch) {
                            relocate(branch.condition);
                            relocate(branch.then_body);
                            relocate(branch.else_body);
                          },
                          [](auto& /*touches_no_memory*/) {}};
    for (LaneStatement& statement : block) std::visit(move, statement.node);
  }

 private:
  [[nodiscard]] Expr shifted(const Buffer& buffer, const Expr& offset) const {
    const auto shift = shifts_.find(buffer);
    if (shift == shifts_.end()) return offset;
    if (offset.op() == Op::Ramp) return with_operands(offset, {offset[0] + shift->second, offset[1]});
    return offset + broadcast(shift->second, offset.lanes());
  }

  void relocate(Expr& root) const {
    if (!root || !contains(root, Op::Read)) return;
    root = rewrite(root, [&](const Expr& expr) {
      if (expr.op() != Op::Read) return expr;
      std::vector<Expr> operands = expr->operands;
      operands[0] = shifted(expr->buffer, operands[0]);
      return with_operands(expr, std::move(operands));
    });
  }

  OpenScratch totals_;
  std::unordered_map<Buffer, Expr> shifts_;  // in elements
};

class EntryLowering {
 public:
  EntryLowering(const OpenProgram& open, const CpuDescription& cpu) : open_(open), cpu_(cpu) {
    const Program& program = open.program;
    fields_ = make_buffer({.name = "sizes",
                           .type = ScalarType::I64,
                           .role = BufferRole::InOut,
                           .shape = {index_constant(kFirstOpenSize + std::ssize(program.sizes))}});
    memory_.placements[fields_] = {Memory::Argument, std::ssize(program.parameters) + std::ssize(program.results)};
  }

  LaneProgram run(std::span<const OpenVersion> versions) {
    is_query_ = builder_.let(call(Op::Ne, {field(kIsQuery), index_constant(0)}));
    for (size_t i = 0; i < open_.program.sizes.size(); ++i)
      builder_.add(
          {LaneLet{.var = open_.program.sizes[i].var, .value = field(kFirstOpenSize + static_cast<int64_t>(i))}});
    const Var first_broken = builder_.make_register(index_constant(0));
    builder_.branch(is_query_, [&] {
      int64_t number = 0;
      for (const SizeRule& rule : open_.rules) {
        // A rule's code counts on those before it: it may divide by what they keep from being 0.
        builder_.branch(equal(first_broken, index_constant(0)), [&] {
          builder_.assign(first_broken, select(emit(rule.holds), first_broken, index_constant(++number)));
        });
      }
      set(kRefusal, first_broken);
    });
    builder_.branch(equal(first_broken, index_constant(0)), [&] { choose(versions); });
    return {.memory = std::move(memory_), .body = builder_.finish()};
  }

 private:
  [[nodiscard]] Expr field(int64_t position) const { return read(fields_, index_constant(position), 1); }

  void set(int64_t position, const Expr& value) {
    builder_.add({LaneWrite{.buffer = fields_, .offset = index_constant(position), .value = value}});
  }

  /// It is not simplified, since the ranges of the sizes are yet to be checked.
  Expr emit(const Expr& value) { return builder_.let(Vectorizer(builder_).emit(prepare(value, cpu_))); }

  void choose(std::span<const OpenVersion> versions) {
    if (versions.empty()) return;
    Expr holds = bool_constant(true);
    for (size_t i = 0; i < open_.program.sizes.size(); ++i) {
      const Var& size = open_.program.sizes[i].var;
      const SizeRange& range = versions.front().ranges[i];
      holds = both(
          holds, both(less_equal(index_constant(range.lowest), size), less_equal(size, index_constant(range.highest))));
    }
    builder_.branch(simplify(holds), [&] { add(versions.front()); }, [&] { choose(versions.subspan(1)); });
  }

  void add(const OpenVersion& version) {
    for (const Size& size : version.sizes) {
      const auto same =
          std::ranges::find(open_.program.sizes, size.var->name, [](const Size& open) { return open.var->name; });
      builder_.add({LaneLet{.var = size.var, .value = same->var}});
    }
    LaneProgram lanes = lower(version.tiles, cpu_);
    const OpenLayout layout(lanes.memory, [&](const Expr& value) { return emit(simplify(value)); });
    layout.relocate(lanes.body);
    for (auto [buffer, placement] : lanes.memory.placements) {
      if (placement.memory == Memory::Stack) placement.position += first_stack_number_;
      memory_.placements[buffer] = placement;
    }
    first_stack_number_ += std::ssize(lanes.memory.placements);
    const auto measure = [&] {
      set(kSharedBytes, layout.totals().shared_bytes);
      set(kThreadBytes, layout.totals().thread_bytes);
    };
    builder_.branch(is_query_, measure, [&] {
      for (LaneStatement& statement : lanes.body) builder_.add(std::move(statement));
    });
  }

  const OpenProgram& open_;
  const CpuDescription& cpu_;
  Buffer fields_;
  Expr is_query_;
  MemoryPlan memory_;
  int64_t first_stack_number_ = 0;
  LaneBuilder builder_;
};

}  // namespace

LaneProgram lower_versions(const OpenProgram& open, std::span<const OpenVersion> versions, const CpuDescription& cpu) {
  return EntryLowering(open, cpu).run(versions);
}

OpenScratch measure_scratch(const TileProgram& tiles) { return OpenLayout(plan_memory(tiles), simplify).totals(); }

}  // namespace tw
