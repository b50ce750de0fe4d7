#include "lower/ascend/tile_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "expr/simplify.h"
#include "lower/ascend/formulas.h"
#include "lower/ascend/tile_copies.h"
#include "lower/ascend/vector_unit.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw::ascend {
namespace {

using enum ScalarType;

/// A shared part is walked once for each path to it, so larger ones get tiles of their own.
constexpr int64_t kLargestScalarTree = 256;

bool is_true(const Expr& guard) { return is_integer_constant(guard, 1); }
bool is_constant(const Expr& expr) { return expr.op() == Op::Const; }
Expr guard_for(const Expr& expr, const Expr& guard) {
  return is_true(guard) || is_safe_without_guards(expr) ? bool_constant(true) : guard;
}

/// `simplify` would also fold an index that has one value, and with it the shape of what is held.
Expr fold_constants(const Expr& formula) {
  return rewrite(formula, [](const Expr& node) {
    if (node.op() == Op::Select && is_constant(node[0])) return node[is_true(node[0]) ? 1 : 2];
    return node.op() >= Op::Cast && std::ranges::all_of(node->operands, is_constant) ? simplify(node) : node;
  });
}

const char* conversion(ScalarType type, ScalarType source) {
  if (source == F32) return type == F16 ? "vconv_f322f16" : type == I32 ? "vconv_f322s32z" : nullptr;
  if (type == F32) return source == F16 ? "vconv_f162f32" : source == I32 ? "vconv_s322f32" : nullptr;
  if (type == F16) return source == I8 ? "vconv_s82f16" : source == U8 ? "vconv_u82f16" : nullptr;
  return nullptr;
}

/// A choice between the two sides of a comparison as their maximum or minimum, or nothing.
Expr as_extreme(const Expr& choice) {
  const Expr& condition = choice[0];
  if (choice.type() != F32 || condition.op() != Op::Lt) return {};
  if (condition[0] == choice[1] && condition[1] == choice[2]) return minimum(choice[1], choice[2]);
  return condition[0] == choice[2] && condition[1] == choice[1] ? maximum(choice[1], choice[2]) : Expr();
}

}  // namespace

TileValues::TileValues(CoreBuilder& builder, const Span& rows, const Span& columns, int64_t granule)
    : builder_(builder),
      shape_{rows, columns, round_up(columns.most(), granule)},
      granule_(granule),
      held_(std::make_shared<HeldTiles>()) {
  if (shape_.pitch <= kMostTileElements / rows.most()) return;
  fail(Code::Resources, fmt::format("it has {} rows of {} elements, and an instruction covers {} elements", rows.most(),
                                    shape_.pitch, kMostTileElements));
}

TileValues::TileValues(TileValues& tile, const Span& along)
    : TileValues(tile.builder_, whole_span(make_index("row", 1)), along, tile.granule_) {
  is_line_ = true;
  held_ = tile.held_;
}

TileValues& TileValues::row_line() {
  if (!row_line_) row_line_.reset(new TileValues(*this, shape_.rows));
  return *row_line_;
}

Expr TileValues::hold(const Buffer& tile, const Expr& guard, SourceLoc loc) {
  // With no extent it is never known to be in range, so whatever reads it keeps the guard.
  const Expr extent = index_constant(is_true(guard) ? INT64_MAX : 0);
  const Buffer name = make_buffer({.name = tile->name, .type = tile->type, .shape = {extent, extent}});
  held_->emplace(name, Held{tile, shape_});
  return load(name, {shape_.rows.index, shape_.columns.index}, loc);
}

TileValues& TileValues::owner_of(const Expr& expr, const Expr& guard) {
  const auto varies_along = [&](const Span& span) { return uses(expr, span.index) || uses(guard, span.index); };
  if (is_line_ || is_constant(expr)) return *this;
  if (!varies_along(shape_.columns)) return row_line();
  if (shape_.rows.most() == 1 || varies_along(shape_.rows)) return *this;
  if (!column_line_) column_line_.reset(new TileValues(*this, shape_.columns));
  return *column_line_;
}

