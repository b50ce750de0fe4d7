#include "program/size_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "expr/open_size.h"
#include "expr/print.h"
#include "program/sizes.h"
#include "support/overloaded.h"

namespace tw {
namespace {

/// Whether generated code may round it otherwise than the compiler does.
bool is_inexact(const Expr& expr) {
  const Op op = expr.op();
  const bool may_fuse = (op == Op::Add || op == Op::Sub) && contains(expr, Op::Mul);
  return is_float(expr.type()) &&
         (may_fuse || (op >= Op::Rsqrt && op <= Op::Sigmoid) || op == Op::Pow || op == Op::Atan2);
}

class RuleFinder {
 public:
  explicit RuleFinder(const ExprMap<Expr>& values) : values_(values) {}

  std::vector<SizeRule> run(const Program& program, const std::vector<Size>& open) {
    for (const auto& [size, declared, default_value, loc] : open) {
      rules_.push_back(
          {.holds = less_equal(index_constant(0), size),
           .refusal = {Code::Shape, fmt::format("size {} is negative", size->name), loc, "a size is 0 or more"}});
      rules_.push_back(
          {.holds = less_equal(size, index_constant(kLargestOpenSize)),
           .refusal = {Code::Limit, fmt::format("size {} is past 2^40, the limit of a dynamic size", size->name), loc,
                       "use a smaller value, or do not leave it open"}});
    }
    for (const Buffer& parameter : program.parameters) add_shape(parameter);
    for (const ExtentAgreement& agreement : program.agreements) add_agreement(agreement);
    add_block(program.body);
    return std::move(rules_);
  }

 private:
  [[nodiscard]] Expr bound(const Expr& expr) const { return rewrite(substitute(expr, values_), fold_node); }

  void add(const Expr& holds, Diagnostic refusal) {
    if (holds->range.lowest == 0 && has_open_size(holds) && seen_.insert(holds).second)
      rules_.push_back({.holds = holds, .refusal = std::move(refusal)});
  }

  /// Arithmetic on sizes alone must not wrap where it is evaluated.
  void add_overflows(const Expr& expr, const std::string& subject, SourceLoc loc, const Expr& is_reached) {
    if (!has_open_size(expr) || expr.op() == Op::Load ||
        !walked_.emplace(expr->fingerprint, is_reached->fingerprint).second)
      return;
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      const bool is_side = expr.op() == Op::Select && i > 0 && is_fixed_in_call(expr[0]);
      add_overflows(expr[i], subject, loc,
                    is_side ? both(is_reached, i == 1 ? expr[0] : negation(expr[0])) : is_reached);
    }
    const Op op = expr.op();
    const bool grows = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Pow || op == Op::Shl;
    if (!grows || expr.type() != ScalarType::I64 || expr->range.is_bounded() || !is_fixed_in_call(expr)) return;
    const Expr a = cast(ScalarType::F64, expr[0]);
    const Expr b = cast(ScalarType::F64, expr[1]);
    const auto real = [](double value) { return real_constant(ScalarType::F64, value); };
    Expr exact = op == Op::Shl ? a * call(Op::Pow, {real(2), minimum(b, real(64))}) : call(op, {a, b});
    if (op == Op::Pow) exact = select(less(b, real(0)), real(0), exact);
    add(either(negation(is_reached), less(call(Op::Abs, {exact}), real(0x1p62))),
        {Code::Limit, fmt::format("{} overflows i64 in {}", subject, to_string(expr)), loc, "use smaller sizes"});
  }

