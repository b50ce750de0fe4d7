#include "tile/online_group.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "expr/simplify.h"
#include "tile/dataflow.h"
#include "tile/open_extents.h"
#include "tile/weighted_sum.h"

namespace tw {
namespace {

bool is_reduced(const Axis& axis) { return axis.kind == AxisKind::Reduce; }

bool is_whole_reduction(const TileOp& op) {
  return is_integer_constant(op.reduction->first, 1) && is_integer_constant(op.reduction->last, 1);
}

bool scans_one_axis(const TileOp& op, ReduceKind kind) {
  return op.reduction && op.reduction->kind == kind && is_float(op.value.type()) && is_whole_reduction(op) &&
         std::ranges::count_if(op.axes, is_reduced) == 1 && is_steady(scanned_axis(op)) &&
         scanned_axis(op).largest_extent() > 1;
}

bool reads_any(const TileOp& op, const std::unordered_set<Buffer>& buffers) {
  return std::ranges::any_of(loads_of(op), [&](const Expr& access) { return buffers.contains(access->buffer); });
}

/// What `op` stores in the element that `access` names.
Expr definition_of(const TileOp& op, const Expr& access) {
  if (!op.reduction) return at_element(op, op.value, access);
  Expr total = op.value;
  for (auto axis = op.axes.rbegin(); axis != op.axes.rend(); ++axis) {
    if (!is_reduced(*axis)) continue;
    const Var index = make_var(axis->name, ScalarType::I64, axis->index->range);
    total =
        reduce(op.reduction->kind, index, index_constant(0), axis->extent, substitute(total, {{axis->index, index}}));
  }
  return at_element(op, substitute(op.reduction->finish, {{op.reduction->total, total}}), access);
}

/// Who reads and who writes each buffer in a block.
struct Usage {
  std::map<Buffer, std::vector<size_t>> readers;
  std::map<Buffer, std::vector<size_t>> writers;

  explicit Usage(const TileBlock& block) {
    for (size_t position = 0; position < block.statements.size(); ++position) {
      const TileStatement& statement = block.statements[position];
      const auto* op = std::get_if<TileOp>(&statement.node);
      for (const Expr& access : op != nullptr ? loads_of(*op) : accesses_of(statement))
        readers[access->buffer].push_back(position);
      for_each_op(statement, [&](const TileOp& writer) { writers[writer.target->buffer].push_back(position); });
    }
  }
};

class GroupFinder {
 public:
  GroupFinder(const TileBlock& block, Usage& usage, size_t earliest, size_t top)
      : block_(block),
        usage_(usage),
        earliest_(std::max(earliest, top - std::min(top, kOnlineReach))),
        group_{.first = top,
               .last = top,
               .top = top,
               .weight = make_var("weight", op(top).value.type()),
               .score = make_var("score", op(top).value.type())} {}

  std::optional<OnlineGroup> find() {
    const TileOp& top = op(group_.top);
    add_scores(top, top.value, scanned_axis(top));
    std::ranges::sort(group_.scores);
    if (!group_.scores.empty()) group_.first = group_.scores.front();
    late_.insert(top.target->buffer);
    const size_t end = std::min(block_.statements.size(), group_.top + kOnlineReach);
    for (size_t position = group_.top + 1; position < end && is_definition(position); ++position) {
      if (!reads_any(op(position), late_)) continue;
      add_sum(position);
      if (is_mender(position)) group_.menders.push_back(position);
      late_.insert(op(position).target->buffer);
    }
    for (size_t position = group_.first; position <= group_.last; ++position) {
      if (!is_definition(position)) return std::nullopt;
    }
    if (group_.sums.empty() || !keeps_its_buffers()) return std::nullopt;
    find_bystanders();
    return std::move(group_);
  }

 private:
  [[nodiscard]] const TileOp& op(size_t position) const { return std::get<TileOp>(block_.statements[position].node); }

  /// Whether a statement is an operation that alone gives its target a value, before anything reads that.
  [[nodiscard]] bool is_definition(size_t position) const {
    if (!std::holds_alternative<TileOp>(block_.statements[position].node)) return false;
    const TileOp& definer = op(position);
    const Buffer& buffer = definer.target->buffer;
    const auto is_regular = [](const Axis& axis) { return axis.kind != AxisKind::Ordered && is_sized(axis); };
    return usage_.writers[buffer].size() == 1 && !definer.atomic && std::ranges::all_of(definer.axes, is_regular) &&
           (!definer.reduction || is_whole_reduction(definer)) &&
           std::ranges::all_of(usage_.readers[buffer], [&](size_t reader) { return reader > position; });
  }