Expr TileValues::operand(const Expr& expr, const Expr& guard) {
  if (is_constant(expr) || (expr.op() == Op::Load && held_->contains(expr->buffer))) return expr;
  const Expr own = guard_for(expr, guard);
  TileValues& owner = owner_of(expr, own);
  return owner.hold(owner.evaluate(expr, own), own, place_of(expr));
}

Expr TileValues::for_scalar_unit(const Expr& expr, const Expr& guard) {
  const auto is_real = [](const Expr& part) { return is_float(part.type()); };
  const bool stays = expr.op() != Op::Load && !is_real(expr) && std::ranges::none_of(expr->operands, is_real) &&
                     (expr.op() != Op::Select || is_index_arithmetic(expr));
  return stays && expr->tree_size <= kLargestScalarTree ? with_held_operands(expr, guard) : operand(expr, guard);
}

Expr TileValues::with_held_operands(const Expr& node, const Expr& guard) {
  if (node->operands.empty()) return node;
  std::vector<Expr> operands = node->operands;
  for (Expr& each : operands) each = for_scalar_unit(each, guard);
  return with_operands(node, std::move(operands));
}

Expr TileValues::offset_of(const Expr& access, const Expr& guard) {
  return element_offset(with_held_operands(access, guard));
}

Expr TileValues::scalar_at(const Expr& expr, const Expr& row, const Expr& column) {
  const auto read_held = [this](const Expr& access) {
    const auto& [tile, shape] = held_->at(access->buffer);
    return builder_.element(tile, (access[0] - shape.rows.origin) * shape.pitch + access[1] - shape.columns.origin);
  };
  return ScalarCode(builder_, read_held).value(shape_.at(expr, row, column));
}

void TileValues::each_element(const Expr& guard, const std::function<void(const Expr&, const Expr&)>& body) {
  builder_.each(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
    builder_.each(shape_.columns.index->name, shape_.columns.count, [&](const Expr& column) {
      builder_.when(shape_.at(guard, row, column), [&] { body(row, column); });
    });
  });
}

Buffer TileValues::evaluate(const Expr& expr, const Expr& guard) {
  const Expr own = guard_for(expr, guard);
  const Expr key = is_true(own) ? expr : select(own, expr, expr);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  Buffer tile = compute(expr, own);
  return known_[key] = std::move(tile);
}

Buffer TileValues::compute(const Expr& node, const Expr& guard) {
  if (is_constant(node) && bytes_of(node.type()) <= 4) {
    Buffer tile = allocate("", node.type());
    duplicate(builder_, tile, node, shape_.elements());
    return tile;
  }
  if (node.op() == Op::Load && held_->contains(node->buffer)) {
    const Held& held = held_->at(node->buffer);
    if (held.shape.rows.index == shape_.rows.index && held.shape.columns.index == shape_.columns.index)
      return held.tile;
    TileValues& line = owner_of(node, bool_constant(true));
    return &line == this ? by_scalar_unit(node, guard) : spread(line, node, guard);
  }
  if (TileValues& line = owner_of(node, guard); &line != this) return spread(line, node, guard);
  if (node.op() == Op::Load) return load_tile(*this, node, guard);
  if (node.op() == Op::Select) return choose(node, guard);
  if (node.op() == Op::Bitcast) return builder_.view(evaluate(node[0], guard), node.type());
  if (node.op() >= Op::Cast) {
    if (Buffer tile = node.op() == Op::Cast ? convert(node, guard) : by_instruction(node, guard)) return tile;
    if (Buffer tile = by_formula(node, guard)) return tile;
  }
  return by_scalar_unit(with_held_operands(node, guard), guard);
}

Buffer TileValues::spread(TileValues& line, const Expr& expr, const Expr& guard) {
  const Buffer source = line.evaluate(expr, guard);
  const bool is_along_rows = &line == row_line_.get();
  if (!has_aligned_rows(expr.type()) || (is_along_rows && uses(guard, shape_.columns.index)))
    return by_scalar_unit(line.hold(source, guard), guard);
  Buffer tile = allocate("", expr.type());
  const Expr zero = index_constant(0);
  builder_.each(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
    if (!is_along_rows) {
      builder_.issue("copy_ubuf_to_ubuf", Pipe::V,
                     {to(tile, row * shape_.pitch), from(source), 0, 1, shape_.pitch / block_of(expr.type()), 0, 0});
      return;
    }
    builder_.when(shape_.at(guard, row, zero), [&] {
      fill(builder_, tile, row * shape_.pitch, zero, shape_.columns.count, builder_.element(source, row));
    });
  });
  return tile;
}

