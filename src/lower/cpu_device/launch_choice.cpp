#include "lower/cpu_device/launch_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "expr/simplify.h"
#include "schedule/recipes/analysis.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

/// A driver takes about this long to wake its threads for a launch, and to learn that they are done.
constexpr double kLaunchCycles = 40000;
constexpr double kNever = std::numeric_limits<double>::infinity();

constexpr int kSamples = 32;
/// For a loop or an axis whose length is in the data.
constexpr int64_t kGuessedTurns = 64;

/// The cycles that each statement takes on one core in a whole call. The bounds of inner loops depend on outer indices
/// in ways that have no closed sum, so this follows a few turns of each loop, which are the same at every compilation.
class WorkEstimate {
 public:
  WorkEstimate(const TileBlock& body, const CpuDescription& cpu) : cpu_(cpu) {
    for (sample_ = 0; sample_ < kSamples; ++sample_) add(body, 1.0 / kSamples, 0);
  }

  [[nodiscard]] double cycles(const TileStatement& statement) const {
    const auto found = cycles_.find(&statement);
    return found == cycles_.end() ? 0 : found->second;
  }

 private:
  double add(const TileBlock& block, double visits, int depth) {
    double total = 0;
    for (const TileStatement& statement : block.statements) {
      const double cycles =
          std::visit([&](const auto& node) { return this->add(node, visits, depth); }, statement.node);
      cycles_[&statement] += cycles;
      total += cycles;
    }
    return total;
  }

  double add(const TileOp& op, double visits, int /*depth*/) {
    const auto [known, is_new] = cycles_per_point_.try_emplace(&op);
    if (is_new) known->second = estimate_cycles(op, cpu_) / static_cast<double>(std::max<int64_t>(point_count(op), 1));
    double cycles = visits * known->second;
    for (const Axis& axis : op.axes) cycles *= static_cast<double>(count_of(axis.extent));
    return cycles;
  }

  double add(const TileLoop& loop, double visits, int depth) {
    const int64_t turns = count_of(loop.end - loop.begin);
    if (turns == 0) return 0;
    // Multiples of an irrational number spread evenly, and each depth has its own.
    const double place = std::fmod((sample_ + 0.5) * std::sqrt(4.0 * depth + 2), 1.0);
    const Expr index = at_sample(loop.begin + static_cast<int64_t>(place * static_cast<double>(turns)));
    indices_.erase(loop.index);
    if (as_integer(index)) indices_[loop.index] = index;
    return add(loop.body, visits * static_cast<double>(turns), depth + 1);
  }

  double add(const TileBranch& branch, double visits, int depth) {
    const std::optional<int64_t> known = as_integer(at_sample(branch.condition));
    if (known) return add(*known != 0 ? branch.then_body : branch.else_body, visits, depth);
    return add(branch.then_body, visits / 2, depth) + add(branch.else_body, visits / 2, depth);
  }

  [[nodiscard]] Expr at_sample(const Expr& expr) const { return substitute_and_simplify(expr, indices_); }

  [[nodiscard]] int64_t count_of(const Expr& expr) const {
    const Expr count = at_sample(expr);
    return std::max<int64_t>(as_integer(count).value_or(std::min(count->range.highest, kGuessedTurns)), 0);
  }

  const CpuDescription& cpu_;
  int sample_ = 0;
  ExprMap<Expr> indices_;
  std::unordered_map<const TileStatement*, double> cycles_;
  std::unordered_map<const TileOp*, double> cycles_per_point_;
};

class LaunchChoice {
 public:
  LaunchChoice(const TileBlock& body, const CpuDescription& cpu, int threads) : work_(body, cpu), threads_(threads) {}

  /// Gives the cycles of a block that the host enters `visits` times. Neighbours that are serial share a launch, so
  /// each choice depends on the one before it.
  double choose(TileBlock& block, double visits) {
    struct Way {
      double cycles = 0;
      std::vector<TileStatement*> serial;
    };
    Way after_launch;
    Way after_serial{.cycles = kNever};
    for (TileStatement& statement : block.statements) {
      Way launched = after_launch.cycles <= after_serial.cycles ? after_launch : after_serial;
      launched.cycles += choose_inside(statement, visits);
      after_launch.cycles += visits * kLaunchCycles;
      if (after_launch.cycles < after_serial.cycles) after_serial = after_launch;
      after_serial.cycles += work_.cycles(statement);
      if (has_parallel_loop(statement)) after_serial.serial.push_back(&statement);
      after_launch = std::move(launched);
    }
    const Way& best = after_launch.cycles <= after_serial.cycles ? after_launch : after_serial;
    for (TileStatement* statement : best.serial) make_serial(*statement);
    return best.cycles;
  }

  [[nodiscard]] const std::vector<std::string>& serial_loops() const { return serial_loops_; }

 private:
  /// The cycles of a statement that has launches of its own.
  double choose_inside(TileStatement& statement, double visits) {
    if (!has_parallel_loop(statement)) return kNever;
    double cycles = kNever;
    if (auto* branch = std::get_if<TileBranch>(&statement.node)) {
      if (has_stable_condition(statement))
        cycles = choose(branch->then_body, visits) + choose(branch->else_body, visits);
    } else if (auto& loop = std::get<TileLoop>(statement.node); loop.parallel) {
      double tasks = 1;
      for (const TileLoop* inner : parallel_nest(loop)) tasks *= static_cast<double>(inner->end->range.highest);
      cycles = visits * kLaunchCycles + work_.cycles(statement) / std::clamp<double>(tasks, 1, threads_);
    } else if (has_static_bounds(loop)) {
      const int64_t most_turns = std::max<int64_t>(simplify(loop.end - loop.begin)->range.highest, 0);
      cycles = choose(loop.body, visits * static_cast<double>(most_turns));
    }
    return has_parallel_loop(statement) ? cycles : kNever;
  }

  void make_serial(TileStatement& statement) {
    if (auto* loop = std::get_if<TileLoop>(&statement.node); loop != nullptr && loop->parallel) {
      loop->parallel = false;
      serial_loops_.push_back(loop->name);
    }
    for (TileBlock* block : blocks_of(statement)) {
      for (TileStatement& inner : block->statements) make_serial(inner);
    }
  }

  WorkEstimate work_;
  int threads_;
  std::vector<std::string> serial_loops_;
};

}  // namespace

void keep_paying_launches(TileProgram& program, const CpuDescription& cpu, int threads) {
  if (std::ranges::none_of(program.body.statements, has_parallel_loop)) return;
  LaunchChoice choice(program.body, cpu, threads);
  choice.choose(program.body, 1);
  if (choice.serial_loops().empty()) return;
  program.remarks.push_back(
      fmt::format("one core runs all the turns of '{}': an OpenCL launch would take longer than it saves, or would "
                  "have to wait for data; the target 'cpu' has no such cost",
                  fmt::join(choice.serial_loops(), "', '")));
}

}  // namespace tw
