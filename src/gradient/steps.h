#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "expr/traverse.h"
#include "program/program.h"

namespace tw::gradient {

/// What surrounds an expression: an index that runs over [begin, end), or else a guard that holds.
struct Level {
  Var index;
  Expr begin;
  Expr end;
  Expr guard;
};

/// Outermost first. Each level may rely on those before it to keep its subscripts in range.
using Nest = std::vector<Level>;

/// Adds `term` to one element at each point of `nest`.
struct Accumulation {
  Nest nest;
  std::vector<Expr> subscripts;
  Expr term;  // of the tensor's computed type
};

/// All that gives a tensor its value: a definition, and then additions, none of which reads the tensor.
struct Step {
  Buffer tensor;
  std::vector<Var> indices;
  Expr value;
  std::vector<Accumulation> additions;
};

using Steps = std::vector<Step>;
using BufferSet = std::unordered_set<Buffer>;

/// The sizes must make `slack` 0 or more. The name says why, in the error that a call gets otherwise.
struct Requirement {
  std::string name;
  Expr slack;
};

/// A kernel in which no tensor changes once it has been read.
struct PureKernel {
  std::string name;
  std::vector<Size> sizes;
  std::vector<Buffer> parameters;
  std::vector<Buffer> results;
  std::vector<Requirement> requirements;
  Steps steps;
};

/// A size, or an index that starts at 0. Knowing its sign lets `simplify` drop many guards.
Var make_count(std::string name);
Buffer make_tensor(std::string name, ScalarType type, std::vector<Expr> shape);
Expr zero_of(ScalarType type);
bool is_zero(const Expr& expr);

/// A level for each dimension of the step's tensor.
Nest nest_of(const Step& step);
Nest with_guard(Nest nest, Expr guard);
bool uses_an_index(const Expr& expr, const Nest& nest);
/// Whether the bounds of an index depend on sizes alone.
bool is_rectangular(const Level& level, const Nest& nest);
/// `value` where all of `guards` hold, tested in order, and 0 elsewhere.
Expr guarded(std::span<const Expr> guards, const Expr& value);

/// `expr` without the casts around it.
const Expr& uncast(const Expr& expr);
/// Whether it computes nothing: it is an element, perhaps cast, or a choice among such and constants.
bool is_move(const Expr& expr);
/// Whether it is a sum whose term, perhaps under guards, is the product of two moves.
bool is_sum_of_products(const Expr& expr);

void for_each_expression(const Step& step, const std::function<void(const Expr&)>& action);
/// Each once, in the order of their first reads.
std::vector<Buffer> tensors_read(const Step& step);
/// The step's defined value at other subscripts.
Expr value_at(const Step& step, const std::vector<Expr>& subscripts);

}  // namespace tw::gradient
