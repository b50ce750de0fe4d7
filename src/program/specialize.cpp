#include "program/specialize.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "expr/factor_type.h"
#include "expr/interval.h"
#include "expr/open_size.h"
#include "expr/print.h"
#include "expr/simplify.h"
#include "program/bounds.h"
#include "program/open_program.h"
#include "program/size_rules.h"
#include "program/sizes.h"

namespace tw {
namespace {

/// Until `narrow` gives a better one.
constexpr int64_t kUsualOpenSize = 256;

/// The strides with those that address nothing made dense, so that equal layouts give equal programs.
std::vector<int64_t> canonical_strides(const ArgumentLayout& layout) {
  if (layout.strides.empty() || std::ranges::count(layout.shape, 0) > 0) return {};
  ensure(layout.strides.size() == layout.shape.size(), "each dimension has one stride");
  std::vector<int64_t> strides = layout.strides;
  bool is_dense = true;
  int64_t dense_stride = 1;
  for (size_t dimension = strides.size(); dimension-- > 0;) {
    if (layout.shape[dimension] == 1) strides[dimension] = dense_stride;
    is_dense = is_dense && strides[dimension] == dense_stride;
    dense_stride *= layout.shape[dimension];
  }
  return is_dense ? std::vector<int64_t>{} : strides;
}

class Specializer {
 public:
  /// What is narrowed has been checked, and any of its sizes may be one that no call gets past its rules with.
  explicit Specializer(ExprMap<Expr> sizes, bool is_narrowing = false)
      : sizes_(std::move(sizes)), vars_(sizes_), is_narrowing_(is_narrowing) {}

  Program specialize_program(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts) {
    Program result{.name = program.name, .checks = program.checks, .precision = program.precision};
    for (size_t i = 0; i < layouts.size(); ++i)
      result.parameters.push_back(specialize_buffer(program.parameters[i], layouts[i]));
    for (const ExtentAgreement& agreement : program.agreements) check(agreement);
    specialize_block(program.body, result.body);
    for (const Buffer& tensor : program.results) result.results.push_back(specialize_buffer(tensor));
    return result;
  }

 private:
  using Rewritten = std::unordered_map<const ExprNode*, Expr>;

  Buffer specialize_buffer(const Buffer& buffer, const std::optional<ArgumentLayout>& layout = std::nullopt) {
    if (const auto found = buffers_.find(buffer); found != buffers_.end()) return found->second;
    BufferNode node = *buffer;
    if (is_narrowing_) {
      for (Expr& extent : node.shape) extent = substitute_and_simplify(extent, sizes_);
    } else {
      node.shape = evaluate_open_shape(buffer, sizes_);
    }
    if (layout && std::ranges::none_of(node.shape, has_open_size)) node.strides = canonical_strides(*layout);
    return buffers_[buffer] = make_buffer(std::move(node));
  }

  void check(const ExtentAgreement& agreement) {
    const auto extent_of = [&](const ExtentAgreement::Dimension& dimension) {
      return specialize_buffer(dimension.tensor)->shape.at(static_cast<size_t>(dimension.position));
    };
    const auto describe = [&](const ExtentAgreement::Dimension& dimension) {
      return fmt::format("{} from dimension {} of '{}'", to_string(extent_of(dimension)), dimension.position,
                         dimension.tensor->name);
    };
    const Expr agrees = equal(extent_of(agreement.first), extent_of(agreement.second));
    if (has_open_size(agrees) || agrees->range.lowest == 1) return;
    fail(Code::Shape,
         fmt::format("index '{}' takes the extent {}, but {}", agreement.index_name, describe(agreement.first),
                     describe(agreement.second)),
         agreement.second.loc,
         fmt::format("make the two dimensions equal, or state the range: `{} < EXTENT`", agreement.index_name));
  }

  void specialize_block(const Statements& block, Statements& out) {
    for (const Statement& statement : block) {
      std::visit([&](const auto& node) { this->specialize_statement(node, out); }, statement.node);
    }
  }

  void specialize_statement(const Definition& definition, Statements& out) {
    Definition result{.tensor = specialize_buffer(definition.tensor)};
    for (size_t i = 0; i < definition.indices.size(); ++i) {
      result.indices.push_back(bind_index(definition.indices[i], index_constant(0), result.tensor->shape[i]));
    }
    result.value = specialize_root(definition.value);
    out.push_back({std::move(result)});
  }

  void specialize_statement(const Update& update, Statements& out) {
    out.push_back({Update{.target = specialize_root(update.target), .value = specialize_expr(update.value)}});
  }

  void specialize_statement(const ForStatement& loop, Statements& out) {
    start_statement();
    ForStatement result{.begin = specialize_bound(loop.index, loop.begin),
                        .end = specialize_bound(loop.index, loop.end)};
    result.index = bind_index(loop.index, result.begin, result.end);
    specialize_block(loop.body, result.body);
    out.push_back({std::move(result)});
  }

  void specialize_statement(const IfStatement& branch, Statements& out) {
    IfStatement result{.condition = specialize_root(branch.condition)};
    if (const std::optional<int64_t> taken = as_integer(result.condition)) {
      specialize_block(*taken != 0 ? branch.then_body : branch.else_body, out);
      return;
    }
    specialize_block(branch.then_body, result.then_body);
    specialize_block(branch.else_body, result.else_body);
    out.push_back({std::move(result)});
  }

