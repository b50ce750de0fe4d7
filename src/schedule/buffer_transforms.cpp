#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "target/target.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/open_extents.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

constexpr int64_t kMostStagedElements = int64_t{1} << 56;

/// An operand on its way into a buffer: the axes and value of the operation that will fill it, and how the filler and
/// the user each name an element.
struct Staging {
  TileOp filler;
  BufferNode buffer;
  std::vector<Expr> written;
  std::vector<Expr> read;

  void add_dimension(const Expr& extent, const Expr& written_at, const Expr& read_at) {
    buffer.shape.push_back(simplify(extent));
    written.push_back(simplify(written_at));
    read.push_back(simplify(read_at));
  }
};

/// An axis over the same points, for another operation.
Axis twin_of(const Axis& axis, AxisKind kind) {
  Axis twin = make_axis(axis.name, axis.extent, kind, axis.extents);
  twin.origin = axis.origin;
  twin.whole = axis.whole;
  return twin;
}

const Axis& sized_axis(const TileOp& op, const std::string& name) {
  const Axis& axis = op.axes[find_axis(op, name)];
  if (!is_sized(axis))
    refuse(fmt::format("the extent of {}.{} is not known, so no buffer can span it", op.name, name),
           "leave this step out: it takes extents that depend on sizes alone");
  return axis;
}

/// The filler's axis that stands for `axis`, made at its first use.
Var mirror(TileOp& filler, const Axis& axis) {
  const auto found = std::ranges::find(filler.axes, axis.name, &Axis::name);
  if (found != filler.axes.end()) return found->index;
  filler.axes.push_back(twin_of(axis, AxisKind::Parallel));
  filler.value = substitute_and_simplify(filler.value, {{axis.index, filler.axes.back().index}});
  return filler.axes.back().index;
}

struct Window {
  Axis span;      // over every position that the window touches
  Expr position;  // in `span`, of a point of the user
  Expr value;     // the operand in terms of `span`
};

/// A window must touch every position of its span: at another one the operand might read out of range.
std::optional<Window> open_window(const TileOp& op, const Expr& operand, const Digit& digit) {
  const Axis& slide = sized_axis(op, digit.axis);
  const Axis& tap = sized_axis(op, digit.tap_axis);
  const int64_t taps = tap.largest_extent();
  const int64_t gap = std::abs(digit.dilation);
  const bool taps_fill_stride = gap == 1 && taps >= digit.factor;
  const int64_t fewest_slides = slide.extents.empty() ? slide.extent->range.lowest : slide.extents.back();
  const bool slides_fill_gaps = digit.factor == 1 && fewest_slides >= gap;
  if (&slide == &tap || !tap.is_constant() || (!taps_fill_stride && !slides_fill_gaps)) return std::nullopt;

  const int64_t reach = gap * (taps - 1);
  const int64_t shift = digit.dilation < 0 ? reach : 0;
  std::vector<int64_t> extents = slide.extents;
  for (int64_t& extent : extents) extent = digit.factor * (extent - 1) + reach + 1;
  Window window{
      .span = make_axis(slide.name, (slide.extent - 1) * digit.factor + (reach + 1), AxisKind::Parallel, extents),
      .position = slide.index * digit.factor + tap.index * digit.dilation + shift};
  // Solve for one of the two axes; the other then cancels if the operand depends on the position alone.
  const Expr position = window.span.index - shift;
  window.value =
      taps_fill_stride
          ? substitute_and_simplify(operand, {{tap.index, (position - slide.index * digit.factor) * digit.dilation}})
          : substitute_and_simplify(operand, {{slide.index, position - tap.index * digit.dilation}});
  if (uses(window.value, slide.index) || uses(window.value, tap.index)) return std::nullopt;
  // An axis with one point has been folded out of the operand, so nothing in it could follow the position.
  if (taps == 1 || slide.largest_extent() == 1) return std::nullopt;
  return window;
}

