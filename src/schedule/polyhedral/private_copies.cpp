#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>
#include <set>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/polyhedral/model.h"
#include "schedule/polyhedral/plain_form.h"
#include "support/integer.h"

namespace tw::polyhedral {
namespace {

using isl::make;

/// Any local may grow to this many elements.
constexpr int64_t kSmallExpansion = int64_t{1} << 16;
/// Its strides in bytes are still far from wrapping.
constexpr int64_t kWholeExpansion = int64_t{1} << 48;
/// All locals together may take twice the memory of the tensors, and this much more.
constexpr double kSpareBytes = 1 << 23;

int64_t turns_of(const TileLoop& loop) {
  const Interval range = loop.index->range;
  return saturating_add(checked_sub(range.highest, range.lowest).value_or(INT64_MAX), 1);
}

void expand(TileBlock& block, std::vector<const TileLoop*>& loops, int64_t most_elements, std::vector<Buffer>& expanded,
            std::map<Buffer, size_t>& depths) {
  for (const Buffer& local : std::exchange(block.locals, {})) {
    BufferNode node = *local;
    std::vector<Expr> leading;
    int64_t elements = element_count(local);
    for (size_t depth = loops.size(); depth-- > 0;) {
      elements = saturating_mul(elements, turns_of(*loops[depth]));
      if (elements > most_elements) break;
      node.shape.insert(node.shape.begin(), index_constant(turns_of(*loops[depth])));
      leading.insert(leading.begin(), simplify(loops[depth]->index - loops[depth]->index->range.lowest));
    }
    node.role = BufferRole::Intermediate;
    node.strides.clear();
    expanded.push_back(make_buffer(std::move(node)));
    depths[expanded.back()] = loops.size();
    redirect(block, local, [&](const Expr& access) {
      std::vector<Expr> subscripts = leading;
      subscripts.insert(subscripts.end(), access->operands.begin(), access->operands.end());
      return load(expanded.back(), std::move(subscripts), access->loc);
    });
  }
  for (TileStatement& statement : block.statements) {
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr) loops.push_back(loop);
    for (TileBlock* inner : blocks_of(statement)) expand(*inner, loops, most_elements, expanded, depths);
    if (loop != nullptr) loops.pop_back();
  }
}

/// A tensor, and the loops of which each turn can have a copy of it.
struct Privacy {
  Buffer tensor;
  std::vector<const TileLoop*> loops;
};

class PrivacyAnalysis {
 public:
  PrivacyAnalysis(const Model& model, const Buffer& tensor) : model_(model), tensor_(tensor) {
    for (const Statement& statement : model.statements()) {
      for (const Access& access : statement.accesses) {
        if (access.element->buffer == tensor) uses_.emplace_back(&statement, &access);
      }
    }
  }

  [[nodiscard]] std::vector<const TileLoop*> find_loops() const {
    std::vector<const TileLoop*> loops = uses_.front().first->loops;
    for (const auto& [statement, access] : uses_) {
      const auto is_unfit = [&, element = access->element](const TileLoop* loop) {
        return uses(element, loop->index) || !as_integer(loop->begin) || !as_integer(loop->end);
      };
      loops.erase(std::ranges::mismatch(loops, statement->loops).in1, loops.end());
      loops.erase(std::ranges::find_if(loops, is_unfit), loops.end());
      if (!access->is_exact) return {};
    }
    while (!loops.empty() && !(writes_before_reading(loops.size()) && last_turn_writes_all(loops))) loops.pop_back();
    return loops;
  }

 private:
  [[nodiscard]] bool writes_before_reading(size_t depth) const {
    for (const auto& [reader, read] : uses_) {
      if (read->writes && !reader->accumulation) continue;
      isl::Map uncovered = make(isl_map_intersect_domain, read->elements, reader->instances);
      for (const auto& [writer, write] : uses_) {
        if (!write->writes || writer->accumulation) continue;
        isl::Map pairs = Model::earlier(*writer, *reader);
        for (size_t dimension = 0; dimension < depth; ++dimension) pairs = agreeing(pairs, dimension);
        uncovered =
            make(isl_map_subtract, uncovered, make(isl_map_apply_range, make(isl_map_reverse, pairs), write->elements));
      }
      if (!isl::is_empty(uncovered)) return false;
    }
    return true;
  }

