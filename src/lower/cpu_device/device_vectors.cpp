#include "lower/cpu_device/device_vectors.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "expr/simplify.h"
#include "lower/cpu_device/plain_vector_ops.h"
#include "lower/lane_builder.h"

namespace tw {
namespace {

constexpr int kWidestVector = 16;

/// A value as vectors of one width, lowest lanes first.
using Parts = std::vector<Expr>;

std::vector<int> run_of(int first, int count) {
  std::vector<int> picks(static_cast<size_t>(count));
  std::iota(picks.begin(), picks.end(), first);
  return picks;
}

Expr vector_of(std::vector<Expr> scalars) {
  std::vector<int> picks = run_of(0, static_cast<int>(scalars.size()));
  return shuffle(std::move(scalars), std::move(picks));
}

bool is_vector_of_scalars(const Expr& vector) { return vector.op() == Op::Shuffle && vector[0].lanes() == 1; }

/// Whether it uses no variable and no memory, as the mask of a tail whose size is known.
bool is_known(const Expr& expr) { return !contains(expr, Op::Var) && !contains(expr, Op::Read); }

class VectorFitter {
 public:
  explicit VectorFitter(const BufferHomes& homes) : homes_(homes) {}

  LaneBlock run(const LaneBlock& body) {
    fit(body);
    return builder_.finish();
  }

 private:
  void fit(const LaneBlock& block) {
    for (const LaneStatement& statement : block) {
      fitted_ = {};
      names_ = {};
      std::visit([this](const auto& node) { this->fit(node); }, statement.node);
    }
  }

  void fit(const LaneLet& let) {
    const Parts values = parts_of(let.value);
    const Parts vars = parts_of(let.var);
    for (size_t i = 0; i < vars.size(); ++i) builder_.add({LaneLet{.var = vars[i], .value = values[i]}});
  }

  void fit(const LaneAssign& assign) {
    Parts values = parts_of(assign.value);
    const Parts vars = parts_of(assign.var);
    // A later part may read the register's earlier ones.
    if (values.size() > 1)
      std::ranges::transform(values, values.begin(), [&](auto& part) { return builder_.let(part); });
    for (size_t i = 0; i < vars.size(); ++i) builder_.assign(vars[i], values[i]);
  }

  void fit(const LaneWrite& write) {
    const bool is_mask = write.buffer->type == ScalarType::Bool && write.value.lanes() > 1;
    if (write.offset.lanes() > 1) {
      const Parts values = all_named(parts_of(write.value));
      const Parts offsets = all_named(parts_of(write.offset));
      for (int lane = 0; lane < write.lanes; ++lane) store(write, lane_of(offsets, lane), lane_of(values, lane));
      return;
    }
    const Expr first = scalar(write.offset);
    Parts values = parts_of(is_mask ? cast(ScalarType::U8, write.value) : write.value);
    const int width = values.front().lanes();
    if (write.lanes != width) values = all_named(values);
    const Parts masks = write.mask ? parts_of(write.mask) : Parts(values.size());
    for (int done = 0; done < write.lanes;) {
      const int count = std::min(static_cast<int>(std::bit_floor(static_cast<unsigned>(write.lanes - done))), width);
      const Expr value = pick(values, run_of(done, count));
      store(write, moved(first, done), count == 1 ? cast(write.buffer->type, value) : value,
            masks[static_cast<size_t>(done / width)]);
      done += count;
    }
  }

  void store(const LaneWrite& write, const Expr& offset, const Expr& value, const Expr& mask = {}) {
    const auto [array, position] = home_of(write.buffer, offset);
    builder_.add({LaneWrite{.buffer = array,
                            .offset = position,
                            .value = value,
                            .lanes = value.lanes(),
                            .streams = write.streams && write.lanes == write.value.lanes(),
                            .mask = mask}});
  }

