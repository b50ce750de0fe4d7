#include "program/bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "expr/open_size.h"
#include "expr/print.h"
#include "expr/simplify.h"
#include "expr/traverse.h"
#include "program/affine_prover.h"
#include "program/sizes.h"

namespace tw {
namespace {

// Longer subscripts are not repeated in a hint.
constexpr int64_t kLargestQuotedSubscript = 24;

/// -1 if it is open.
int64_t extent_of(const Expr& access, size_t dimension) {
  return as_integer(access->buffer->shape[dimension]).value_or(-1);
}

bool is_proven_by_interval(const Expr& access, size_t dimension) {
  return access[dimension]->range.within(0, access->buffer->shape[dimension]->range.lowest - 1);
}

bool is_empty_range(const Expr& begin, const Expr& end) { return end->range.highest <= begin->range.lowest; }

[[noreturn]] void fail_bounds(const Expr& access, size_t dimension, const Verdict& verdict) {
  const std::string& name = access->buffer->name;
  const int64_t extent = extent_of(access, dimension);
  std::string place;
  for (const auto& [index, value] : verdict.indices) {
    place += fmt::format("{}{} = {}", place.empty() ? " at " : ", ", index->name, value);
  }
  const Expr& subscript = access[dimension];
  std::string hint = fmt::format(
      "narrow the range of the index, or guard the access with `0 <= {} < {}`; a guard that "
      "depends on data proves nothing",
      subscript->tree_size <= kLargestQuotedSubscript ? to_string(subscript) : "SUBSCRIPT", extent);
  if (subscript.op() == Op::Const) {
    hint = fmt::format("subscripts run from 0 to {}, and negative ones do not wrap", extent - 1);
  }
  if (extent == 0) hint = fmt::format("'{}' is empty for these sizes: guard the access with a test of its size", name);
  fail(Code::Bounds,
       fmt::format("'{}' is accessed out of range{}: the subscript is {}, but dimension {} has extent {}", name, place,
                   verdict.value, dimension, extent),
       access->loc, hint);
}

std::string in_words(const Expr& condition) {
  if (condition.op() == Op::Or) return in_words(condition[0]) + ", or " + in_words(condition[1]);
  const auto part = [](const Expr& side) { return side.op() == Op::Or ? "(" + in_words(side) + ")" : in_words(side); };
  return condition.op() == Op::And ? part(condition[0]) + " and " + part(condition[1]) : to_string(condition);
}

SizeRule rule_for(const Expr& access, size_t dimension, const Verdict& verdict) {
  const std::string when = verdict.always_fails ? "for any sizes" : "when " + in_words(simplify(verdict.failing_sizes));
  return {
      .holds = negation(verdict.failing_sizes),
      .refusal = {Code::Bounds,
                  fmt::format("'{}' is accessed out of range {}: dimension {} has extent {}", access->buffer->name,
                              when, dimension, to_string(access->buffer->shape[dimension])),
                  access->loc,
                  "narrow the range of the index, or guard the access; a guard that depends on data proves nothing"},
      .is_hopeless = verdict.always_fails};
}

/// The nodes of one statement that are, or stand above, a load that intervals do not prove.
class Doubts {
 public:
  bool add(const Expr& expr) {
    if (!contains(expr, Op::Load)) return false;
    if (const auto found = is_doubtful_.find(expr.node()); found != is_doubtful_.end()) return found->second;
    bool doubtful = false;
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      doubtful = add(expr[i]) || doubtful || (expr.op() == Op::Load && !is_proven_by_interval(expr, i));
    }
    if (doubtful) nodes_.push_back(expr);
    return is_doubtful_[expr.node()] = doubtful;
  }

  /// Operands come first.
  [[nodiscard]] const std::vector<Expr>& nodes() const { return nodes_; }

 private:
  std::unordered_map<const ExprNode*, bool> is_doubtful_;
  std::vector<Expr> nodes_;
};

class BoundsPass {
 public:
  explicit BoundsPass(Program& program) : checks_(program.checks) {
    for (const Size& size : program.sizes) open_sizes_.push_back(size.var);
  }

  std::vector<SizeRule> run(Statements& body) {
    const Domain* domain = &domains_.emplace_back();
    for (const Var& size : open_sizes_)
      domain = within(domain, size, index_constant(0), index_constant(kLargestOpenSize + 1));
    secure(body, domain);
    return std::move(rules_);
  }

  void secure(Statements& block, const Domain* domain) {
    for (Statement& statement : block) {
      std::visit([&](auto& node) { this->secure(node, domain); }, statement.node);
    }
  }

 private:
  using Reach = std::unordered_map<const ExprNode*, std::vector<const Domain*>>;
  using SiteKey = std::tuple<uint64_t, size_t, Fingerprint>;
  using Sites = std::map<SiteKey, int>;

  static SiteKey key_of(const Expr& access, size_t dimension) {
    return {access->buffer->serial, dimension, access[dimension]->fingerprint};
  }

  // A null domain is one that is plainly empty.
  const Domain* within(const Domain* domain, const Var& index, const Expr& begin, const Expr& end) {
    if (domain == nullptr || is_empty_range(begin, end)) return nullptr;
    if (has_open_size(end) && is_fixed_in_call(end)) open_ends_[index] = as_extent(end);
    return &domains_.emplace_back(Domain{.parents = {domain}, .limit = Domain::Range{index, begin, end}});
  }

