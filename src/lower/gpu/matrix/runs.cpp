#include "lower/gpu/matrix/runs.h"

#include "expr/simplify.h"
#include "lower/gpu/matrix/ptx.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

constexpr int64_t kWordBytes = 4;

Expr zero_of(const Expr& expr) { return integer_constant(expr.type(), 0); }

/// A scalar may have been passed by value, and then has no address.
bool can_be_predicated(const Expr& source, const Var& lane, const Alignments& alignments) {
  return bytes_of(source.type()) <= kWordBytes && !contains(source, Op::Read) &&
         is_guarded_run(source, lane, 1, alignments) && !as_guarded_load(source)->access->operands.empty();
}

}  // namespace

Runs::Runs(int64_t slot_count, int64_t run_width)
    : slots(slot_count),
      width(run_width),
      slot(make_var("slot", ScalarType::I64, {.lowest = 0, .highest = slots - 1})),
      lane(make_var("lane", ScalarType::I64, {.lowest = 0, .highest = width - 1})) {}

Expr Runs::at(const Expr& expr, const Expr& slot_number, const Expr& lane_number) const {
  return substitute_and_simplify(expr, {{slot, slot_number}, {lane, lane_number}});
}

Expr Runs::at(const Expr& expr, const Expr& slot_number, int64_t lane_number) const {
  return at(expr, slot_number, index_constant(lane_number));
}

void move_run(KernelBuilder& builder, const Runs& runs, const Expr& slot, const Expr& to, const Expr& from,
              const Expr& valid, bool is_aligned) {
  const auto one_by_one = [&] {
    builder.unrolled("lane", runs.width, [&](const Expr& lane) {
      builder.branch(runs.at(valid, slot, lane),
                     [&] { builder.store(runs.at(to, slot, lane), builder.evaluate(runs.at(from, slot, lane))); });
    });
  };
  if (!is_aligned || runs.width == 1) {
    one_by_one();
    return;
  }
  builder.branch(
      runs.at(valid, slot, runs.width - 1),
      [&] { builder.copy(runs.at(to, slot, 0), runs.at(from, slot, 0), runs.width); },
      [&] {
        if (uses(valid, runs.lane)) one_by_one();
      });
}

RunValues::RunValues(KernelBuilder& builder, const Runs& runs, const Expr& value, Expr valid)
    : builder_(builder), runs_(runs), value_(value), valid_(std::move(valid)) {
  for (const Expr& expr : sources_of(value)) {
    const std::string name = as_guarded_load(expr)->access->buffer->name;
    Source source{.expr = expr, .width = uses(expr, runs.lane) ? runs.width : 1};
    const int64_t bytes = source.width * bytes_of(expr.type());
    if (source.width > 1 && bytes >= kWordBytes && bytes <= kGpuVectorBytes &&
        is_guarded_run(expr, runs.lane, source.width, builder.context().alignments)) {
      source.held = builder.registers(name + "_words", ScalarType::U32, runs.slots * words_of(source));
      source.unpacked = builder.registers(name + "_run", expr.type(), source.width);
    } else {
      source.is_widened =
          builder.context().gpu.has_warps() && can_be_predicated(expr, runs.lane, builder.context().alignments);
      source.held = builder.registers(name + "_values", source.is_widened ? ScalarType::U32 : expr.type(),
                                      runs.slots * source.width);
    }
    sources_.push_back(std::move(source));
  }
}

int64_t RunValues::words_of(const Source& source) { return source.width * bytes_of(source.expr.type()) / kWordBytes; }

void RunValues::fetch(const ExprMap<Expr>& bindings, const Expr& live) {
  const Expr valid = substitute_and_simplify(both(live, valid_), bindings);
  for (const Source& source : sources_) {
    const GuardedLoad load = *as_guarded_load(source.expr);
    const Expr access = substitute(load.access, bindings);
    const Expr is_read = simplify(select(valid, substitute(load.guard, bindings), bool_constant(false)));
    builder_.unrolled("slot", runs_.slots, [&](const Expr& slot) {
      if (source.unpacked) {
        fetch_packed(source, access, is_read, slot);
        return;
      }
      builder_.unrolled("lane", source.width, [&](const Expr& lane) {
        const Expr place = element(source.held, slot * source.width + lane);
        if (source.is_widened) {
          ptx::load_if(builder_, place, runs_.at(access, slot, lane), runs_.at(is_read, slot, lane));
        } else {
          builder_.store(place, builder_.evaluate(runs_.at(select(is_read, access, zero_of(access)), slot, lane)));
        }
      });
    });
  }
}

Expr RunValues::held_value(const Source& source) const {
  if (source.unpacked) return element(source.unpacked, runs_.lane);
  Expr held = element(source.held, source.width == 1 ? runs_.slot : runs_.position());
  if (!source.is_widened) return held;
  const ScalarType type = source.expr.type();
  return is_float(type) ? bitcast(type, cast(integer_type(bytes_of(type), false), held)) : cast(type, held);
}

void RunValues::fetch_packed(const Source& source, const Expr& expr, const Expr& valid, const Expr& slot) {
  const int64_t words = words_of(source);
  const Expr first = element(source.held, slot * words);
  const auto clear = [&] {
    builder_.unrolled("word", words, [&](const Expr& word) {
      builder_.store(element(source.held, slot * words + word), zero_of(first));
    });
  };
  const auto gather = [&] {
    builder_.unrolled("lane", source.width, [&](const Expr& lane) {
      builder_.store(element(source.unpacked, lane),
                     builder_.evaluate(runs_.at(select(valid, expr, zero_of(expr)), slot, lane)));
    });
    builder_.copy(first, element(source.unpacked, index_constant(0)), source.width);
  };
  builder_.branch(
      runs_.at(valid, slot, source.width - 1), [&] { builder_.copy(first, runs_.at(expr, slot, 0), source.width); },
      [&] {
        builder_.branch(uses(valid, runs_.lane) ? runs_.at(valid, slot, 0) : bool_constant(false), gather, clear);
      });
}

void RunValues::compute(const ExprMap<Expr>& bindings, const Expr& live, const Expr& slot, const Buffer& array,
                        const Expr& offset, bool pads) {
  ExprMap<Expr> held;
  for (const Source& source : sources_) {
    if (source.unpacked) {
      const Expr words = element(source.held, slot * words_of(source));
      if (source.expr == value_) {
        builder_.copy(element(array, offset), words, words_of(source));
        return;
      }
      builder_.copy(element(source.unpacked, index_constant(0)), words, words_of(source));
    }
    held[source.expr] = held_value(source);
  }
  Expr value = substitute(value_, held);
  const bool is_padded = held.contains(value_) && sources_.front().width == runs_.width;
  if ((pads && !is_padded) || contains(value, Op::Load) || contains(value, Op::Reduce)) {
    value = select(both(live, valid_), value, zero_of(value));
  }
  value = substitute(value, bindings);
  builder_.unrolled("lane", runs_.width, [&](const Expr& lane) {
    builder_.store(element(array, offset + lane), builder_.evaluate(runs_.at(value, slot, lane)));
  });
}

}  // namespace tw