  /// The operation that defines each element of an intermediate at the point of the same indices.
  [[nodiscard]] std::optional<size_t> producer_of(const Expr& access) const {
    const std::vector<size_t>& writers = usage_.writers[access->buffer];
    if (writers.empty() || writers[0] < earliest_ || !is_definition(writers[0]) ||
        std::ranges::count(block_.locals, access->buffer) == 0 || contains(access, Op::Checked)) {
      return std::nullopt;
    }
    const TileOp& producer = op(writers[0]);
    const std::vector<Expr>& subscripts = producer.target->operands;
    const auto is_plain = [&](const Expr& subscript) {
      return is_integer_constant(subscript, 0) || std::ranges::count(producer.axes, subscript, &Axis::index) == 1;
    };
    return std::ranges::all_of(subscripts, is_plain) ? std::optional(writers[0]) : std::nullopt;
  }

  /// Adds the producers of what `expr` reads once at each point of `reader`, and theirs in turn.
  void add_scores(const TileOp& reader, const Expr& expr, const Axis& scanned) {
    for (const Expr& access : collect(expr, Op::Load)) {
      const auto stands_in_it = [&](const Axis& axis) {
        const bool belongs = &axis == &scanned || (!is_reduced(axis) && axis.largest_extent() > 1);
        return belongs ? std::ranges::count(access->operands, axis.index) == 1 : !uses(access, axis.index);
      };
      const std::optional<size_t> position = producer_of(access);
      if (!position || !std::ranges::all_of(reader.axes, stands_in_it)) continue;
      const TileOp& producer = op(*position);
      const auto dimension =
          static_cast<size_t>(std::ranges::find(access->operands, scanned.index) - access->operands.begin());
      const auto own = std::ranges::find(producer.axes, producer.target[dimension], &Axis::index);
      // Scores that the maximum never comes to are left out, which must not hide a subscript out of range.
      const auto is_long_enough = [&](const Axis& axis) {
        const auto checks = [](const Expr& part) { return contains(part, Op::Checked); };
        return axis.extent == scanned_axis(op(group_.top)).extent ||
               (axis.is_constant() && axis.largest_extent() > scanned_axis(op(group_.top)).largest_extent() &&
                std::ranges::none_of(expressions_of(producer), checks));
      };
      if (own == producer.axes.end() || !is_long_enough(*own) ||
          !group_.score_dimensions.emplace(access->buffer, dimension).second) {
        continue;
      }
      group_.scores.push_back(*position);
      scanned_indices_[*position] = own->index;
      add_scores(producer, producer.reduction ? producer.reduction->finish : producer.value, *own);
    }
  }

  /// `expr` with the maps in place of what it reads of them, if they come after the maximum and vary along `index`.
  Expr without_weights(const Expr& expr, const Var& index, std::vector<size_t>& weights) const {
    return rewrite(expr, [&](const Expr& part) {
      if (part.op() != Op::Load || !late_.contains(part->buffer) || !uses(part, index)) return part;
      const std::optional<size_t> position = producer_of(part);
      if (!position || op(*position).reduction || contains(op(*position).value, Op::Checked)) return part;
      weights.push_back(*position);
      return without_weights(definition_of(op(*position), part), index, weights);
    });
  }

  void add_sum(size_t position) {
    const TileOp& sum = op(position);
    const TileOp& top = op(group_.top);
    if (!scans_one_axis(sum, ReduceKind::Sum) || scanned_axis(sum).extent != scanned_axis(top).extent ||
        sum.value.type() != top.value.type()) {
      return;
    }
    std::vector<size_t> weights;
    const Expr term = simplify(without_weights(sum.value, scanned_axis(sum).index, weights));
    const OnlineGroup scores_alone{.scores = group_.scores};
    const Expr spelt_score = without_group_buffers(block_, scores_alone, top.value);
    std::optional<WeightedSum> found =
        match_weighted_sum({.top = top, .spelt_score = spelt_score, .late = late_, .group = group_}, sum, term);
    if (!found || (group_.tempered && temper_of(found->exponent, group_.score) != group_.tempered)) return;
    group_.tempered = temper_of(found->exponent, group_.score);
    found->position = position;
    scanned_indices_[position] = scanned_axis(sum).index;
    group_.sums.push_back(std::move(*found));
    group_.last = position;
    for (const size_t weight : weights) {
      if (std::ranges::count(group_.weights, weight) == 0) group_.weights.push_back(weight);
    }
  }

  [[nodiscard]] bool is_member(size_t position) const {
    return position == group_.top || std::ranges::count(group_.scores, position) > 0 ||
           std::ranges::count(group_.weights, position) > 0 ||
           std::ranges::count(group_.sums, position, &WeightedSum::position) > 0;
  }