  const Domain* under(const Domain* domain, const Expr& condition, bool holds) {
    if (domain == nullptr) return nullptr;
    return &domains_.emplace_back(Domain{.parents = {domain}, .limit = Domain::Guard{condition, holds}});
  }

  void secure(Definition& definition, const Domain* domain) {
    for (size_t i = 0; i < definition.indices.size(); ++i) {
      domain = within(domain, definition.indices[i], index_constant(0), definition.tensor->shape[i]);
    }
    secure_together({&definition.value}, domain);
  }

  void secure(Update& update, const Domain* domain) { secure_together({&update.target, &update.value}, domain); }

  void secure(ForStatement& loop, const Domain* domain) {
    secure_together({&loop.begin, &loop.end}, domain);
    secure(loop.body, within(domain, loop.index, loop.begin, loop.end));
  }

  void secure(IfStatement& branch, const Domain* domain) {
    secure_together({&branch.condition}, domain);
    secure(branch.then_body, under(domain, branch.condition, true));
    secure(branch.else_body, under(domain, branch.condition, false));
  }

  void secure_together(std::initializer_list<Expr*> roots, const Domain* domain) {
    if (domain == nullptr) return;
    Doubts doubts;
    Reach reach;
    for (const Expr* root : roots) {
      if (doubts.add(*root)) reach[root->node()] = {domain};
    }
    spread(doubts.nodes(), reach);
    const Sites sites = decide(doubts.nodes(), reach);
    if (sites.empty()) return;
    const auto rewritten = insert_checks(doubts.nodes(), sites);
    for (Expr* root : roots) {
      if (const auto found = rewritten.find(root->node()); found != rewritten.end()) *root = found->second;
    }
  }

  /// Leaves each node that can run with one domain, the union over its users. Following each path by itself would take
  /// exponential time.
  void spread(const std::vector<Expr>& nodes, Reach& reach) {
    for (size_t position = nodes.size(); position-- > 0;) {
      const Expr& expr = nodes[position];
      std::vector<const Domain*>& users = reach[expr.node()];
      if (users.empty()) continue;
      if (users.size() > 1) users = {&domains_.emplace_back(Domain{.parents = users})};
      for (size_t i = 0; i < expr->operands.size(); ++i) {
        if (!contains(expr[i], Op::Load)) continue;
        const Domain* domain = users[0];
        if (expr.op() == Op::Select && i > 0) domain = under(domain, expr[0], i == 1);
        if (expr.op() == Op::Reduce && i == 3) domain = within(domain, expr[0], expr[1], expr[2]);
        std::vector<const Domain*>& known = reach[expr[i].node()];
        if (domain != nullptr && std::ranges::count(known, domain) == 0) known.push_back(domain);
      }
    }
  }

  /// This needs no isl, and holds for extents such as `M * N`, which are not affine.
  [[nodiscard]] bool is_proven_by_its_end(const Expr& access, size_t dimension) const {
    const auto end = open_ends_.find(access[dimension]);
    return end != open_ends_.end() && access[dimension]->range.lowest >= 0 &&
           end->second == access->buffer->shape[dimension];
  }

  Sites decide(const std::vector<Expr>& nodes, const Reach& reach) {
    Sites sites;
    for (const Expr& access : nodes) {
      const std::vector<const Domain*>& domain = reach.at(access.node());
      if (access.op() != Op::Load || domain.empty()) continue;
      for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
        if (is_proven_by_interval(access, dimension)) continue;
        if (is_proven_by_its_end(access, dimension)) continue;
        const Verdict verdict = prover_.decide(*domain[0], access, dimension, open_sizes_);
        if (verdict.failing_sizes && std::ranges::count(rules_, negation(verdict.failing_sizes), &SizeRule::holds) == 0)
          rules_.push_back(rule_for(access, dimension, verdict));
        if (verdict.kind == Verdict::Kind::OutOfRange) fail_bounds(access, dimension, verdict);
        if (verdict.kind == Verdict::Kind::InRange) continue;
        if (!sites.try_emplace(key_of(access, dimension), static_cast<int>(checks_.size())).second) continue;
        checks_.push_back({.tensor_name = access->buffer->name,
                           .dimension = static_cast<int>(dimension),
                           .extent = extent_of(access, dimension),
                           .loc = access->loc});
      }
    }
    return sites;
  }

  static std::unordered_map<const ExprNode*, Expr> insert_checks(const std::vector<Expr>& nodes, const Sites& sites) {
    std::unordered_map<const ExprNode*, Expr> rewritten;
    for (const Expr& expr : nodes) {
      std::vector<Expr> operands = expr->operands;
      for (size_t i = 0; i < operands.size(); ++i) {
        if (const auto found = rewritten.find(operands[i].node()); found != rewritten.end())
          operands[i] = found->second;
        const auto site = expr.op() == Op::Load ? sites.find(key_of(expr, i)) : sites.end();
        if (site != sites.end()) operands[i] = checked(operands[i], expr->buffer->shape[i], site->second);
      }
      rewritten[expr.node()] = with_operands(expr, std::move(operands));
    }
    return rewritten;
  }

  std::vector<IndexCheck>& checks_;
  std::vector<Var> open_sizes_;
  ExprMap<Expr> open_ends_;  // of indices
  std::vector<SizeRule> rules_;
  std::deque<Domain> domains_;
  AffineProver prover_;
};

}  // namespace

std::vector<SizeRule> prove_or_check_bounds(Program& program) { return BoundsPass(program).run(program.body); }

}  // namespace tw
