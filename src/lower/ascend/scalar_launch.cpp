#include "lower/ascend/scalar_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "expr/buffer_bytes.h"
#include "lower/ascend/scalar_code.h"
#include "tile/access.h"

namespace tw::ascend {
namespace {

// As `Cache` in the source lays them out: the last block, and for each line its bytes and its tag.
constexpr int64_t kLineBytes = 512;
constexpr int64_t kTagBytes = 8;

class ScalarLaunch {
 public:
  ScalarLaunch(std::span<const TileStatement* const> statements, const AscendDescription& chip) : builder_(chip, {}) {
    for (const TileStatement* root : statements) {
      for_each_statement(*root, [&](const TileStatement& statement) {
        for (const TileBlock* block : blocks_of(statement)) {
          for (const Buffer& local : block->locals) {
            if (local->shape.empty()) registers_[local] = make_var(local->name, local->type);
          }
        }
      });
      for (const Expr& access : accesses_of(*root)) {
        if (!registers_.contains(access->buffer) && caches_.try_emplace(access->buffer).second)
          tensors_.push_back(access->buffer);
      }
      for_each_op(*root, [&](const TileOp& op) { written_.insert(op.target->buffer); });
    }
    builder_.piece([&] {
      declare_caches();
      for (const TileStatement* statement : statements) lower(*statement);
      for (const Buffer& tensor : tensors_) {
        if (written_.contains(tensor)) builder_.lanes().add(instruction("flush", {from(caches_.at(tensor))}));
      }
    });
  }

  CoreLaunch finish() {
    CoreLaunch launch = builder_.finish(false);
    launch.unit = "scalar";
    launch.global = tensors_;
    launch.used_bytes.front() = used_bytes_;
    for (const Buffer& tensor : tensors_) {
      if (written_.contains(tensor)) launch.tensors.push_back(tensor->name);
    }
    launch.name = launch.tensors.empty() ? "checks" : launch.tensors.front();
    return launch;
  }

 private:
  void declare_caches() {
    const int64_t room = builder_.chip().bytes_of(CoreMemory::Ub);
    const int64_t most_lines =
        (room / std::max<int64_t>(std::ssize(tensors_), 1) - 2 * kAscendBlockBytes) / (kLineBytes + kTagBytes);
    if (most_lines < 1) {
      fail(Code::Resources,
           fmt::format("a loop on the scalar unit touches {} tensors, and UB has room to cache {}", tensors_.size(),
                       room / (kLineBytes + kTagBytes + 2 * kAscendBlockBytes)),
           {}, "stack tensors of one shape into one, or split the loop");
    }
    for (const Buffer& tensor : tensors_) {
      const int64_t lines = std::clamp<int64_t>(ceil_div(bytes_of(tensor), kLineBytes), 1, most_lines);
      const Buffer& cache = caches_[tensor] = make_buffer({.name = tensor->name + "_cache", .type = tensor->type});
      builder_.lanes().add(instruction(kDeclareCache, {from(cache), from(tensor), element_count(tensor), used_bytes_,
                                                       lines, bool_constant(written_.contains(tensor))}));
      used_bytes_ += round_up(kAscendBlockBytes + lines * (kLineBytes + kTagBytes), kAscendBlockBytes);
    }
  }

  /// Each load is named at once, as the next may evict its line.
  ScalarCode code() {
    const auto load = [this](const Expr& access) {
      const auto held = registers_.find(access->buffer);
      return builder_.lanes().let(
          held != registers_.end() ? held->second : read(caches_.at(access->buffer), element_offset(access), 1),
          access->buffer->name + "_value");
    };
    return {builder_, load, true};
  }

  void lower(const TileBlock& block) {
    for (const TileStatement& statement : block.statements) lower(statement);
  }

  void lower(const TileStatement& statement) {
    LaneBuilder& lanes = builder_.lanes();
    if (const auto* loop = std::get_if<TileLoop>(&statement.node)) {
      const Expr begin = code().value(loop->begin);
      lanes.loop(loop->index, begin, code().value(loop->end), [&] { lower(loop->body); });
    } else if (const auto* branch = std::get_if<TileBranch>(&statement.node)) {
      lanes.branch(
          code().value(branch->condition), [&] { lower(branch->then_body); }, [&] { lower(branch->else_body); });
    } else {
      lower(std::get<TileOp>(statement.node), 0);
    }
  }

  void lower(const TileOp& op, size_t depth) {
    LaneBuilder& lanes = builder_.lanes();
    if (depth == op.axes.size()) {
      lower_point(op);
    } else if (const Axis& axis = op.axes[depth]; axis.kind == AxisKind::Reduce) {
      lower(op, depth + 1);
    } else {
      lanes.loop(axis.index, index_constant(0), code().value(axis.extent), [&] { lower(op, depth + 1); });
    }
  }

  void lower_point(const TileOp& op) {
    Expr value = op.value;
    if (op.reduction) {
      for (const Axis& axis : op.axes | std::views::reverse) {
        if (axis.kind == AxisKind::Reduce)
          value = reduce(op.reduction->kind, axis.index, index_constant(0), axis.extent, value);
      }
      if (!is_integer_constant(op.reduction->first, 1))
        value = call(combiner_of(op.reduction->kind), {op.target, value});
      value = substitute(op.reduction->finish, {{op.reduction->total, value}});
    }
    ScalarCode point = code();
    const Expr result = point.value(value);
    if (const auto held = registers_.find(op.target->buffer); held != registers_.end()) {
      builder_.lanes().assign(held->second, result);
      return;
    }
    const Expr offset = point.value(element_offset(op.target));
    builder_.lanes().add({LaneWrite{.buffer = caches_.at(op.target->buffer), .offset = offset, .value = result}});
  }

  CoreBuilder builder_;
  std::vector<Buffer> tensors_;
  std::unordered_set<Buffer> written_;
  std::unordered_map<Buffer, Buffer> caches_;
  std::unordered_map<Buffer, Var> registers_;
  int64_t used_bytes_ = 0;
};

}  // namespace

CoreLaunch lower_scalar_launch(std::span<const TileStatement* const> statements, const AscendDescription& chip) {
  return ScalarLaunch(statements, chip).finish();
}

}  // namespace tw::ascend