void add_digit(Staging& staging, const TileOp& op, const Digit& digit) {
  if (digit.kind == Digit::Kind::Window) {
    const std::optional<Window> window = open_window(op, staging.filler.value, digit);
    if (!window) {
      refuse(fmt::format("the operand is not a gapless window over '{}' and '{}' with these steps", digit.axis,
                         digit.tap_axis),
             "give each of the two axes a dimension of its own");
    }
    staging.filler.axes.push_back(window->span);
    staging.filler.value = window->value;
    staging.add_dimension(capacity_of(window->span), window->span.index, window->position);
    return;
  }
  const Axis& axis = sized_axis(op, digit.axis);
  const Var index = mirror(staging.filler, axis);
  if (digit.kind == Digit::Kind::Whole) {
    staging.add_dimension(capacity_of(axis), index, axis.index);
  } else if (digit.kind == Digit::Kind::Quotient) {
    staging.add_dimension(floor_div(capacity_of(axis) - 1, digit.factor) + 1, floor_div(index, digit.factor),
                          floor_div(axis.index, digit.factor));
  } else {
    staging.add_dimension(index_constant(digit.factor), floor_mod(index, digit.factor),
                          floor_mod(axis.index, digit.factor));
  }
}

/// Each axis that the operand uses must stand once: whole, in a window, or as a quotient and its remainder.
void check_layout(const TileOp& op, const Expr& operand, const std::vector<Digit>& layout) {
  for (const Axis& axis : op.axes) {
    std::vector<Digit> digits = layout;
    std::erase_if(digits, [&](const Digit& digit) { return digit.axis != axis.name && digit.tap_axis != axis.name; });
    const auto count = [&](Digit::Kind kind) { return std::ranges::count(digits, kind, &Digit::kind); };
    const bool is_absent = digits.empty() && !uses(operand, axis.index);
    const bool is_whole = digits.size() == 1 && count(Digit::Kind::Whole) + count(Digit::Kind::Window) == 1;
    const bool is_divided = digits.size() == 2 && count(Digit::Kind::Quotient) == 1 &&
                            count(Digit::Kind::Remainder) == 1 && digits[0].factor == digits[1].factor;
    if (!is_absent && !is_whole && !is_divided) {
      refuse(fmt::format("the layout must hold '{}' exactly once", axis.name),
             fmt::format("write `{0}`, or both `{0}/N` and `{0}%N`", axis.name));
    }
  }
}

Expr find_operand(const TileOp& op, const std::string& name) {
  std::vector<std::string> names;
  for (const Operand& operand : operands_of(op)) {
    if (operand.name == name) return operand.value;
    names.push_back(operand.name);
  }
  refuse(fmt::format("'{}' has no operand '{}'", op.name, name),
         names.empty() ? "it reads no tensor" : fmt::format("choose from {}", fmt::join(names, ", ")));
}

Buffer allocate(const Place& place, BufferNode node) {
  Buffer buffer = make_buffer(std::move(node));
  if (element_count(buffer) > kMostStagedElements)
    refuse(fmt::format("'{}' would be too large to address", buffer->name),
           "first split the operation, so that the buffer holds one part");
  place.block->locals.push_back(buffer);
  return buffer;
}

bool is_whole(const Reduction& reduction) {
  return reduction.first.op() == Op::Const && is_integer_constant(reduction.last, 1);
}

void check_early_reads(const Place& place, const Expr& operand) {
  const std::vector<Expr> loads = collect(operand, Op::Load);
  const auto reads_a_store = [&](const TouchPair& pair) {
    const bool is_copied = std::ranges::count(loads, pair.second().access) > 0;
    return both(bool_constant(pair.first().writes && is_copied), pair.is_in_order());
  };
  require_no_dependence(place, reads_a_store, "a copy would be stale",
                        "choose another operand, or first split by 1 the axes along which these iterations differ");
}