  [[nodiscard]] bool last_turn_writes_all(const std::vector<const TileLoop*>& loops) const {
    const AffineTranslator& translator = model_.translator();
    const std::vector<int64_t> extents = extents_of(tensor_);
    isl::Set left = make(isl_set_add_dims, make(isl_set_from_params, model_.context()), isl_dim_set, extents.size());
    for (size_t dimension = 0; dimension < extents.size(); ++dimension) {
      left = make(isl_set_lower_bound_si, left, isl_dim_set, dimension, 0);
      left = make(isl_set_upper_bound_val, left, isl_dim_set, dimension, translator.number(extents[dimension] - 1));
    }
    for (const auto& [writer, write] : uses_) {
      if (!write->writes) continue;
      isl::Set last = writer->instances;
      for (size_t depth = 0; depth < loops.size(); ++depth)
        last = make(isl_set_fix_val, last, isl_dim_set, depth, translator.number(*as_integer(loops[depth]->end) - 1));
      left = left - make(isl_set_apply, last, write->elements);
    }
    return isl::is_empty(left);
  }

  const Model& model_;
  Buffer tensor_;
  std::vector<std::pair<const Statement*, const Access*>> uses_;
};

/// The tensors that the first loop around one of their plain stores does not move.
std::vector<Buffer> find_candidates(const TileBlock& plain) {
  std::vector<Buffer> candidates;
  for (const TileStatement& root : plain.statements) {
    const auto* loop = std::get_if<TileLoop>(&root.node);
    if (loop == nullptr) continue;
    for_each_op(root, [&](const TileOp& op) {
      const Buffer& tensor = op.target->buffer;
      if (!uses(op.target, loop->index) && !reads(op.value, tensor) && std::ranges::count(candidates, tensor) == 0)
        candidates.push_back(tensor);
    });
    for_each_statement(root, [&](const TileStatement& statement) {
      for (const TileBlock* block : blocks_of(statement)) {
        for (const Buffer& local : block->locals) std::erase(candidates, local);
      }
    });
  }
  return candidates;
}

TileStatement copy_back(const Privacy& privacy, const Buffer& copy) {
  const Expr zero = index_constant(0);
  std::vector<Expr> subscripts(copy->shape.size());
  for (size_t i = 0; i < subscripts.size(); ++i)
    subscripts[i] = make_var("e" + std::to_string(i), ScalarType::I64, index_range(zero, copy->shape[i]));
  TileStatement copying{TileOp{
      .name = copy->name + "_last", .target = load(privacy.tensor, subscripts), .value = load(copy, subscripts)}};
  for (size_t i = subscripts.size(); i-- > 0;)
    copying = {
        TileLoop{.index = subscripts[i], .begin = zero, .end = copy->shape[i], .body = {.statements = {copying}}}};
  TileBranch branch{.condition = bool_constant(true), .then_body = {.statements = {std::move(copying)}}};
  for (const TileLoop* loop : privacy.loops)
    branch.condition = both(branch.condition, equal(loop->index, loop->end - 1));
  return {std::move(branch)};
}

TileLoop* find_loop(TileBlock& block, const TileLoop* wanted) {
  for (TileStatement& statement : block.statements) {
    if (auto* loop = std::get_if<TileLoop>(&statement.node); loop == wanted) return loop;
    for (TileBlock* inner : blocks_of(statement)) {
      if (TileLoop* found = find_loop(*inner, wanted)) return found;
    }
  }
  return nullptr;
}

/// A broadcast dimension takes no memory.
double stored_bytes(const Buffer& buffer) {
  auto bytes = static_cast<double>(bytes_of(buffer->type));
  const std::vector<int64_t> extents = extents_of(buffer);
  for (size_t i = 0; i < extents.size(); ++i)
    bytes *= buffer->strides.empty() || buffer->strides[i] != 0 ? static_cast<double>(extents[i]) : 1;
  return bytes;
}

/// The most that are alive at once. Takes them out of `tensors`.
double bytes_of_locals(const TileBlock& block, int64_t threads, std::set<Buffer>& tensors) {
  double bytes = 0;
  for (const TileStatement& statement : block.statements) {
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    const int64_t copies = loop != nullptr && loop->independent ? std::min(threads, turns_of(*loop)) : 1;
    for (const TileBlock* inner : blocks_of(statement)) {
      const double each = bytes_of_locals(*inner, copies > 1 ? threads / copies : threads, tensors);
      bytes = std::max(bytes, static_cast<double>(copies) * each);
    }
  }
  for (const Buffer& local : block.locals) {
    bytes += stored_bytes(local);
    tensors.erase(local);
  }
  return bytes;
}

}  // namespace