  void fit(const LanePrefetch& prefetch) {
    const auto [array, position] = home_of(prefetch.buffer, scalar(prefetch.offset));
    builder_.add({LanePrefetch{.buffer = array, .offset = position, .skips_first_cache = prefetch.skips_first_cache}});
  }

  void fit(const LaneFail& failure) { builder_.add({LaneFail{.site = failure.site, .value = scalar(failure.value)}}); }

  /// The schedule has unrolled what pays, so more would only take time to compile.
  void fit(const LaneLoop& loop) {
    const Expr begin = scalar(loop.begin);
    const Expr end = scalar(loop.end);
    builder_.rarely([&] { builder_.loop(loop.index, begin, end, [&] { fit(loop.body); }); });
  }

  void fit(const LaneBranch& branch) {
    builder_.branch(scalar(branch.condition), [&] { fit(branch.then_body); }, [&] { fit(branch.else_body); });
  }

  template <typename Other>
  void fit(const Other& statement) {
    builder_.add({statement});
  }

  Expr scalar(const Expr& expr) { return parts_of(expr).front(); }

  Parts parts_of(const Expr& expr) {
    if (expr.op() == Op::Var) return parts_of_var(expr);
    if (expr.op() == Op::Const) return {expr};
    if (const auto found = fitted_.find(expr); found != fitted_.end()) return found->second;
    const int width = std::min(expr.lanes(), kWidestVector);
    Parts parts;
    for (int first = 0; first < expr.lanes(); first += width) parts.push_back(part_of(expr, first, width));
    return fitted_[expr] = parts;
  }

  Parts parts_of_var(const Var& var) {
    if (var.lanes() <= kWidestVector) return {var};
    Parts& parts = wide_vars_[var];
    while (std::ssize(parts) * kWidestVector < var.lanes())
      parts.push_back(make_var(var->name, var.type(), var->range, kWidestVector));
    return parts;
  }

  /// The `width` lanes from `first` on.
  Expr part_of(const Expr& expr, int first, int width) {
    switch (expr.op()) {
      case Op::Broadcast: return broadcast(scalar(expr[0]), width);
      case Op::Ramp: return ramp(moved(scalar(expr[0]), first * *as_integer(expr[1])), *as_integer(expr[1]), width);
      case Op::Read: return part_of_read(expr, first, width);
      case Op::Shuffle: {
        Parts sources;
        for (const Expr& source : expr->operands) std::ranges::copy(parts_of(source), std::back_inserter(sources));
        return pick(sources, {expr->picks.begin() + first, expr->picks.begin() + first + width});
      }
      case Op::Any: {
        const Parts masks = parts_of(expr[0]);
        return any_lane(std::accumulate(masks.begin() + 1, masks.end(), masks.front(), either));
      }
      default: return part_of_elementwise(expr, first, width);
    }
  }

  Expr part_of_elementwise(const Expr& expr, int first, int width) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands)
      operands.push_back(parts_of(operand)[static_cast<size_t>(operand.lanes() == 1 ? 0 : first / width)]);
    Expr node = with_operands(expr, operands);
    if (width == 1) return node;
    const bool folds = is_known(node) && contains(node, Op::Ramp);
    if (Expr plain = folds ? Expr() : in_plain_vector_ops(node)) return plain;
    operands = all_named(operands);
    std::vector<Expr> results;
    for (int lane = 0; lane < width; ++lane) {
      std::vector<Expr> scalars = operands;
      for (Expr& operand : scalars) operand = operand.lanes() == 1 ? operand : lane_of({operand}, lane);
      const Expr result = with_operands(expr, std::move(scalars));
      results.push_back(folds ? simplify(result) : builder_.let(result));
    }
    return vector_of(std::move(results));
  }