  /// Another statement may bind the same variables to other ranges.
  void start_statement() {
    rewritten_ = Rewritten();
    reductions_ = ExprMap<Expr>();
  }

  Expr specialize_root(const Expr& expr) {
    start_statement();
    return specialize_expr(expr);
  }

  Expr specialize_bound(const Var& index, const Expr& bound) {
    if (!is_narrowing_) check_range_bound(index, bound, sizes_);
    const Expr value = specialize_expr(bound);
    return has_open_size(value) && is_fixed_in_call(value) ? simplify(value) : value;
  }

  Var bind_index(const Var& index, const Expr& begin, const Expr& end) {
    return vars_[index] = make_var(index->name, index.type(), index_range(begin, end));
  }

  Expr specialize_expr(const Expr& expr) {
    if (expr.op() == Op::Const) return expr;
    if (expr.op() == Op::Var) {
      const auto found = vars_.find(expr);
      ensure(found != vars_.end(), "a variable is used outside its range");
      return found->second;
    }
    if (const auto found = rewritten_.find(expr.node()); found != rewritten_.end()) return found->second;
    Expr result = expr.op() == Op::Reduce ? specialize_reduction(expr) : specialize_operation(expr);
    return rewritten_[expr.node()] = std::move(result);
  }

  Expr specialize_operation(const Expr& expr) {
    if (expr.op() == Op::Select) {
      if (const auto taken = as_integer(specialize_expr(expr[0]))) return specialize_expr(expr[*taken != 0 ? 1 : 2]);
    }
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(specialize_expr(operand));
    if (expr.op() == Op::Load) return load(specialize_buffer(expr->buffer), std::move(operands), expr->loc);
    return fold_node(with_operands(expr, std::move(operands)));
  }

  Expr specialize_reduction(const Expr& expr) {
    if (const auto found = reductions_.find(expr); found != reductions_.end()) return found->second;
    const Expr begin = specialize_bound(expr[0], expr[1]);
    const Expr end = specialize_bound(expr[0], expr[2]);
    // Where two reductions share an index, what was rewritten for the one does not hold for the other.
    const Var shadowed = vars_[expr[0]];
    Rewritten outer_nodes = shadowed ? std::exchange(rewritten_, {}) : Rewritten();
    ExprMap<Expr> outer_reductions = shadowed ? std::exchange(reductions_, {}) : ExprMap<Expr>();
    const Var index = bind_index(expr[0], begin, end);
    Expr result =
        with_factor_type(reduce(expr->reduction, index, begin, end, specialize_expr(expr[3])), expr->factor_type);
    if (shadowed) {
      vars_[expr[0]] = shadowed;
      rewritten_ = std::move(outer_nodes);
      reductions_ = std::move(outer_reductions);
    }
    return reductions_[expr] = std::move(result);
  }

  ExprMap<Expr> sizes_;
  ExprMap<Expr> vars_;  // the sizes and the indices
  bool is_narrowing_;
  std::unordered_map<Buffer, Buffer> buffers_;
  Rewritten rewritten_;       // by address, so that equal loads keep their own places in the source
  ExprMap<Expr> reductions_;  // by structure, so that equal reductions stay equal
};

}  // namespace

Program specialize(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                   const SizeValues& sizes) {
  Program result = specialize_proven(program, layouts, sizes);
  prove_or_check_bounds(result);
  return result;
}

Program specialize_proven(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                          const SizeValues& sizes) {
  return Specializer(bind_sizes(program, layouts, sizes)).specialize_program(program, layouts);
}

OpenProgram leave_open(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                       const SizeValues& sizes, const std::vector<std::string>& open) {
  std::vector<Size> open_sizes;
  for (const std::string& name : open) {
    Size& size = open_sizes.emplace_back(find_size(program, name));
    size.var = make_open_size(name, {.lowest = 0, .highest = kLargestOpenSize}, kUsualOpenSize);
  }
  const ExprMap<Expr> values = bind_sizes(program, layouts, sizes, open_sizes);
  OpenProgram result{.program = Specializer(values).specialize_program(program, layouts),
                     .rules = find_size_rules(program, values, open_sizes)};
  result.program.sizes = std::move(open_sizes);
  std::ranges::move(prove_or_check_bounds(result.program), std::back_inserter(result.rules));
  return result;
}

Program narrow(const Program& open, std::span<const SizeRange> ranges) {
  ExprMap<Expr> values;
  std::vector<Size> sizes;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto [lowest, highest, usual] = ranges[i];
    const Var& size = open.sizes[i].var;
    values[size] = lowest == highest ? index_constant(lowest)
                                     : make_open_size(size->name, {.lowest = lowest, .highest = highest}, usual);
    if (lowest < highest) sizes.emplace_back(open.sizes[i]).var = values[size];
  }
  Program result = Specializer(std::move(values), true)
                       .specialize_program(open, std::vector<std::optional<ArgumentLayout>>(open.parameters.size()));
  result.sizes = std::move(sizes);
  return result;
}

}  // namespace tw
