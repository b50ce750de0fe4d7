#include "codegen/c_like/usage.h"

#include <algorithm>
#include <utility>

#include "support/overloaded.h"

namespace tw::c_like {
namespace {

constexpr int64_t kLargestRepeatedTree = 7;

void mention(const Expr& expr, ExprMap<int>& counts) {
  if (++counts[expr] > 1 && !is_repeatable(expr)) return;
  for (const Expr& operand : expr->operands) mention(operand, counts);
}

class UsageFinder {
 public:
  Usage find(const LaneBlock& body) {
    find_registers(body);
    scan(body);
    return std::move(usage_);
  }

 private:
  void find_registers(const LaneBlock& block) {
    for (const LaneStatement& statement : block) {
      if (const auto* assign = std::get_if<LaneAssign>(&statement.node)) {
        if (usage_.declarations.emplace(assign->var, nullptr).second) usage_.registers.push_back(assign->var);
      } else if (const auto* loop = std::get_if<LaneLoop>(&statement.node)) {
        find_registers(loop->body);
      } else if (const auto* branch = std::get_if<LaneBranch>(&statement.node)) {
        find_registers(branch->then_body);
        find_registers(branch->else_body);
      }
    }
  }

  void scan(const LaneBlock& block) {
    const size_t outer = shadowed_.size();
    open_blocks_.push_back(&block);
    for (const LaneStatement& statement : block) {
      for (const auto& [expr, count] : count_mentions(statement)) {
        if (expr.op() == Op::Read) usage_.touched.insert(expr->buffer);
        if (expr.op() == Op::Var) use(expr, count);
      }
      std::visit([this](const auto& node) { this->note(node); }, statement.node);
    }
    open_blocks_.pop_back();
    for (; shadowed_.size() > outer; shadowed_.pop_back()) lets_[shadowed_.back().first] = shadowed_.back().second;
  }

  void use(const Var& var, int count) {
    if (usage_.declarations.contains(var)) {
      use_register(var, nullptr);
    } else if (const LaneLet* let = lets_[var]) {
      usage_.mentions[let] += count;
    } else {
      usage_.inputs.insert(var);
    }
  }

  void use_register(const Var& var, const LaneAssign* assign) {
    const auto [home, is_first] = homes_.emplace(var, open_blocks_.back());
    if (is_first) usage_.declarations[var] = assign;
    if (std::ranges::find(open_blocks_, home->second) == open_blocks_.end()) usage_.declarations[var] = nullptr;
  }

  void write(const Buffer& buffer) {
    usage_.touched.insert(buffer);
    usage_.written.insert(buffer);
  }

  void note(const LaneLet& let) {
    if (usage_.declarations.contains(let.var)) use_register(let.var, nullptr);
    shadowed_.emplace_back(let.var, std::exchange(lets_[let.var], &let));
  }
  void note(const LaneAssign& assign) { use_register(assign.var, &assign); }
  void note(const LaneWrite& store) { write(store.buffer); }
  void note(const LanePrefetch& prefetch) { usage_.touched.insert(prefetch.buffer); }
  void note(const LaneFail& /*failure*/) { usage_.can_fail = true; }
  void note(const LaneAtomic& atomic) { write(atomic.to->buffer); }
  void note(const LaneBarrier& /*barrier*/) { usage_.communicates = true; }
  void note(const LaneLoop& loop) { scan(loop.body); }

  void note(const LaneCopy& copy) {
    usage_.touched.insert(copy.from->buffer);
    write(copy.to->buffer);
  }

  void note(const LaneInstruction& instruction) {
    usage_.communicates = true;
    for (const auto& [kind, value] : instruction.operands) {
      if (kind != LaneOperand::Kind::In && value.op() == Op::Read) write(value->buffer);
      if (kind == LaneOperand::Kind::Out && usage_.declarations.contains(value)) use_register(value, nullptr);
    }
  }

  void note(const LaneBranch& branch) {
    scan(branch.then_body);
    scan(branch.else_body);
  }

  template <typename Other>
  static void note(const Other& /*statement*/) {}

  Usage usage_;
  ExprMap<const LaneLet*> lets_;
  std::vector<std::pair<Var, const LaneLet*>> shadowed_;
  ExprMap<const LaneBlock*> homes_;
  std::vector<const LaneBlock*> open_blocks_;
};

}  // namespace

bool is_repeatable(const Expr& expr) {
  return expr->operands.empty() ||
         (expr.type() == ScalarType::I64 && expr->tree_size <= kLargestRepeatedTree && !contains(expr, Op::Read));
}

ExprMap<int> count_mentions(const LaneStatement& statement) {
  ExprMap<int> counts;
  const auto all = [&](std::initializer_list<Expr> roots) {
    for (const Expr& root : roots) {
      if (root) mention(root, counts);
    }
  };
  const auto of_atomic = [&](const LaneAtomic& atomic) {
    all({atomic.to[0]});
    for (const Expr& value : atomic.values) all({value});
  };
  const auto of_instruction = [&](const LaneInstruction& instruction) {
    for (const auto& [kind, value] : instruction.operands) {
      if (kind == LaneOperand::Kind::In) {
        all({value});
      } else if (value.op() == Op::Read) {
        all({value[0]});
      }
    }
  };
  std::visit(
      Overloaded{[&](const LaneLet& let) { all({let.value}); }, [&](const LaneAssign& assign) { all({assign.value}); },
                 [&](const LaneWrite& write) { all({write.offset, write.value, write.mask}); },
                 [&](const LanePrefetch& prefetch) { all({prefetch.offset}); },
                 [&](const LaneFail& failure) { all({failure.value}); },
                 [&](const LaneCopy& copy) { all({copy.to[0], copy.from[0]}); },
                 [&](const LaneExchange& exchange) { all({exchange.value}); },
                 [&](const LaneLoop& loop) { all({loop.begin, loop.end}); },
                 [&](const LaneBranch& branch) { all({branch.condition}); }, of_atomic, of_instruction,
                 [](const auto& /*other*/) {}},
      statement.node);
  return counts;
}

Usage usage_of(const LaneBlock& body) { return UsageFinder().find(body); }

}  // namespace tw::c_like
