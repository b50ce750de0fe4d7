#pragma once

#include <map>
#include <vector>

#include "schedule/polyhedral/model.h"

namespace tw::polyhedral {

/// Some instances of a statement.
struct Part {
  const Statement* statement = nullptr;
  isl::Set instances;
  isl::Set tile;       // all that the loops around it select, whether or not the statement has instances there
  std::string suffix;  // of the name of its operation
};

/// Conflicts, never none, between the instances of two parts.
struct Dependence {
  size_t from = 0;
  size_t to = 0;
  Buffer buffer;
  bool commutes = false;
  isl::Map pairs;
};

/// What is left to schedule inside the loops that have been made so far, whose indices are parameters. Dependences that
/// those loops carry are gone.
struct Nest {
  std::vector<Part> parts;
  std::vector<Dependence> dependences;
  std::vector<Buffer> locals;  // that nothing outside touches, and that are yet to be allocated
  isl::Set context;            // what the code around is known to ensure of the parameters
};

Nest whole_nest(const Model& model, std::vector<Buffer> locals);

/// A part that is a subset of the one at `source`.
struct Selection {
  size_t source = 0;
  Part part;
  std::optional<isl::Set> filter;  // a simpler set that picks the same instances from the source
};

/// The nest of other parts, but for those that are empty, with the same locals.
Nest reselect(const Nest& nest, const std::vector<Selection>& selections);
/// The nest of the parts at `members`, with the locals that only they touch.
Nest subnest(const Nest& nest, const std::vector<size_t>& members);

/// Sets of parts that depend on each other in a cycle, in an order that keeps all dependences, and otherwise the order
/// written.
std::vector<std::vector<size_t>> find_components(size_t part_count, const std::vector<Dependence>& dependences);
/// How many parts lie on a cycle.
size_t count_cyclic(size_t part_count, const std::vector<Dependence>& dependences);
/// Whether it is one part whose instances may run in any order.
bool is_free(const Nest& nest);

/// An affine function of the dimensions of a statement.
struct Form {
  std::vector<int64_t> coefficients;
  int64_t constant = 0;
};

/// A loop that could be made: the turn in which each instance of each statement would run.
using Row = std::map<const Statement*, Form>;

Form unit_form(const Statement& statement, size_t dimension);
isl::Function function_of(const Form& form, const Part& part);
/// The function that is `value`, a function of the parameters, at each instance.
isl::Function on_instances(const isl::Function& value, const Part& part);
isl::Function coordinate(const Part& part, size_t dimension);

/// Whether some pairs of a dependence would go to a later turn, and whether some would go to an earlier one.
struct Direction {
  bool forward = false;
  bool backward = false;
  [[nodiscard]] bool is_carried() const { return forward || backward; }
};

Direction direction_of(const Nest& nest, const Dependence& dependence, const Row& row);
/// The dependences that stay within a turn.
std::vector<Dependence> within_turns(const Nest& nest, const Row& row);

/// The most values that a function takes on a part, for any one value of the parameters.
int64_t span_of(const Part& part, const Form& form);
/// The same for each dimension.
std::vector<int64_t> spans_of(const Part& part);
/// The least and the greatest value in one dimension of a set, over all values of the parameters.
Interval range_of(const isl::Set& set, size_t dimension);
/// For each dimension, whether an inequality relates it to another, as in a triangle.
std::vector<bool> find_coupled(const Part& part);
bool is_rectangular(const Part& part);

/// A part as one operation with these extents, for the analyses of Tile IR to look at.
TileOp as_operation(const Part& part, const std::vector<int64_t>& spans);

/// Whether a dimension leaves the target of an accumulation where it is.
bool reduces(const Statement& statement, size_t dimension);
bool touches(const Statement& statement, const Buffer& buffer);

std::vector<isl::Handle<isl_basic_set>> pieces_of(const isl::Set& set);
std::vector<isl::Handle<isl_constraint>> constraints_of(const isl::Handle<isl_basic_set>& piece);

}  // namespace tw::polyhedral