  [[nodiscard]] bool is_mender(size_t position) const {
    const Expr& value = op(position).value;
    if (op(position).reduction || !contains(value, Op::Reduce)) return false;
    const Expr usual = rewrite(value, [](const Expr& part) {
      const bool mends = part.op() == Op::Select && part[0].op() == Op::IsNan && part[0][0] == part[2];
      return mends ? part[2] : part;
    });
    return without_group_buffers(block_, group_, usual) == usual &&
           without_group_buffers(block_, group_, value) != value;
  }

  /// Whether `expr` reads the scores at `index` alone, so that one part of them at a time is enough.
  [[nodiscard]] bool reads_scores_at(const Expr& expr, const Var& index) const {
    return std::ranges::all_of(collect(expr, Op::Load), [&](const Expr& access) {
      const auto found = group_.score_dimensions.find(access->buffer);
      return found == group_.score_dimensions.end() || access[found->second] == index;
    });
  }

  [[nodiscard]] bool keeps_its_buffers() const {
    const auto is_private = [&](size_t position) {
      return std::ranges::all_of(usage_.readers[op(position).target->buffer], [&](size_t reader) {
        return is_member(reader) || std::ranges::count(group_.menders, reader) > 0;
      });
    };
    const auto keeps_pace = [&](size_t position) {
      return std::ranges::all_of(expressions_of(op(position)), [&](const Expr& expr) {
        return reads_scores_at(expr, scanned_indices_.at(position));
      });
    };
    const auto sum_keeps_pace = [&](const WeightedSum& sum) {
      return reads_scores_at(sum.term, scanned_indices_.at(sum.position));
    };
    return std::ranges::all_of(group_.scores, is_private) && std::ranges::all_of(group_.weights, is_private) &&
           std::ranges::all_of(group_.scores, keeps_pace) && std::ranges::all_of(group_.sums, sum_keeps_pace) &&
           reads_scores_at(op(group_.top).value, scanned_axis(op(group_.top)).index);
  }

  void find_bystanders() {
    for (size_t position = group_.first; position <= group_.last; ++position) {
      if (!is_member(position) && !late_.contains(op(position).target->buffer)) group_.bystanders.push_back(position);
    }
  }

  const TileBlock& block_;
  Usage& usage_;
  size_t earliest_;
  OnlineGroup group_;
  std::unordered_set<Buffer> late_;  // what depends on the maximum
  std::map<size_t, Var> scanned_indices_;
};

}  // namespace

const Axis& scanned_axis(const TileOp& op) { return *std::ranges::find_if(op.axes, is_reduced); }

std::vector<OnlineGroup> find_online_groups(const TileBlock& block) {
  std::vector<OnlineGroup> groups;
  std::optional<Usage> usage;
  for (size_t position = 0; position < block.statements.size(); ++position) {
    const auto* op = std::get_if<TileOp>(&block.statements[position].node);
    if (op == nullptr || !scans_one_axis(*op, ReduceKind::Max)) continue;
    if (!usage) usage.emplace(block);
    const size_t earliest = groups.empty() ? 0 : groups.back().last + 1;
    if (std::optional<OnlineGroup> group = GroupFinder(block, *usage, earliest, position).find()) {
      position = group->last;
      groups.push_back(std::move(*group));
    }
  }
  return groups;
}

void detach_menders(TileBlock& block, const OnlineGroup& group) {
  for (const size_t position : group.menders) {
    Expr& value = std::get<TileOp>(block.statements[position].node).value;
    value = without_group_buffers(block, group, value);
  }
}

bool leads_online_group(const TileBlock& block, const std::string& op_name) {
  for (const TileStatement& statement : block.statements) {
    if (const auto* op = std::get_if<TileOp>(&statement.node); op != nullptr && op->name == op_name) {
      return std::ranges::any_of(find_online_groups(block),
                                 [&](const OnlineGroup& group) { return &block.statements[group.top] == &statement; });
    }
    for (const TileBlock* inner : blocks_of(statement)) {
      if (leads_online_group(*inner, op_name)) return true;
    }
  }
  return false;
}

Expr without_group_buffers(const TileBlock& block, const OnlineGroup& group, const Expr& expr) {
  return rewrite(expr, [&](const Expr& part) {
    if (part.op() != Op::Load) return part;
    for (const std::vector<size_t>* positions : {&group.scores, &group.weights}) {
      for (const size_t position : *positions) {
        const auto& producer = std::get<TileOp>(block.statements[position].node);
        if (producer.target->buffer == part->buffer)
          return without_group_buffers(block, group, definition_of(producer, part));
      }
    }
    return part;
  });
}

}  // namespace tw
