#include "lower/gpu/matrix/tensor_map.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/operand_forms.h"
#include "tile/tile_demand.h"

namespace tw {
namespace {

// The limits of `cuTensorMapEncodeTiled` and `cuTensorMapEncodeIm2col`.
constexpr size_t kHighestRank = 5;
constexpr int64_t kLargestByteStride = (int64_t{1} << 40) - 1;
constexpr int64_t kLargestExtent = INT32_MAX / 2;
constexpr int64_t kLargestWindowStride = 8;
constexpr int kWindowBits = 16;  // that the corners, and the taps, of all dimensions share

struct FoundMap {
  Buffer tensor;
  int64_t byte_offset = 0;
  TensorMapShape shape;
  ptx::BoxPosition corner;

  /// Fails for a stride that TMA cannot take.
  bool add_dimension(int64_t extent, int64_t stride, const Expr& coordinate) {
    const bool is_first = shape.extents.empty();
    if (extent < 1 || extent > kLargestExtent || stride < 1 || stride > kLargestByteStride / shape.element_bytes)
      return false;
    if (is_first ? stride != 1 : stride * shape.element_bytes % kGpuVectorBytes != 0) return false;
    if (!is_first) shape.byte_strides.push_back(stride * shape.element_bytes);
    shape.extents.push_back(extent);
    corner.coordinates.push_back(simplify(coordinate));
    return shape.extents.size() <= kHighestRank;
  }
};

/// Whether a tile reaches past its own extent only where the whole axis ends, so that the map's extent clips it.
bool ends_with_the_axis(const Axis& axis, int64_t tile_extent) {
  const LinearForm origin = linear_form(axis.origin);
  const auto is_whole = [&](const LinearForm::Term& term) { return term.coefficient % tile_extent == 0; };
  return axis.whole > 0 && origin.constant == 0 && std::ranges::all_of(origin.terms, is_whole);
}

std::optional<FoundMap> start_map(const KernelBuilder& builder, const MatrixOp& op, const Expr& access,
                                  const BoxShape& box) {
  const auto alignment = builder.context().alignments.find(access->buffer);
  const bool is_aligned = alignment == builder.context().alignments.end() || alignment->second >= kGpuVectorBytes;
  const auto is_loaded = [](const Expr& subscript) { return contains(subscript, Op::Load); };
  if (!is_aligned || box.rows > kLongestBoxSide || std::ranges::any_of(access->operands, is_loaded) ||
      !ends_with_the_axis(*op.axes[0], box.tile[0]) || !ends_with_the_axis(*op.axes[1], box.tile[1])) {
    return std::nullopt;
  }
  const int element_bytes = bytes_of(access.type());
  return FoundMap{.tensor = access->buffer,
                  .shape = {.element_bytes = element_bytes,
                            .box = {static_cast<int>(box.row_bytes / element_bytes), static_cast<int>(box.rows)},
                            .swizzle_bytes = box.row_bytes > kGpuVectorBytes ? static_cast<int>(box.row_bytes) : 0}};
}

/// Whatever else moves the access, such as a batch, becomes a dimension of which a box has one point.
std::optional<FoundMap> find_tiled(FoundMap map, const MatrixOp& op, const Expr& access) {
  Expr rest = element_offset(access);
  for (const Axis* axis : {op.axes[1], op.axes[0]}) {
    const int64_t stride = stride_in(rest, axis->index).value_or(0);
    // A lone row has been folded out of the subscripts, and any pitch will do for it.
    const bool is_lone_row = axis == op.axes[0] && axis->whole == 1;
    const int64_t pitch = is_lone_row ? round_up(op.axes[1]->whole, kGpuVectorBytes) : stride;
    if (!map.add_dimension(axis->whole, pitch, axis->origin)) return std::nullopt;
    rest = rest - (axis->origin + axis->index) * stride;
  }
  const LinearForm others = linear_form(simplify(rest));
  for (const auto& [atom, stride] : others.terms) {
    if (!atom->range.within(0, kLargestExtent) || !map.add_dimension(atom->range.highest + 1, stride, atom))
      return std::nullopt;
    map.shape.box.push_back(1);
  }
  map.byte_offset = others.constant * map.shape.element_bytes;
  return map.byte_offset % kGpuVectorBytes == 0 ? std::optional(map) : std::nullopt;
}

/// Whether a condition holds wherever `slack` is not negative. It may have been multiplied out of a division.
bool follows_from(const Expr& condition, const Expr& slack) {
  if (condition == simplify(less_equal(index_constant(0), slack))) return true;
  if (condition.op() != Op::Le || condition[0].type() != ScalarType::I64) return false;
  const Expr margin = condition[1] - condition[0];
  const auto is_at_least = [&](const Expr& bound) { return simplify(margin - bound)->range.lowest >= 0; };
  return std::ranges::any_of(linear_form(slack).terms, [&](const LinearForm::Term& term) {
    const auto& [atom, coefficient] = term;
    const int64_t scale = linear_form(margin).coefficient_of(atom) / coefficient;
    if (scale > 0 && is_at_least(slack * scale)) return true;
    const int64_t divisor = atom.op() == Op::FloorDiv ? as_integer(atom[1]).value_or(0) : 0;
    if (divisor <= 0 || std::abs(coefficient) != 1) return false;
    // c * (x // c) lies between x - c + 1 and x.
    return is_at_least((slack - atom * coefficient) * divisor + atom[0] * coefficient +
                       (coefficient < 0 ? divisor - 1 : 0));
  });
}

/// Finds the rows of a copy to be the pixels of a sliding window over images, and its columns their channels.
class WindowFinder {
 public:
  WindowFinder(const MatrixOp& copy, const GuardedLoad& load)
      : pixels_(*copy.axes[0]), channels_(*copy.axes[1]), load_(load), extents_(extents_of(load.access->buffer)) {}

