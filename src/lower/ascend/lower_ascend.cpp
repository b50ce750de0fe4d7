#include "lower/ascend/lower_ascend.h"

#include <algorithm>
#include <map>

#include "expr/buffer_bytes.h"
#include "lower/ascend/cube_launch.h"
#include "lower/ascend/formulas.h"
#include "lower/ascend/scalar_launch.h"
#include "lower/ascend/vector_launch.h"
#include "lower/gpu/arena.h"

namespace tw::ascend {
namespace {

/// A loop runs on the host, with launches inside, if one of its operations has this many points that can run at once.
constexpr int64_t kFewestPointsForALaunch = 256;

std::optional<TileOp> tiled_op(const TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  return op != nullptr ? as_tiled(*op) : std::nullopt;
}

bool suits_host(const TileStatement& statement) {
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  if (loop == nullptr || !as_integer(loop->begin) || !as_integer(loop->end)) return false;
  return std::ranges::any_of(loop->body.statements, [](const TileStatement& inner) {
    const std::optional<TileOp> op = tiled_op(inner);
    return op ? start_group(*op) && point_count(*op) / point_count(*op, AxisKind::Ordered) >= kFewestPointsForALaunch
              : suits_host(inner);
  });
}

class Lowering {
 public:
  Lowering(const TileProgram& program, const AscendDescription& chip, TileChooser& chooser)
      : chip_(chip), chooser_(chooser), names_(names_in(program)), result_{.arguments = program.arguments} {
    for (const TileStatement& root : program.body.statements) {
      for_each_statement(root, [&](const TileStatement& statement) {
        if (const auto* op = std::get_if<TileOp>(&statement.node)) {
          count_users(touched_by(*op), users_);
        } else if (const auto* loop = std::get_if<TileLoop>(&statement.node)) {
          count_users(collect(loop->end - loop->begin, Op::Load), users_);
        } else {
          count_users(collect(std::get<TileBranch>(statement.node).condition, Op::Load), users_);
        }
      });
    }
    result_.steps = lower(program.body.statements);
    plan_scratch();
  }

  CoreProgram take() { return std::move(result_); }

 private:
  using Users = std::unordered_map<Buffer, int>;

  static void count_users(const std::vector<Expr>& accesses, Users& users) {
    std::unordered_set<Buffer> seen;
    for (const Expr& access : accesses) users[access->buffer] += seen.insert(access->buffer).second ? 1 : 0;
  }

  std::vector<GpuStep> lower(std::span<const TileStatement> statements) {
    std::vector<GpuStep> steps;
    std::vector<const TileStatement*> serial;
    const auto end_serial = [&] {
      if (!serial.empty()) add(lower_scalar_launch(std::exchange(serial, {}), chip_), steps);
    };
    while (!statements.empty()) {
      const TileStatement& statement = statements.front();
      const std::optional<TileOp> op = tiled_op(statement);
      size_t taken = 1;
      if (op && start_group(*op)) {
        end_serial();
        taken = lower_tiled(*op, statements.subspan(1), steps);
      } else if (suits_host(statement)) {
        end_serial();
        const auto& loop = std::get<TileLoop>(statement.node);
        loops_.push_back(loop.index);
        steps.push_back({GpuLoop{loop.begin->value.integer, loop.end->value.integer, lower(loop.body.statements)}});
        loops_.pop_back();
      } else {
        serial.push_back(&statement);
      }
      statements = statements.subspan(taken);
    }
    end_serial();
    return steps;
  }

  /// Gives how many statements it took.
  size_t lower_tiled(TileOp op, std::span<const TileStatement> later, std::vector<GpuStep>& steps) {
    if (const std::optional<Contraction> contraction = as_contraction(op, names_)) {
      std::vector<TileStatement> packing;
      for (const TileOp& pack : contraction->packing) packing.push_back({pack});
      std::ranges::move(lower(packing), std::back_inserter(steps));
      add(chooser_.lower(*make_cube_launch(*contraction, chip_), op.name), steps);
      return 1;
    }
    if (VectorGroup group = gather(op, later); group.members.size() > 1) {
      const size_t count = group.members.size();
      try {
        add(chooser_.lower(*make_vector_launch(std::move(group), chip_), op.name), steps);
        return count;
      } catch (const Error& error) {
        // Apart, each can take its rows in parts.
        if (error.code() != Code::Resources) throw;
      }
    }
    join_dense_axes(op);
    add(chooser_.lower(*make_vector_launch(gather(op, {}), chip_), op.name), steps);
    return 1;
  }