Buffer TileValues::choose(const Expr& node, const Expr& guard) {
  if (const Expr extreme = as_extreme(node)) return evaluate(extreme, guard);
  const Expr& condition = node[0];
  const bool is_on_indices = is_index_arithmetic(condition);
  const auto taken = [&](size_t side) { return side == 1 ? condition : negation(condition); };
  const auto branch = [&](size_t side) { return is_on_indices ? simplify(both(guard, taken(side))) : guard; };
  for (size_t side = 1; side <= 2 && is_on_indices && has_aligned_rows(node.type()); ++side) {
    const ColumnBounds bounds = bounds_of(taken(side), shape_.columns.index);
    if (is_constant(node[3 - side]) && bounds.is_exact)
      return pad(evaluate(node[side], branch(side)), bounds, node[3 - side]);
  }
  if (is_index_arithmetic(node)) return by_scalar_unit(node, guard);
  if (node.type() == F16 && !is_on_indices)
    return evaluate(fold_constants(cast(F16, select(condition, cast(F32, node[1]), cast(F32, node[2])))), guard);
  const auto side = [&](size_t number) {
    return is_constant(node[number]) ? node[number] : hold(evaluate(node[number], branch(number)), branch(number));
  };
  const Expr if_true = side(1);
  const Expr if_false = side(2);
  if (bytes_of(node.type()) == 4) return evaluate(fold_constants(blend(mask_of(condition), if_true, if_false)), guard);
  return by_scalar_unit(select(for_scalar_unit(condition, guard), if_true, if_false), guard);
}

Buffer TileValues::pad(const Buffer& tile, const ColumnBounds& bounds, const Expr& constant) {
  Buffer padded = allocate("", tile->type);
  builder_.issue("copy_ubuf_to_ubuf", Pipe::V,
                 {to(padded), from(tile), 0, 1, shape_.elements() / block_of(tile->type), 0, 0});
  const Expr zero = index_constant(0);
  const auto fill_rows = [&](bool is_start) {
    builder_.each(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
      const auto [begin, end] = columns_within(bounds, shape_, row);
      const Expr kept = select(shape_.at(bounds.row_condition, row, zero), end, zero);
      fill(builder_, padded, row * shape_.pitch, is_start ? zero : kept, is_start ? begin : shape_.columns.count,
           constant);
    });
  };
  if (bounds.end || !is_true(bounds.row_condition)) fill_rows(false);
  if (bounds.begin) fill_rows(true);
  return padded;
}

Buffer TileValues::issue(const std::string& name, ScalarType type, ScalarType lane_type,
                         const std::vector<Buffer>& sources, const Expr& scalar) {
  Buffer tile = allocate("", type);
  std::vector<Operand> operands = {to(builder_.view(tile, lane_type))};
  for (const Buffer& source : sources)
    operands.push_back(from(type == lane_type ? source : builder_.view(source, lane_type)));
  if (scalar) operands.emplace_back(scalar);
  lanewise(builder_, name, std::move(operands), shape_.elements() * bytes_of(type) / bytes_of(lane_type));
  return tile;
}

Buffer TileValues::by_instruction(const Expr& node, const Expr& guard) {
  const Op op = node.op();
  const ScalarType type = node.type();
  if (type == F32 && node->operands.size() == 2) {
    const size_t fixed = (op == Op::Add || op == Op::Mul) && is_constant(node[0]) ? 0 : 1;
    const double value = is_constant(node[fixed]) ? node[fixed]->value.real() : NAN;
    int exponent = 0;
    const bool has_exact_inverse = std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 126;
    const bool adds = op == Op::Add || op == Op::Sub;
    if (!std::isnan(value) && (adds || op == Op::Mul || (op == Op::Div && has_exact_inverse))) {
      return issue(adds ? "vadds" : "vmuls", type, type, {evaluate(node[1 - fixed], guard)},
                   real_constant(F32, op == Op::Sub   ? -value
                                      : op == Op::Div ? 1 / value
                                                      : value));
    }
  }
  const char* name = vector_instruction(op);
  const bool is_on_bits = op == Op::And || op == Op::Or || op == Op::Not;
  const ScalarType lane_type = is_on_bits ? U16 : type == U32 && op >= Op::Add && op <= Op::Mul ? I32 : type;
  const bool fits =
      is_on_bits ? bytes_of(type) == 2 || bytes_of(type) == 4 : name != nullptr && builder_.chip().has(name, lane_type);
  if (!fits) return {};
  std::vector<Buffer> sources;
  sources.reserve(node->operands.size());
  for (const Expr& each : node->operands) sources.push_back(evaluate(each, guard));
  return issue(name, type, lane_type, sources);
}