  Expr part_of_read(const Expr& access, int first, int width) {
    const Buffer& buffer = access->buffer;
    const Expr mask = access->operands.size() > 1 ? parts_of(access[1])[static_cast<size_t>(first / width)] : Expr();
    if (access[0].lanes() == 1) {
      const auto [array, position] = home_of(buffer, moved(scalar(access[0]), first));
      Expr value = read(array, position, width, mask);
      if (width == 1 || buffer->type != ScalarType::Bool) return value;
      ExprNode bytes = *value.node();
      bytes.type = ScalarType::U8;
      return in_plain_vector_ops(cast(ScalarType::Bool, make_expr(std::move(bytes))));
    }
    const Parts offsets = all_named(parts_of(access[0]));
    std::vector<Expr> elements;
    for (int lane = 0; lane < width; ++lane) {
      const Expr is_on = mask ? lane_of({named(mask)}, lane) : bool_constant(true);
      const auto [array, position] = home_of(buffer, lane_of(offsets, first + lane));
      elements.push_back(is_integer_constant(is_on, 0) ? integer_constant(buffer->type, 0)
                                                       : read(array, position, 1, as_integer(is_on) ? Expr() : is_on));
    }
    return vector_of(std::move(elements));
  }

  /// Lanes of `sources`, which are laid end to end.
  Expr pick(const Parts& sources, std::vector<int> picks) {
    if (picks.size() == 1) return lane_of(sources, picks[0]);
    const int width = sources.front().lanes();
    if (picks[0] % width == 0 && picks == run_of(picks[0], width))
      return sources[static_cast<size_t>(picks[0] / width)];
    Parts used;
    for (int& lane : picks) {
      const Expr source = named(sources[static_cast<size_t>(lane / width)]);
      const auto position = static_cast<int>(std::ranges::find(used, source) - used.begin());
      if (position == std::ssize(used)) used.push_back(source);
      lane = position * width + lane % width;
    }
    return shuffle(std::move(used), std::move(picks));
  }

  Expr lane_of(const Parts& parts, int lane) {
    const int width = parts.front().lanes();
    Expr vector = named(parts[static_cast<size_t>(lane / width)]);
    lane %= width;
    if (width == 1) return vector;
    if (vector.op() == Op::Broadcast) return vector[0];
    if (vector.op() == Op::Ramp) return moved(vector[0], lane * *as_integer(vector[1]));
    if (is_vector_of_scalars(vector)) return vector[static_cast<size_t>(vector->picks[static_cast<size_t>(lane)])];
    return shuffle({vector}, {lane});
  }

  /// A value whose lanes cost nothing to take, and which later stores do not change.
  Expr named(const Expr& value) {
    const bool shows_lanes = value.op() == Op::Broadcast || value.op() == Op::Ramp || is_vector_of_scalars(value);
    if (value.op() == Op::Var || (shows_lanes && !contains(value, Op::Read))) return value;
    Expr& name = names_[value];
    if (!name) name = builder_.let(value);
    return name;
  }

  Parts all_named(Parts parts) {
    for (Expr& part : parts) part = named(part);
    return parts;
  }

  static Expr moved(const Expr& offset, int64_t distance) {
    if (distance == 0) return offset;
    if (offset.op() == Op::Add && offset[1].op() == Op::Const) return offset[0] + simplify(offset[1] + distance);
    return offset.op() == Op::Const ? simplify(offset + distance) : offset + distance;
  }

  [[nodiscard]] std::pair<Buffer, Expr> home_of(const Buffer& buffer, const Expr& offset) const {
    const auto found = homes_.find(buffer);
    if (found == homes_.end()) return {buffer, offset};
    return {found->second.array, found->second.first ? found->second.first + offset : offset};
  }

  const BufferHomes& homes_;
  LaneBuilder builder_;
  ExprMap<Parts> wide_vars_;

  // Of the statement at hand.
  ExprMap<Parts> fitted_;
  ExprMap<Expr> names_;
};

}  // namespace

LaneBlock fit_to_device(const LaneBlock& body, const BufferHomes& homes) { return VectorFitter(homes).run(body); }

}  // namespace tw
