#include <algorithm>

#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/fusion.h"

namespace tw {
namespace {

/// These stop chains of definitions from growing one expression without end.
constexpr int64_t kLargestRepeatedTree = 200;
constexpr int64_t kLargestInlinedTree = 50000;
constexpr int kDeepestInlinedTree = 300;

/// A contraction evaluates an operand once for each block of the other one, which is worth it for a cheap expression
/// when the buffer that it saves would not stay in cache.
constexpr int64_t kDearestPrologue = 8;
constexpr int64_t kSmallestPrologueElements = 16384;

/// How many elements the consumer asks for, counting repeats.
int64_t demand(const TileOp& consumer, const Expr& access) {
  const auto repeats_it = [&](const Expr& reduction) { return reads(reduction, access->buffer); };
  return std::ranges::any_of(collect(consumer.value, Op::Reduce), repeats_it) ? INT64_MAX : point_count(consumer);
}

bool pays_to_inline(const TileOp& producer, const TileOp& consumer, size_t consumer_count) {
  const std::vector<Expr> accesses = loads_of(consumer, producer.target->buffer);
  if (std::ranges::any_of(accesses, [](const Expr& access) { return contains(access, Op::Checked); })) return false;
  if (accesses.empty()) return true;
  const bool used_once = consumer_count == 1 && accesses.size() == 1;
  const Expr& value = producer.value;
  if (contains(value, Op::Checked) && !(used_once && reads_every_element(consumer, accesses[0]))) return false;
  if (value->depth > kDeepestInlinedTree || value->tree_size > kLargestInlinedTree) return false;

  const int64_t elements = point_count(producer);
  if (used_once && demand(consumer, accesses[0]) <= elements + elements / 4) {
    return !contains(value, Op::Reduce) || !consumer.reduction;
  }
  // A table of indices or a scalar is cheaper to read than to work out again for each element of something larger.
  const bool computes_from_indices = !contains(value, Op::Load) && value.op() != Op::Const;
  if (contains(value, Op::Reduce) || contains(value, Op::Checked) || value->tree_size > kLargestRepeatedTree ||
      (computes_from_indices && elements < kSmallestPrologueElements)) {
    return false;
  }
  const int64_t cost = arithmetic_cost(value);
  return cost == 0 ||
         (used_once && is_contraction(consumer) && cost <= kDearestPrologue && elements >= kSmallestPrologueElements);
}

void drop_unread(Dataflow& flow, size_t count) {
  for (size_t position = count; position-- > 0;) {
    if (!flow.defines_intermediate(position)) continue;
    const TileOp& op = *flow.op_at(position);
    if (flow.readers_of(op.target->buffer).empty() && !contains(op.value, Op::Checked)) flow.drop(position);
  }
}

}  // namespace

void inline_producers(TileProgram& program, const OpNames& kept) {
  Dataflow flow(program.body);
  drop_unread(flow, program.body.statements.size());
  for (size_t position = 0; position < program.body.statements.size(); ++position) {
    if (!flow.defines_intermediate(position) || flow.op_at(position)->reduction) continue;
    const TileOp& producer = *flow.op_at(position);
    if (kept.contains(producer.name)) continue;
    const std::vector<size_t> readers = flow.readers_of(producer.target->buffer);
    const auto takes_it = [&](size_t reader) {
      return flow.op_at(reader) != nullptr && pays_to_inline(producer, *flow.op_at(reader), readers.size());
    };
    if (readers.empty() || !flow.can_delay(position, readers.back()) || !std::ranges::all_of(readers, takes_it))
      continue;
    for (const size_t reader : readers) {
      inline_into(*flow.op_at(reader), producer);
      flow.note_reads(reader);
    }
    flow.drop(position);
  }
  flow.sweep();
}

}  // namespace tw
