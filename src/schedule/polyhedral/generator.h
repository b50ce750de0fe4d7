#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "schedule/polyhedral/nest.h"
#include "tile/names.h"

namespace tw::polyhedral {

/// A loop to be made. Its index is a parameter of the parts' instances already.
struct LoopRequest {
  std::string name;
  Var parameter;
  bool independent = false;
  bool is_whole = false;  // it has a constant count and no guard, so that it can be parallel along with its parent
};

/// Turns sets into Tile IR. A loop may have turns to spare, since each operation keeps to its own instances.
class Generator {
 public:
  /// Fills a block, where the parameters are known to be in `context`.
  using Body = std::function<void(TileBlock&, const isl::Set& context)>;

  Generator(const Model& model, std::span<const TileLoop* const> around, NameSupply& names);

  /// Appends nested loops over all values of their parameters for which the nest has instances.
  void add_loops(TileBlock& out, const Nest& nest, std::span<const LoopRequest> loops, const Body& body);
  /// Appends a part whose instances may run in any order, with as many of its dimensions as axes as can be.
  void add_operation(TileBlock& out, const Part& part, const isl::Set& context);
  /// Makes a buffer a local of a block that has been filled from `nest`, no larger than what the block touches.
  void allocate(TileBlock& block, const Nest& nest, const Buffer& local);

  /// What a parameter has become, inside its loop.
  [[nodiscard]] const Expr& value_of(const Var& parameter) const;
  std::string new_name(const std::string& wanted) { return names_.claim(wanted); }

 private:
  friend class OperationWriter;

  void add_loop(TileBlock& out, const isl::Set& points, const isl::Set& context, std::span<const LoopRequest> loops,
                const Body& body);
  /// The first and the last value of a parameter in `points`; anything where it has none.
  [[nodiscard]] std::pair<Expr, Expr> exact_bounds(const isl::Set& points, const Var& parameter,
                                                   const isl::Set& context) const;
  [[nodiscard]] Expr expression_of(const isl::Handle<isl_aff>& sum) const;
  [[nodiscard]] Expr expression_of(const isl::Handle<isl_ast_expr>& expr) const;
  [[nodiscard]] Expr condition_of(const isl::Handle<isl_ast_expr>& expr) const;

  const AffineTranslator& translator_;
  NameSupply& names_;
  std::unordered_map<std::string, Expr> values_;  // by the names that isl knows
};

/// `end - begin`, in a form whose range is tight when the two are the least and the greatest of several bounds.
Expr distance(const Expr& begin, const Expr& end);
/// Appends the statements of `body`, under a branch unless the condition is always true.
void add_guarded(TileBlock& out, const Expr& condition, TileBlock body);

}  // namespace tw::polyhedral