  std::optional<FoundMap> find(FoundMap map, int64_t tile_columns) {
    const size_t rank = extents_.size();
    if (rank < 3 || rank > kHighestRank || channels_.whole % tile_columns != 0 || !is_guarded_by_bounds(load_.guard)) {
      return std::nullopt;
    }
    const std::vector<int64_t> strides = strides_of(load_.access->buffer);
    const Expr channel = simplify(load_.access[rank - 1] - channels_.index);
    const LinearForm first_channel = linear_form(channel);
    const auto is_aligned = [&](int64_t elements) { return elements * map.shape.element_bytes % kGpuVectorBytes == 0; };
    if (varies(channel) || !is_aligned(first_channel.constant) ||
        !std::ranges::all_of(first_channel.terms, is_aligned, &LinearForm::Term::coefficient) ||
        !map.add_dimension(extents_.back(), strides.back(), channel)) {
      return std::nullopt;
    }
    for (size_t dimension = rank - 2; dimension > 0; --dimension) {
      if (!add_window(map, dimension, strides[dimension])) return std::nullopt;
    }
    const Expr image = floor_div(pixel(), inner_pixels_);
    const bool follows = is_integer_constant(simplify(load_.access[0] - in_range(image)), 0);
    if (!follows || !map.add_dimension(extents_[0], strides[0], at_corner(image))) return std::nullopt;
    return map;
  }

 private:
  [[nodiscard]] Expr pixel() const { return pixels_.origin + pixels_.index; }
  [[nodiscard]] Expr at_corner(const Expr& expr) const {
    return substitute_and_simplify(expr, {{pixels_.index, index_constant(0)}});
  }
  /// A digit of the pixel's number that is 0 for every real pixel has been folded out of the subscripts.
  [[nodiscard]] Expr in_range(const Expr& digit) const {
    return inner_pixels_ == pixels_.whole ? index_constant(0) : digit;
  }

  [[nodiscard]] bool varies(const Expr& expr) const {
    const auto moves_it = [&](const Var& var) { return uses(expr, var); };
    return uses(expr, channels_.index) || std::ranges::any_of(free_vars(pixel()), moves_it);
  }

  /// The subscripts were proven in range under the guard. So if it holds wherever they are, TMA's zeros are its zeros.
  [[nodiscard]] bool is_guarded_by_bounds(const Expr& guard) const {
    if (guard.op() == Op::And) return is_guarded_by_bounds(guard[0]) && is_guarded_by_bounds(guard[1]);
    for (size_t dimension = 0; dimension < extents_.size(); ++dimension) {
      const Expr& subscript = load_.access[dimension];
      if (follows_from(guard, subscript) || follows_from(guard, index_constant(extents_[dimension] - 1) - subscript))
        return true;
    }
    return is_integer_constant(guard, 1);
  }

  bool add_window(FoundMap& map, size_t dimension, int64_t memory_stride) {
    const int64_t left = pixels_.whole / inner_pixels_;
    for (int64_t positions = std::min(left, extents_[dimension] + corner_limit()); positions >= 1; --positions) {
      if (left % positions != 0) continue;
      const Expr quotient = floor_div(pixel(), inner_pixels_);
      // The outermost digit of a fused axis has no remainder taken.
      for (const Expr& position : {floor_mod(quotient, positions), positions == left ? quotient : index_constant(0)}) {
        if (positions > 1 && position.op() == Op::Const) continue;
        for (int64_t stride = 1; stride <= kLargestWindowStride; ++stride) {
          const Expr tap = simplify(load_.access[dimension] - position * stride);
          if (varies(tap)) continue;
          const Expr start = at_corner(floor_mod(quotient, positions)) * stride + tap->range.lowest;
          inner_pixels_ *= positions;
          return add_taps(map, tap, (positions - 1) * stride - (extents_[dimension] - 1), stride) &&
                 map.add_dimension(extents_[dimension], memory_stride, start);
        }
      }
    }
    return false;
  }