void check_delayed_stores(const Place& place) {
  const TileOp& op = place.op();
  if (loads_of(op, op.target->buffer).empty()) return;
  std::vector<Expr> indices;
  indices.reserve(op.axes.size());
  for (const Axis& axis : op.axes) indices.push_back(axis.index);
  // An accumulation's write stands for its read too.
  const auto reads_a_store = [&](const TouchPair& pair) {
    const bool flows = pair.first().writes && (!pair.second().writes || accumulation_of(op));
    return both(bool_constant(flows), pair.rises(indices));
  };
  require_no_dependence(place, reads_a_store, fmt::format("the stores of '{}' cannot wait", op.name),
                        "first split by 1 the axes along which these iterations differ");
}

void check_whole_reduction(const TileOp& op) {
  if (!op.reduction || op.atomic)
    refuse(fmt::format("'{}' reduces nothing", op.name),
           "choose an operation that `emit --stage loops` shows as `reduce` or `mma`");
  if (!is_whole(*op.reduction)) {
    refuse(fmt::format("a reduced axis of '{}' is already split", op.name), "move this step before that one");
  }
}

/// Points an operation at a new buffer over its unreduced axes, after `leading` if there is one. Gives the one that
/// takes over its target, whose value is the load of that buffer and whose reduction is the old one.
TileOp detach_target(const Place& place, const std::string& name, const Axis* leading) {
  TileOp& op = place.op();
  Staging staging{.filler = {.name = name, .target = op.target, .value = op.target, .reduction = op.reduction},
                  .buffer = {.name = name, .type = op.value.type()}};
  TileOp& rest = staging.filler;
  ExprMap<Expr> renewed;
  const auto add = [&](const Axis& axis, AxisKind kind) {
    rest.axes.push_back(twin_of(axis, kind));
    renewed[axis.index] = rest.axes.back().index;
    staging.add_dimension(capacity_of(axis), axis.index, rest.axes.back().index);
  };
  if (leading != nullptr) add(*leading, AxisKind::Reduce);
  for (Axis& axis : op.axes) {
    if (axis.kind == AxisKind::Reduce) continue;
    add(sized_axis(op, axis.name), axis.kind);
    axis.kind = AxisKind::Parallel;
  }
  // Rows a power of two apart would fall in the same few sets of the cache.
  if (std::vector<Expr>& shape = staging.buffer.shape; shape.size() > 1) {
    const int64_t line = kCacheLineBytes / bytes_of(staging.buffer.type);
    if (as_integer(shape.back()).value_or(1) % (16 * line) == 0) shape.back() = simplify(shape.back() + line);
  }
  const Buffer buffer = allocate(place, staging.buffer);
  substitute_in(rest, renewed);
  rest.value = load(buffer, staging.read);
  rest.streams = std::exchange(op.streams, false);
  op.target = load(buffer, staging.written);
  if (!op.reduction) return rest;
  op.reduction = plain_reduction(op.reduction->kind, buffer->type);
  op.reduction->factor_type = rest.reduction->factor_type;
  return rest;
}

}  // namespace

bool is_window_of(const TileOp& op, const Expr& operand, const Digit& window) {
  return open_window(op, operand, window).has_value();
}