Buffer TileValues::convert(const Expr& node, const Expr& guard) {
  const ScalarType type = node.type();
  const ScalarType source = node[0].type();
  if (type == I32 && conversion(F16, source) != nullptr && source != F32)
    return issue("vconv_f162s32r", type, type, {evaluate(cast(F16, node[0]), guard)});
  const char* name = conversion(type, source);
  return name != nullptr && builder_.chip().has(name, source) ? issue(name, type, type, {evaluate(node[0], guard)})
                                                              : Buffer();
}

Buffer TileValues::by_formula(const Expr& node, const Expr& guard) {
  // On variables a formula stays small, and none is evaluated if there turns out to be none.
  std::vector<Expr> stand_ins = node->operands;
  for (Expr& each : stand_ins) each = is_constant(each) ? each : make_var("operand", each.type(), each->range);
  ExprMap<Expr> values;
  const auto estimate = [&](const char* name, const Expr& argument) {
    Var var = make_var(name, F32);
    values[var] = argument;
    return var;
  };
  Expr formula;
  try {
    formula = compose(with_operands(node, stand_ins), builder_.chip(), estimate);
  } catch (const Error&) {
    // The node itself knows its place in the source.
    compose(node, builder_.chip(), estimate);
    throw;
  }
  if (!formula) return {};
  ExprMap<Expr> actual;
  for (size_t position = 0; position < stand_ins.size(); ++position) {
    if (!is_constant(stand_ins[position])) actual[stand_ins[position]] = node[position];
  }
  for (const auto& [var, argument] : values) {
    const Expr given = substitute(fold_constants(argument), actual);
    const Expr own = guard_for(given, guard);
    TileValues& owner = owner_of(given, own);
    actual[var] = owner.hold(owner.issue(var->name, F32, F32, {owner.evaluate(given, own)}), own);
  }
  return evaluate(substitute(fold_constants(formula), actual), guard);
}

Buffer TileValues::by_scalar_unit(const Expr& held, const Expr& guard) {
  Buffer tile = allocate("", held.type());
  each_element(guard, [&](const Expr& row, const Expr& column) {
    builder_.set_element(tile, row * shape_.pitch + column, scalar_at(held, row, column));
  });
  return tile;
}

bool suits_tiles(const Expr& expr) {
  if (contains(expr, Op::Reduce)) return false;
  const auto has_no_stand_in = [](const Expr& check) { return is_integer_constant(check[1], 0); };
  const auto hides_a_guard = [](const Expr& choice) {
    const bool says_nothing_of_indices = is_comparison(choice[0].op()) && contains(choice[0], Op::Load);
    return !is_index_arithmetic(choice[0]) &&
           std::ranges::any_of(std::array{choice[1], choice[2]}, [&](const Expr& side) {
             return contains(side, Op::Checked) || (!says_nothing_of_indices && !is_safe_without_guards(side));
           });
  };
  return std::ranges::none_of(collect(expr, Op::Checked), has_no_stand_in) &&
         std::ranges::none_of(collect(expr, Op::Select), hides_a_guard);
}

int64_t granule_of(const std::vector<Expr>& expressions) {
  const auto is_of_bytes = [](const Expr& access) { return bytes_of(access.type()) == 1; };
  const auto has_bytes = [&](const Expr& expr) { return std::ranges::any_of(collect(expr, Op::Load), is_of_bytes); };
  return block_of(std::ranges::any_of(expressions, has_bytes) ? I8 : F16);
}

}  // namespace tw::ascend
