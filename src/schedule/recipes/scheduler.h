#pragma once

#include <fmt/core.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "schedule/recipes/leeway.h"
#include "schedule/step.h"
#include "target/target.h"
#include "tile/names.h"
#include "tile/tile_ir.h"

namespace tw {

using Names = std::vector<std::string>;

/// Neighbours among the outermost statements, by the numbers before and after them. Steps on them leave it true.
struct Section {
  size_t before = 0;
  size_t after = 0;
};

/// What a recipe works through. Every change is a step in its text form, so what is printed is what was done.
class Scheduler {
 public:
  Scheduler(TileProgram& program, const Target& target, int threads, RecipeHoles holes = {});
  ~Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  Scheduler(Scheduler&&) = delete;
  Scheduler& operator=(Scheduler&&) = delete;

  [[nodiscard]] const CpuDescription& cpu() const { return target_.cpu; }
  [[nodiscard]] const GpuDescription& gpu() const { return target_.gpu; }
  [[nodiscard]] const TileProgram& program() const { return program_; }
  /// The operation as it is now.
  [[nodiscard]] TileOp op(const std::string& name) const;
  [[nodiscard]] TileLoop loop(const std::string& name) const;
  /// Those around an operation, outermost first. Any step makes them stale.
  [[nodiscard]] std::vector<TileLoop*> loops_around(const std::string& op_name) const;
  [[nodiscard]] Axis axis(const std::string& op_name, const std::string& axis_name) const;
  /// From the statement that holds one operation to that which holds another.
  [[nodiscard]] Section section(const std::string& first_op, const std::string& last_op) const;
  /// Any step makes them stale.
  [[nodiscard]] std::span<const TileStatement> statements(Section section) const;
  [[nodiscard]] int threads() const { return threads_; }
  /// The threads that an operation may still use: one, inside a parallel loop.
  [[nodiscard]] int threads_for(const std::string& op_name) const;

  /// Gives the operations that there are now their holes. These are named by position, so that names do not matter.
  void number_operations();
  /// Of a numbered operation. Any other has none.
  [[nodiscard]] Leeway leeway(const std::string& op_name) const;
  /// That of the first which is worth tuning.
  [[nodiscard]] Leeway leeway(const std::vector<TileOp>& ops) const;
  /// For decisions about loops.
  [[nodiscard]] Leeway leeway() const;

  template <typename... Arguments>
  void step(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    apply_text(fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  /// A name for a new loop, operation or buffer.
  std::string new_name(const std::string& wanted);
  /// For a name that a step has made up.
  void reserve_name(const std::string& name) { names_.reserve(name); }
  /// Keeps `new_name` clear of the names that a step has chosen by itself.
  void reserve_names() { has_unknown_names_ = true; }

  // These write no step that would change nothing.

  /// Adds the new loop to `loops`, if it is given.
  void split(const std::string& op_name, const std::string& axis_name, int64_t size, Names* loops = nullptr);
  void parallel(const Names& loops);
  void reorder(const std::string& op_name, const Names& axes);
  /// Gives the name of the fused axis.
  std::string fuse(const std::string& op_name, const Names& axes);
  void vectorize(const std::string& op_name, const std::string& axis_name, int64_t lanes);
  void unroll(const std::string& op_name, const std::string& axis_name, int64_t count);

  /// Takes back the steps that `write` has written, unless it gives true. They may change the statements of `section`
  /// alone, and add locals and remarks.
  bool attempt(Section section, const std::function<bool()>& write);
  Schedule take_steps() { return std::move(steps_); }

 private:
  void apply_text(const std::string& text);

  TileProgram& program_;
  const Target& target_;
  int threads_;
  NameSupply names_;
  bool has_unknown_names_ = false;  // in the program, and not in `names_`
  Schedule steps_;
  RecipeHoles holes_;
  std::map<std::string, Leeway> leeways_;  // they point to `holes_`
};

/// `wanted`, or a name like it that no axis of `op` has.
std::string new_axis_name(const TileOp& op, const std::string& wanted);

}  // namespace tw