  [[nodiscard]] int64_t corner_limit() const { return int64_t{1} << (kWindowBits / (extents_.size() - 2) - 1); }

  /// `overhang` is how much further past the image the last window starts than the first one does.
  bool add_taps(FoundMap& map, const Expr& tap, int64_t overhang, int64_t stride) const {
    const int64_t limit = corner_limit();
    const int64_t lower = tap->range.lowest;
    if (!tap->range.within(-limit, limit - 1) || lower + overhang < -limit || lower + overhang >= limit) return false;
    map.shape.windows.push_back({.lower_corner = static_cast<int>(lower),
                                 .upper_corner = static_cast<int>(lower + overhang),
                                 .stride = static_cast<int>(stride)});
    map.corner.taps.push_back(simplify(tap - lower));
    return true;
  }

  const Axis& pixels_;
  const Axis& channels_;
  const GuardedLoad& load_;
  std::vector<int64_t> extents_;
  int64_t inner_pixels_ = 1;  // in the dimensions found so far
};

std::optional<MappedMatrix> add_map(KernelBuilder& builder, std::optional<FoundMap> map) {
  if (!map) return std::nullopt;
  map->corner.map = make_var(map->tensor->name + "_map", ScalarType::U64);
  builder.kernel().tensor_maps.push_back(
      {.address = map->corner.map, .tensor = map->tensor, .byte_offset = map->byte_offset, .shape = map->shape});
  return MappedMatrix{.corner = map->corner};
}

}  // namespace

ptx::BoxPosition MappedMatrix::box_at(const MatrixPoint& point) const {
  ptx::BoxPosition position = corner;
  position.coordinates[0] = position.coordinates[0] + point[1];
  position.coordinates[1] = position.coordinates[1] + point[0];
  return position;
}

std::optional<MappedOperand> map_operand(KernelBuilder& builder, const StagedOperand& operand, bool allows_windows) {
  const MatrixOp& copy = operand.copy;
  const BoxShape box{.tile = operand.extents, .rows = operand.extents[0], .row_bytes = operand.layout.panel_bytes};
  const std::optional<GuardedLoad> load = as_guarded_load(copy.op->value);
  const std::optional<FoundMap> map = load ? start_map(builder, copy, load->access, box) : std::nullopt;
  if (!map) return std::nullopt;
  std::optional<FoundMap> found =
      is_integer_constant(load->guard, 1) ? find_tiled(*map, copy, load->access) : std::nullopt;
  if (!found && allows_windows) found = WindowFinder(copy, *load).find(*map, box.tile[1]);
  const std::optional<MappedMatrix> matrix = add_map(builder, std::move(found));
  return matrix ? std::optional(MappedOperand{.operand = &operand, .matrix = *matrix}) : std::nullopt;
}

std::optional<MappedMatrix> map_target(KernelBuilder& builder, const MatrixOp& op, const BoxShape& box) {
  const Expr& target = op.op->target;
  // A store clips its columns only in units of 16 bytes.
  if (op.axes[1]->whole * bytes_of(target.type()) % kGpuVectorBytes != 0) return std::nullopt;
  const std::optional<FoundMap> map = start_map(builder, op, target, box);
  return add_map(builder, map ? find_tiled(*map, op, target) : std::nullopt);
}

void load_boxes(KernelBuilder& builder, const std::vector<MappedOperand>& operands, const Expr& stage,
                const ExprMap<Expr>& bindings, const Expr& barrier) {
  int64_t bytes = 0;
  for (const MappedOperand& mapped : operands) {
    bytes += span_along(mapped.operand->layout.layout, HardwareAxis::Memory) * bytes_of(mapped.operand->type());
  }
  ptx::arrive_expecting(builder, barrier, bytes);
  for (const MappedOperand& mapped : operands) {
    const StagedOperand& operand = *mapped.operand;
    const int64_t width = operand.layout.panel_bytes / bytes_of(operand.type());
    builder.unrolled("panel", operand.extents[1] / width, [&](const Expr& panel) {
      const MatrixPoint point = {index_constant(0), panel * width};
      ptx::BoxPosition box = mapped.matrix.box_at(point);
      for (std::vector<Expr>* numbers : {&box.coordinates, &box.taps}) {
        for (Expr& number : *numbers) number = substitute(number, bindings);
      }
      ptx::load_box(builder, operand.offset(stage, point) * bytes_of(operand.type()) + operand.byte_offset, box,
                    barrier);
    });
  }
}

}  // namespace tw
