#include "program/slicing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "expr/buffer_bytes.h"
#include "expr/open_size.h"
#include "expr/traverse.h"
#include "program/work.h"

namespace tw {
namespace {

// A piece with this much to do fills a large GPU for so long that the gap before the next launch does not count.
constexpr double kAmpleOperations = 0x1p34;
constexpr double kAmpleBytes = 0x1p27;
constexpr int64_t kMostSlices = int64_t{1} << 24;

/// Checks that the open size is only ever the extent of one index at a time, which picks a slice and does nothing else.
class SliceChecker {
 public:
  explicit SliceChecker(const Var& size) : size_(size) {}

  [[noreturn]] void refuse(const std::string& reason, SourceLoc loc) const {
    fail(Code::Unsupported, fmt::format("{} cannot stay open on this target: {}", size_->name, reason), loc,
         "a CPU takes any dynamic size; other targets take one that counts independent slices, as the first "
         "dimension of the tensors that have it");
  }

  /// The dimension that counts its slices, if it has any.
  [[nodiscard]] std::optional<size_t> sliced_dimension(const Buffer& tensor) const {
    const auto found = std::ranges::find_if(tensor->shape, has_open_size);
    if (found == tensor->shape.end()) return std::nullopt;
    const bool may_be_inner = tensor->role == BufferRole::Intermediate;
    if (*found != size_ || std::any_of(found + 1, tensor->shape.end(), has_open_size) ||
        (found != tensor->shape.begin() && !may_be_inner)) {
      refuse(fmt::format("it is not just the first dimension of '{}'", tensor->name), tensor->loc);
    }
    return found - tensor->shape.begin();
  }

  void check(const Statements& block) {
    for (const Statement& statement : block) std::visit([&](const auto& node) { this->check(node); }, statement.node);
  }

 private:
  void check(const Definition& definition) {
    const std::optional<size_t> dimension = sliced_dimension(definition.tensor);
    if (dimension) slice_ = definition.indices[*dimension];
    if (definition.tensor->role == BufferRole::Local && slice_) private_.push_back(definition.tensor);
    check_root(definition.value, definition.tensor->loc);
    if (dimension) slice_ = {};
  }

  void check(const Update& update) {
    const Buffer& target = update.target->buffer;
    if (slice_ && !sliced_dimension(target) && std::ranges::count(private_, target) == 0)
      refuse(fmt::format("each of its slices updates '{}'", target->name), update.target->loc);
    check_root(update.target, update.target->loc);
    check_root(update.value, update.target->loc);
  }

  void check(const ForStatement& loop) {
    const bool picks_slice = !slice_ && is_integer_constant(loop.begin, 0) && loop.end == size_;
    if (picks_slice) {
      slice_ = loop.index;
    } else {
      check_root(loop.begin, loop.index->loc);
      check_root(loop.end, loop.index->loc);
    }
    check(loop.body);
    if (picks_slice) slice_ = {};
  }

  void check(const IfStatement& branch) {
    check_root(branch.condition, {});
    check(branch.then_body);
    check(branch.else_body);
  }

  void check_root(const Expr& root, SourceLoc loc) const {
    ExprSet seen;
    check_part(root, loc, seen);
  }

  void check_part(const Expr& expr, SourceLoc loc, ExprSet& seen) const {
    if (!seen.insert(expr).second) return;
    if (expr.op() == Op::Reduce && has_open_size(expr[2]))
      refuse(fmt::format("'{}' is reduced over it", expr[0]->name), loc);
    if (expr == size_) refuse("its value is used", loc);
    if (expr == slice_) refuse(fmt::format("the value of its index '{}' is used", slice_->name), loc);
    const size_t none = expr->operands.size();
    const size_t sliced = expr.op() == Op::Load ? sliced_dimension(expr->buffer).value_or(none) : none;
    if (sliced != none && expr[sliced] != slice_)
      refuse(fmt::format("a slice of '{}' is used by another", expr->buffer->name), expr->loc);
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (i != sliced) check_part(expr[i], loc, seen);
    }
  }

  const Var& size_;
  Var slice_;                    // the index that picks it, inside its loop or definition
  std::vector<Buffer> private_;  // `var`s that belong to one slice
};

Program with_slices(const OpenProgram& open, int64_t count) {
  return narrow(open.program, std::array{SizeRange{.lowest = count, .highest = count, .usual = count}});
}

}  // namespace

Slicing find_slicing(const OpenProgram& open) {
  const Program& program = open.program;
  SliceChecker checker(program.sizes.back().var);
  if (program.sizes.size() > 1) checker.refuse(fmt::format("{} is open too", program.sizes.front().var->name), {});
  checker.check(program.body);
  const Program one = with_slices(open, 1);
  Slicing slicing{.may_repeat = true};
  const auto add = [&](const Buffer& tensor, const Buffer& slice) {
    const bool is_sliced = checker.sliced_dimension(tensor).has_value();
    if (!is_sliced && tensor->role != BufferRole::Input)
      checker.refuse(fmt::format("'{}' is written, and has no such dimension", tensor->name), tensor->loc);
    slicing.slice_bytes.push_back(is_sliced ? bytes_of(slice) : 0);
    slicing.may_repeat = slicing.may_repeat && tensor->role != BufferRole::InOut;
  };
  for (size_t i = 0; i < program.parameters.size(); ++i) add(program.parameters[i], one.parameters[i]);
  for (size_t i = 0; i < program.results.size(); ++i) add(program.results[i], one.results[i]);
  for (const SizeRule& rule : open.rules) {
    if (rule.refusal.code != Code::Limit && &rule != open.rules.data())
      checker.refuse(rule.refusal.message, rule.refusal.loc);
  }

  double bytes = 0;
  for (const int64_t slice : slicing.slice_bytes) bytes += static_cast<double>(slice);
  const double operations =
      count_work(with_slices(open, 4)).operations / 2 - count_work(with_slices(open, 2)).operations / 2;
  const double ample = std::min(kAmpleBytes / std::max(bytes, 1.0), kAmpleOperations / std::max(operations, 1.0));
  slicing.largest_piece = std::min(kMostSlices, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ample))));
  return slicing;
}

Piece next_piece(const Slicing& slicing, int64_t done, int64_t total) {
  const int64_t left = total - done;
  const int64_t slices =
      std::min(slicing.largest_piece, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(left))));
  // One launch that goes back over some slices ends sooner than several small ones.
  const bool goes_back = slicing.may_repeat && slices < slicing.largest_piece && slices < left && 2 * slices <= total;
  return goes_back ? Piece{.first = total - 2 * slices, .slices = 2 * slices} : Piece{.first = done, .slices = slices};
}

}  // namespace tw