  void add_shape(const Buffer& tensor) {
    Expr bytes = real_constant(ScalarType::F64, bytes_of(tensor->type));
    double most_bytes = bytes_of(tensor->type);
    for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
      const Expr extent = bound(tensor->shape[dimension]);
      const std::string subject = fmt::format("dimension {} of '{}'", dimension, tensor->name);
      visit(extent, [&](const Expr& part) {
        if (!is_inexact(part) || !has_open_size(part)) return;
        fail(Code::Unsupported,
             fmt::format("{} depends on a dynamic size through {}, which rounds", subject, to_string(part)),
             tensor->loc, "write the extent with integers, or do not leave that size open");
      });
      add_overflows(extent, subject, tensor->loc, bool_constant(true));
      add(less_equal(index_constant(0), extent),
          {Code::Shape, fmt::format("{} has a negative extent: it is {}", subject, to_string(extent)), tensor->loc,
           "choose sizes that make it 0 or more, or write `max(EXTENT, 0)` for an empty tensor"});
      bytes = bytes * cast(ScalarType::F64, maximum(extent, index_constant(1)));
      most_bytes *= static_cast<double>(std::max<int64_t>(extent->range.highest, 1));
    }
    const double limit = std::ldexp(1.0, kTensorBytesLog2);
    if (most_bytes <= limit) return;
    add(less_equal(bytes, real_constant(ScalarType::F64, limit)),
        {Code::Limit, fmt::format("'{}' is too large: the limit is 2^{} bytes", tensor->name, kTensorBytesLog2),
         tensor->loc, "use smaller sizes"});
  }

  void add_agreement(const ExtentAgreement& agreement) {
    const auto extent_of = [&](const ExtentAgreement::Dimension& dimension) {
      return bound(dimension.tensor->shape[static_cast<size_t>(dimension.position)]);
    };
    const auto describe = [&](const ExtentAgreement::Dimension& dimension) {
      return fmt::format("{} from dimension {} of '{}'", to_string(extent_of(dimension)), dimension.position,
                         dimension.tensor->name);
    };
    if (extent_of(agreement.first) == extent_of(agreement.second)) return;
    add(equal(extent_of(agreement.first), extent_of(agreement.second)),
        {Code::Shape,
         fmt::format("index '{}' takes the extent {}, and {}, but the two differ", agreement.index_name,
                     describe(agreement.first), describe(agreement.second)),
         agreement.second.loc, "make the two dimensions equal"});
  }

  void add_range(const Var& index, const Expr& begin, const Expr& end, const Expr& is_reached) {
    for (const Expr& limit : {begin, end})
      add_overflows(bound(limit), fmt::format("the range of '{}'", index->name), index->loc, is_reached);
  }

  void add_reductions(const Expr& root, const Expr& is_reached) {
    for (const Expr& reduction : collect(root, Op::Reduce))
      add_range(reduction[0], reduction[1], reduction[2], is_reached);
  }

  void add_block(const Statements& block, const Expr& is_reached = bool_constant(true)) {
    const Overloaded add_statement{[&](const Definition& definition) {
                                     add_shape(definition.tensor);
                                     add_reductions(definition.value, is_reached);
                                   },
                                   [&](const Update& update) {
                                     add_reductions(update.target, is_reached);
                                     add_reductions(update.value, is_reached);
                                   },
                                   [&](const ForStatement& loop) {
                                     add_range(loop.index, loop.begin, loop.end, is_reached);
                                     add_block(loop.body, is_reached);
                                   },
                                   [&](const IfStatement& branch) {
                                     const Expr condition = bound(branch.condition);
                                     const bool is_known = is_fixed_in_call(condition);
                                     add_reductions(branch.condition, is_reached);
                                     add_block(branch.then_body, is_known ? both(is_reached, condition) : is_reached);
                                     add_block(branch.else_body,
                                               is_known ? both(is_reached, negation(condition)) : is_reached);
                                   }};
    for (const Statement& statement : block) std::visit(add_statement, statement.node);
  }

  const ExprMap<Expr>& values_;
  std::vector<SizeRule> rules_;
  ExprSet seen_;
  std::set<std::pair<Fingerprint, Fingerprint>> walked_;
};

}  // namespace

std::vector<SizeRule> find_size_rules(const Program& program, const ExprMap<Expr>& values,
                                      const std::vector<Size>& open) {
  return RuleFinder(values).run(program, open);
}

const SizeRule* find_broken_rule(const OpenProgram& open, const SizeValues& values) {
  ExprMap<Expr> given;
  for (const Size& size : open.program.sizes) {
    if (values.contains(size.var->name)) given[size.var] = index_constant(values.at(size.var->name));
  }
  const auto broken = std::ranges::find_if(open.rules, [&](const SizeRule& rule) {
    const Expr holds = rewrite(substitute(rule.holds, given), fold_node);
    return !contains(holds, Op::Var) && !is_integer_constant(holds, 1);
  });
  return broken == open.rules.end() ? nullptr : &*broken;
}

}  // namespace tw