  [[nodiscard]] VectorGroup gather(const TileOp& first, std::span<const TileStatement> later) const {
    VectorGroup group = start_group(first).value_or(VectorGroup());
    for (const TileStatement& statement : later) {
      const std::optional<TileOp> op = tiled_op(statement);
      NameSupply unused;
      if (!op || as_contraction(*op, unused) || !join_group(group, *op)) break;
    }
    Users inside;
    for (const VectorGroup::Member& member : group.members) count_users(touched_by(member.op), inside);
    for (VectorGroup::Member& member : group.members) {
      const Buffer& tensor = member.op.target->buffer;
      const bool is_kept = tensor->role == BufferRole::InOut || tensor->role == BufferRole::Result;
      member.is_stored = is_kept || inside[tensor] == 1 || inside[tensor] != users_.at(tensor);
    }
    return group;
  }

  void add(CoreLaunch launch, std::vector<GpuStep>& steps) {
    launch.loop_indices = loops_;
    steps.push_back({result_.launches.size()});
    result_.launches.push_back(std::move(launch));
  }

  void find_lives(const GpuStep& step, size_t moment, std::vector<Buffer>& order,
                  std::unordered_map<Buffer, std::pair<size_t, size_t>>& lives) const {
    if (const auto* loop = std::get_if<GpuLoop>(&step.node)) {
      for (const GpuStep& inner : loop->body) find_lives(inner, moment, order, lives);
      return;
    }
    for (const Buffer& tensor : result_.launches[std::get<size_t>(step.node)].global) {
      if (std::ranges::count(result_.arguments, tensor) > 0) continue;
      const auto [life, is_new] = lives.try_emplace(tensor, moment, moment);
      life->second.second = moment;
      if (is_new) order.push_back(tensor);
    }
  }

  /// Each tensor has a spare block after it, as the arguments must.
  void plan_scratch() {
    std::vector<Buffer> order;
    std::unordered_map<Buffer, std::pair<size_t, size_t>> lives;
    for (size_t moment = 0; moment < result_.steps.size(); ++moment)
      find_lives(result_.steps[moment], moment, order, lives);
    ByteArena arena(kAscendBlockBytes);
    std::multimap<size_t, int64_t> alive;  // offsets by their last moment
    for (const Buffer& tensor : order) {
      const auto [first, last] = lives.at(tensor);
      for (; !alive.empty() && alive.begin()->first < first; alive.erase(alive.begin()))
        arena.release(alive.begin()->second);
      alive.emplace(
          last, result_.scratch_offsets[tensor] = arena.acquire(saturating_add(bytes_of(tensor), kAscendBlockBytes)));
    }
    result_.scratch_bytes = arena.peak_bytes();
  }

  const AscendDescription& chip_;
  TileChooser& chooser_;
  NameSupply names_;
  CoreProgram result_;
  Users users_;
  std::vector<Var> loops_;
};

}  // namespace

CoreProgram lower_ascend(const TileProgram& program, const AscendDescription& chip, TileChooser& chooser) {
  require_known_types(program, chip);
  return Lowering(program, chip, chooser).take();
}

void drop_recomputations(TileBlock& block) {
  const auto drop = [](const Expr& node) {
    const bool is_one =
        node.op() == Op::Select && node[0].op() == Op::IsNan && node[0][0] == node[2] && node[1].op() == Op::Reduce;
    return is_one ? node[2] : node;
  };
  for (TileStatement& statement : block.statements) {
    for (TileBlock* inner : blocks_of(statement)) drop_recomputations(*inner);
    if (auto* op = std::get_if<TileOp>(&statement.node)) op->value = rewrite(op->value, drop);
  }
}

}  // namespace tw::ascend
