#include "program/specialize.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "expr/factor_type.h"
#include "expr/interval.h"
#include "program/bounds.h"
#include "program/sizes.h"

namespace tw {
namespace {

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
  explicit Specializer(ExprMap<Expr> sizes) : sizes_(std::move(sizes)), vars_(sizes_) {}

  Buffer specialize_buffer(const Buffer& buffer, const std::optional<ArgumentLayout>& layout = std::nullopt) {
    if (const auto found = buffers_.find(buffer); found != buffers_.end()) return found->second;
    BufferNode node = *buffer;
    node.shape.clear();
    for (const int64_t extent : evaluate_shape(buffer, sizes_)) node.shape.push_back(index_constant(extent));
    if (layout) node.strides = canonical_strides(*layout);
    return buffers_[buffer] = make_buffer(std::move(node));
  }

  void check(const ExtentAgreement& agreement) {
    const auto extent_of = [&](const ExtentAgreement::Dimension& dimension) {
      return extents_of(specialize_buffer(dimension.tensor)).at(static_cast<size_t>(dimension.position));
    };
    const auto describe = [&](const ExtentAgreement::Dimension& dimension) {
      return fmt::format("{} from dimension {} of '{}'", extent_of(dimension), dimension.position,
                         dimension.tensor->name);
    };
    if (extent_of(agreement.first) == extent_of(agreement.second)) return;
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

 private:
  using Rewritten = std::unordered_map<const ExprNode*, Expr>;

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
    check_range_bound(index, bound, sizes_);
    return specialize_expr(bound);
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
  std::unordered_map<Buffer, Buffer> buffers_;
  Rewritten rewritten_;       // by address, so that equal loads keep their own places in the source
  ExprMap<Expr> reductions_;  // by structure, so that equal reductions stay equal
};

}  // namespace

Program specialize(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                   const SizeValues& sizes) {
  Specializer specializer(bind_sizes(program, layouts, sizes));
  Program result{.name = program.name, .precision = program.precision};
  for (size_t i = 0; i < layouts.size(); ++i) {
    result.parameters.push_back(specializer.specialize_buffer(program.parameters[i], layouts[i]));
  }
  for (const ExtentAgreement& agreement : program.agreements) specializer.check(agreement);
  specializer.specialize_block(program.body, result.body);
  for (const Buffer& tensor : program.results) result.results.push_back(specializer.specialize_buffer(tensor));
  prove_or_check_bounds(result);
  return result;
}

}  // namespace tw
