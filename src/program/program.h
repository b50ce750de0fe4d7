#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"

namespace tw {

struct Statement;
using Statements = std::vector<Statement>;

/// Gives every element of a new tensor its value, or a `var` (a Local buffer) its first one. `value` has the stored
/// type and does not read `tensor`. Only a `var` is defined below the top level.
struct Definition {
  Buffer tensor;
  std::vector<Var> indices;  // one for each dimension, from 0 to its extent
  Expr value;
};

/// Writes one element. `target` is a Load and `value` has its type: `A[i] += e` arrives as `A[i] = A[i] + e`.
struct Update {
  Expr target;
  Expr value;
};

/// Runs `body` for `index` in [begin, end), in order. The bounds are `i64`s, evaluated once.
struct ForStatement {
  Var index;
  Expr begin;
  Expr end;
  Statements body;
};

struct IfStatement {
  Expr condition;
  Statements then_body;
  Statements else_body;
};

struct Statement {
  std::variant<Definition, Update, ForStatement, IfStatement> node;
};

struct Size {
  Var var;
  bool declared = false;  // written `R: size`, so given by name; else read from a dimension where it stands alone
  std::optional<int64_t> default_value;
  SourceLoc loc;
};

/// Two dimensions from which a bare index takes its extent, which must turn out equal for the call's sizes.
struct ExtentAgreement {
  struct Dimension {
    Buffer tensor;
    int position = 0;
    SourceLoc loc;
  };
  std::string index_name;
  Dimension first;
  Dimension second;
};

/// A subscript that is checked as the kernel runs.
struct IndexCheck {
  std::string tensor_name;
  int dimension = 0;
  int64_t extent = 0;
  SourceLoc loc;
};

enum class Precision : uint8_t {
  Full,
  Tf32,  // the factors of an `f32` sum of products may be rounded to 10 bits of fraction
};

/// A kernel's maths, with its types known. Its sizes are variables until `specialize` replaces them; after that every
/// shape is constant, every index knows its range, and each subscript is either proven in range or `Checked`.
struct Program {
  std::string name;
  std::vector<Size> sizes;
  std::vector<Buffer> parameters;  // tensors and scalars, in the order written
  std::vector<Buffer> results;
  Statements body;
  std::vector<ExtentAgreement> agreements;
  std::vector<IndexCheck> checks;
  Precision precision = Precision::Full;
};

}  // namespace tw