void cache_read(TileProgram& program, const std::string& op_name, const std::string& operand_name,
                const std::string& name, StagedForm form) {
  std::vector<Digit>& layout = form.layout;
  const Place place = find_op(program, op_name);
  TileOp& op = place.op();
  const Expr operand = find_operand(op, operand_name);
  // Without an ordered axis, a point reads no element that another writes.
  if (!ordered_indices(op.axes).empty() && reads(operand, op.target->buffer)) check_early_reads(place, operand);
  if (layout.empty()) {
    for (const Axis& axis : op.axes) {
      if (uses(operand, axis.index)) layout.push_back({.axis = axis.name});
    }
  }
  check_layout(op, operand, layout);
  // The copy would read even when the operation is empty.
  for (const Axis& axis : op.axes) sized_axis(op, axis.name);

  const Expr stored = form.type ? narrowed_operand(op, operand, *form.type) : operand;
  if (!stored) {
    refuse(fmt::format("'{}' would change if it were stored as {}", operand_name, name_of(*form.type)),
           "leave `type` out, or name the type that the operand was cast from");
  }
  Staging staging{.filler = {.name = name, .value = stored}, .buffer = {.name = name, .type = stored.type()}};
  for (const Digit& digit : layout) add_digit(staging, op, digit);
  if (std::vector<Expr>& shape = staging.buffer.shape; !shape.empty()) {
    const int64_t granule = ceil_div(form.row_alignment, bytes_of(stored.type()));
    shape.back() = simplify(floor_div(shape.back() + (granule - 1), granule) * granule);
  }
  const Buffer buffer = allocate(place, staging.buffer);
  staging.filler.target = load(buffer, staging.written);
  op.value = substitute(op.value, {{operand, cast(operand.type(), load(buffer, staging.read))}});
  place.insert(0, std::move(staging.filler));
}

bool can_carry_partials(const TileOp& op) {
  return op.target.type() == op.value.type() && !reads(op.reduction->finish, op.target->buffer);
}

bool only_adds_terms(const TileOp& op) {
  return is_integer_constant(op.reduction->first, 0) && op.reduction->finish == op.reduction->total;
}

void cache_write(TileProgram& program, const std::string& op_name, const std::string& name) {
  const Place place = find_op(program, op_name);
  if (place.op().atomic)
    refuse(fmt::format("'{}' updates its target atomically", op_name), "use `privatize`, which gives it a copy");
  if (!place.op().reduction) check_delayed_stores(place);
  TileOp rest = detach_target(place, name, nullptr);
  // The copy of one turn of a split reduction still has to add the earlier turns.
  if (rest.reduction && is_whole(*rest.reduction)) {
    const Reduction old = *std::exchange(rest.reduction, std::nullopt);
    const Expr total =
        is_integer_constant(old.first, 1) ? rest.value : call(combiner_of(old.kind), {rest.target, rest.value});
    rest.value = substitute(old.finish, {{old.total, total}});
  }
  place.insert(1, std::move(rest));
}

void factor(TileProgram& program, const AxisName& axis_name, int64_t size, const std::string& name) {
  const Place place = find_op(program, axis_name.op);
  TileOp& op = place.op();
  check_whole_reduction(op);
  const size_t position = find_axis(op, axis_name.axis);
  const Axis whole = op.axes[position];
  if (whole.kind != AxisKind::Reduce || !is_steady(whole)) {
    refuse(fmt::format("{}.{} is not a reduced axis with a constant extent", op.name, whole.name),
           "choose a reduced axis that has not been split");
  }
  const std::string loop_name = name + "_parts";
  if (is_statement_name(program, loop_name) || std::ranges::find(op.axes, loop_name, &Axis::name) != op.axes.end()) {
    refuse(fmt::format("the name '{}' is taken", loop_name), "choose another name");
  }
  const int64_t extent = whole.largest_extent();
  size = std::min(size, extent);
  const Axis part = make_axis(loop_name, floor_div(whole.extent - 1, size) + 1, AxisKind::Parallel);
  TileOp rest = detach_target(place, name, &part);

  TileLoop loop{
      .name = loop_name, .index = part.index, .begin = index_constant(0), .end = part.extent, .independent = true};
  Axis inner = part_of(whole, part.index * size, size);
  inner.origin = simplify(part.index * size);
  inner.whole = whole.is_constant() ? extent : 0;
  substitute_in(op, {{whole.index, part.index * size + inner.index}});
  op.axes[position] = std::move(inner);
  loop.body.statements.push_back({std::move(op)});
  place.statement().node = std::move(loop);
  place.insert(1, std::move(rest));
}

}  // namespace tw