int64_t most_elements_in(const TileBlock& plain) {
  int64_t most = kSmallExpansion;
  for (const TileStatement& statement : plain.statements) {
    for (const Expr& access : accesses_of(statement)) most = std::max(most, element_count(access->buffer));
  }
  return most;
}

void privatize_tensors(TileBlock& plain, std::span<const TileLoop* const> around, uint64_t budget, NameSupply& names) {
  std::optional<Model> model;
  for (const Buffer& tensor : find_candidates(plain)) {
    // With no room for a second copy, there is nothing to gain.
    if (element_count(tensor) > most_elements_in(plain) / 2) continue;
    if (!model) model.emplace(plain.statements, around, budget);
    const Privacy privacy{.tensor = tensor, .loops = PrivacyAnalysis(*model, tensor).find_loops()};
    if (privacy.loops.empty()) continue;
    model.reset();
    TileBlock& body = find_loop(plain, privacy.loops.back())->body;
    const Buffer copy =
        make_buffer({.name = names.claim(tensor->name + "_own"), .type = tensor->type, .shape = tensor->shape});
    redirect(body, tensor, [&](const Expr& access) { return load(copy, access->operands, access->loc); });
    body.locals.push_back(copy);
    body.statements.push_back(copy_back(privacy, copy));
  }
}

std::map<Buffer, size_t> expand_locals(TileBlock& plain, int64_t most_elements) {
  std::vector<const TileLoop*> loops;
  std::vector<Buffer> expanded;
  std::map<Buffer, size_t> depths;
  expand(plain, loops, most_elements, expanded, depths);
  plain.locals = std::move(expanded);
  return depths;
}

std::vector<int64_t> expansion_limits(const TileBlock& plain) {
  std::vector<int64_t> limits;
  int64_t last_total = -1;
  for (const int64_t limit : {kWholeExpansion, std::min(most_elements_in(plain), kWholeExpansion), kSmallExpansion}) {
    TileBlock trial = plain;
    expand_locals(trial, limit);
    int64_t total = 0;
    for (const Buffer& local : trial.locals) total = saturating_add(total, element_count(local));
    if (std::exchange(last_total, total) != total) limits.push_back(limit);
  }
  return limits;
}

bool has_outsized_locals(const TileBlock& scheduled, int64_t threads) {
  std::set<Buffer> tensors;
  for (const TileStatement& statement : scheduled.statements) {
    for (const Expr& access : accesses_of(statement)) tensors.insert(access->buffer);
  }
  double excess = bytes_of_locals(scheduled, threads, tensors);
  for (const Buffer& tensor : tensors) excess -= 2 * stored_bytes(tensor);
  return excess > kSpareBytes;
}

void redirect(TileBlock& block, const Buffer& buffer, const std::function<Expr(const Expr&)>& replacement) {
  const auto rule = [&](const Expr& expr) {
    return expr.op() == Op::Load && expr->buffer == buffer ? replacement(expr) : expr;
  };
  for (TileStatement& statement : block.statements) {
    if (auto* op = std::get_if<TileOp>(&statement.node))
      transform_expressions(*op, [&](const Expr& root) { return rewrite(root, rule); });
    for (TileBlock* inner : blocks_of(statement)) redirect(*inner, buffer, replacement);
  }
}

}  // namespace tw::polyhedral
