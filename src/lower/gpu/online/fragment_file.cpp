#include "lower/gpu/online/fragment_file.h"

#include <algorithm>
#include <numbers>

#include "expr/simplify.h"
#include "lower/gpu/matrix/ptx.h"
#include "lower/gpu/online/postpone_factors.h"
#include "tile/access.h"
#include "tile/neutral_element.h"

namespace tw {
namespace {

// A thread has two neighbouring columns of two rows, in each block of 16 rows by 8 columns. Its registers run through
// those four, then through the blocks of a row, and then down. A fragment with no columns has a register for each row.
constexpr int64_t kRun = 2;
constexpr int64_t kBlockRegisters = 4;
constexpr int kThreadsOfARow = 4;

/// Beside a larger fragment there is no room for what is loaded ahead.
constexpr int64_t kMostFetched = 64;

/// `x * c - s * c` in one rounding is off by half an ulp of `s * c`. Up to this `s`, that is far less than the error of
/// a 16-bit weight.
constexpr double kLargestFoldedShift = 512;

Expr real(double value) { return real_constant(ScalarType::F32, value); }

Expr row_of_register(int64_t columns, const Expr& number) {
  if (columns == 0) return number;
  return simplify(floor_div(number, columns / 2) * 2 + floor_mod(floor_div(number, kRun), 2));
}

/// Whether all that a turn does to a value of each row is to multiply it, and to add sums along the row to it.
bool is_plain_sum(const Buffer& sum, const std::vector<FragmentStep>& steps) {
  const auto adds = [&](const FragmentStep& step) {
    return step.target == sum && step.reduction && step.reduction->kind == ReduceKind::Sum &&
           is_integer_constant(step.reduction->first, 0) && step.reduction->finish == step.reduction->total &&
           !reads(step.value, sum);
  };
  const auto allows = [&](const FragmentStep& step) {
    const Expr& value = step.value;
    if (step.reduction && reads(step.reduction->finish, sum)) return false;
    if (step.target != sum) return !reads(value, sum) && !step.repair;
    return step.reduction
               ? adds(step)
               : value.op() == Op::Mul && value[0].op() == Op::Load && value[0]->buffer == sum && !reads(value[1], sum);
  };
  return std::ranges::any_of(steps, adds) && std::ranges::all_of(steps, allows);
}

/// The weights are rounded to 16 bits, so a reciprocal will do for a constant divisor.
Expr without_divisions(const Expr& expr) {
  return rewrite(expr, [](const Expr& part) {
    const auto [value, factor] = part.op() == Op::Div ? without_factor(part) : ScaledValue{.value = part};
    return value == part ? part : value * real(factor);
  });
}

Expr at_point(const FragmentStep& step, const Expr& expr, const MatrixPoint& point) {
  // A point past an extent must not read global memory there. What it computes is never used.
  const bool may_stray = contains(expr, Op::Load);
  MatrixPoint inside = point;
  const MatrixOp op{.axes = {step.row, step.column}};
  for (size_t i = 0; i < inside.size() && may_stray; ++i) {
    if (op.axes.at(i) != nullptr) inside.at(i) = minimum(point.at(i), op.axes.at(i)->extent - 1);
  }
  return op.at(expr, inside);
}

/// One of an array's elements. Registers have no addresses, so each is a candidate.
Expr pick(KernelBuilder& builder, const Buffer& array, const Expr& number) {
  const Var picked = builder.make_register(element(array, index_constant(0)), "picked");
  builder.unrolled("candidate", element_count(array), [&](const Expr& candidate) {
    builder.assign(picked, select(equal(candidate, number), element(array, candidate), picked));
  });
  return picked;
}

}  // namespace

FragmentFile::FragmentFile(KernelBuilder& builder, const OnlineLaunch& launch, Expr thread)
    : builder_(builder), launch_(launch), thread_(std::move(thread)) {
  const auto allocate = [&](const Buffer& fragment, bool packs) {
    if (arrays_.contains(fragment)) return;
    const int64_t columns = launch.fragments.at(fragment).columns;
    arrays_[fragment] = builder.registers(fragment->name, packs ? ScalarType::U32 : fragment->type,
                                          count_registers(columns) / (packs ? kRun : 1));
    runs_.try_emplace(columns, count_registers(columns) / kRun, kRun);
    if (columns == 0 && is_plain_sum(fragment, launch.steps)) divided_sums_.push_back(fragment);
  };
  for (const auto* products : {&launch.early, &launch.late}) {
    for (const OnlineProduct& product : *products) allocate(product.totals, false);
  }
  for (const auto* steps : {&launch.before, &launch.steps, &launch.after}) {
    for (const FragmentStep& step : *steps) {
      allocate(step.target, step.packs);
      runs_.try_emplace(step.columns(), count_registers(step.columns()) / kRun, kRun);
    }
  }
}

GpuTile FragmentFile::tile_with(int64_t columns) const {
  GpuTile tile = launch_.demand.tile;
  tile.block.n = tile.warp.n = columns;
  return tile;
}

int64_t FragmentFile::count_registers(int64_t columns) const {
  const GpuTile& tile = launch_.demand.tile;
  return tile.warp.m / tile.instruction.m * std::max<int64_t>(columns / 2, 2);
}

Accumulators FragmentFile::totals_of(const Buffer& fragment) const {
  return {.layout = accumulator_layout(tile_with(launch_.fragments.at(fragment).columns), bytes_of(fragment->type)),
          .registers = arrays_.at(fragment),
          .thread = thread_};
}

MatrixPoint FragmentFile::point_of(int64_t columns, const Expr& number) const {
  const Layout layout = accumulator_layout(tile_with(std::max<int64_t>(columns, 8)), bytes_of(ScalarType::F32));
  return point_at(layout, thread_, columns == 0 ? number * kRun : number);
}

Expr FragmentFile::has_column(const FragmentStep& step, const InnerForm& form, const Expr& number) const {
  if (form.has_all_columns) return bool_constant(true);
  return simplify(less(point_of(step.columns(), number)[1], step.column->extent));
}

void FragmentFile::for_each_register(int64_t columns, const std::function<void(const Expr&)>& body) {
  builder_.unrolled(columns == 0 ? "row" : "number", count_registers(columns), body);
}

Expr FragmentFile::fetch_key(const FragmentStep& step, const Expr& access) const {
  const MatrixOp op{.axes = {step.row, step.column}};
  return op.at(access, point_of(step.columns(), runs_.at(step.columns()).position()));
}

std::vector<Expr> FragmentFile::fetchable_loads(const FragmentStep& step) const {
  if (step.column == nullptr || contains(step.value, Op::Reduce) || count_registers(step.columns()) > kMostFetched)
    return {};
  ExprMap<Expr> anywhere;
  for (const Axis* axis : {step.row, step.column}) {
    if (axis->whole > 0)
      anywhere[axis->index] =
          make_var(axis->name, ScalarType::I64, {.lowest = 0, .highest = axis->whole - 1}) - axis->origin;
  }
  std::vector<Expr> loads = collect(step.value, Op::Load);
  std::erase_if(loads, [&](const Expr& access) {
    const auto is_loaded = [](const Expr& subscript) { return contains(subscript, Op::Load); };
    return is_fragment(access) || !uses(access, step.column->index) ||
           std::ranges::any_of(access->operands, is_loaded) ||
           !(always_evaluates(step.value, access) || is_always_in_range(substitute_and_simplify(access, anywhere)));
  });
  return loads;
}

void FragmentFile::fetch(std::span<const FragmentStep> steps) {
  fetched_.clear();
  for (const FragmentStep& step : steps) {
    for (const Expr& access : fetchable_loads(step)) {
      const Expr key = fetch_key(step, access);
      if (fetched_.contains(key)) continue;
      const Runs& runs = runs_.at(step.columns());
      // What differs only along the columns is there for the rows past the end too.
      const MatrixOp op{.axes = {uses(access, step.row->index) ? step.row : nullptr, step.column}};
      Fetched fetched{.values = {builder_, runs, key, op.covers(point_of(step.columns(), runs.position()), runs.lane)},
                      .unpacked = builder_.registers(access->buffer->name + "_part", access.type(), runs.slots * kRun)};
      fetched.values.fetch({}, bool_constant(true));
      fetched_.emplace(key, std::move(fetched));
    }
  }
}

void FragmentFile::unpack(const FragmentStep& step) {
  for (const Expr& access : fetchable_loads(step)) {
    Fetched& fetched = fetched_.at(fetch_key(step, access));
    builder_.unrolled("slot", runs_.at(step.columns()).slots, [&](const Expr& slot) {
      fetched.values.compute({}, bool_constant(true), slot, fetched.unpacked, slot * kRun, false);
    });
  }
}

Expr FragmentFile::place(const FragmentStep& step, const Expr& expr, int64_t columns, const Expr& number) const {
  ExprMap<Expr> held;
  for (const Expr& access : collect(expr, Op::Load)) {
    if (is_fragment(access)) {
      const bool has_columns = launch_.fragments.at(access->buffer).columns > 0;
      held[access] = element(arrays_.at(access->buffer), has_columns ? number : row_of_register(columns, number));
    } else if (const auto found = columns > 0 ? fetched_.find(fetch_key(step, access)) : fetched_.end();
               found != fetched_.end() && std::ranges::count(fetchable_loads(step), access) > 0) {
      held[access] = element(found->second.unpacked, number);
    }
  }
  return at_point(step, substitute(expr, held), point_of(columns, number));
}

Expr FragmentFile::compute(const FragmentStep& step, const Expr& expr, int64_t columns, const Expr& number) {
  return builder_.evaluate(place(step, is_in_loop_ ? without_divisions(expr) : expr, columns, number));
}

void FragmentFile::run(std::span<const FragmentStep> steps) {
  for (const FragmentStep& step : steps) {
    unpack(step);
    const InnerForm inner = inner_form(step);
    builder_.branch(inner.premise, [&] { run(step, inner); }, [&] { run(step, {.value = step.value}); });
    if (step.repair) repair(step);
  }
}

void FragmentFile::run(const FragmentStep& step, const InnerForm& form) {
  if (step.reduction) {
    reduce(step, form);
  } else if (step.packs) {
    pack(step, form);
  } else if (!run_exponential(step, form.value)) {
    for_each_register(step.columns(), [&](const Expr& number) {
      builder_.store(element(arrays_.at(step.target), number), compute(step, form.value, step.columns(), number));
    });
  }
}

/// `exp((x - shift) * k)`, with a shift for each row, takes one multiply-add and the hardware's power of two.
bool FragmentFile::run_exponential(const FragmentStep& step, const Expr& value) {
  if (!is_in_loop_ || step.column == nullptr || value.op() != Op::Exp || value.type() != ScalarType::F32) return false;
  const ScaledValue gap = without_factor(value[0]);
  if (gap.value.op() != Op::Sub || uses(gap.value[1], step.column->index)) return false;
  const ScaledValue score = without_factor(gap.value[0]);
  const double to_base_two = gap.factor * std::numbers::log2e;
  const int64_t columns = step.columns();
  const Buffer& results = arrays_.at(step.target);
  const Buffer shifts = builder_.registers("shifts", ScalarType::F32, count_registers(0));
  const auto shift_of = [&](const Expr& number) { return element(shifts, row_of_register(columns, number)); };

  const Var is_small = builder_.make_register(bool_constant(true), "is_small");
  for_each_register(0, [&](const Expr& row) {
    builder_.store(element(shifts, row), compute(step, gap.value[1], 0, row));
    builder_.assign(is_small, both(is_small, less_equal(call(Op::Abs, {element(shifts, row)}),
                                                        real(kLargestFoldedShift / gap.factor))));
  });
  for_each_register(columns, [&](const Expr& number) {
    builder_.store(element(results, number), compute(step, score.value, columns, number));
  });
  const Var gain = builder_.make_register(real(score.factor * to_base_two), "gain");
  builder_.branch(negation(is_small), [&] {
    for_each_register(columns, [&](const Expr& number) {
      builder_.store(element(results, number), element(results, number) * real(score.factor) - shift_of(number));
    });
    for_each_register(0, [&](const Expr& row) { builder_.store(element(shifts, row), real(0)); });
    builder_.assign(gain, real(to_base_two));
  });
  for_each_register(columns, [&](const Expr& number) {
    const Expr result = element(results, number);
    ptx::power_of_two(builder_, result, call(Op::MulAdd, {result, gain, shift_of(number) * real(-to_base_two)}));
  });
  return true;
}

Expr FragmentFile::across_row(ReduceKind kind, Expr value) {
  for (int mask = 1; mask < kThreadsOfARow; mask *= 2) {
    const Var other = make_var("other", value.type());
    builder_.add({LaneExchange{.var = other, .value = value, .mask = mask}});
    value = builder_.let(call(combiner_of(kind), {value, other}));
  }
  return value;
}

void FragmentFile::reduce(const FragmentStep& step, const InnerForm& form) {
  const Reduction& reduction = *step.reduction;
  const ScalarType type = step.value.type();
  const int64_t columns = step.columns();
  const Expr neutral = neutral_element(reduction.kind, type);
  const auto combine = [&](const Expr& a, const Expr& b) { return call(combiner_of(reduction.kind), {a, b}); };
  // Each column of a run has a total of its own, which halves the chains of dependent instructions.
  const Buffer parts = builder_.registers(step.target->name + "_parts", type, count_registers(0) * kRun);
  for_each_register(columns, [&](const Expr& number) {
    const Expr part = element(parts, row_of_register(columns, number) * kRun + floor_mod(number, kRun));
    const Expr term = builder_.let(
        simplify(select(has_column(step, form, number), compute(step, form.value, columns, number), neutral)));
    builder_.branch(
        less(floor_mod(number, columns / 2), index_constant(kBlockRegisters)), [&] { builder_.store(part, term); },
        [&] { builder_.store(part, combine(part, term)); });
  });
  const bool is_divided = is_in_loop_ && std::ranges::count(divided_sums_, step.target) > 0;
  for_each_register(0, [&](const Expr& row) {
    const Expr target = element(arrays_.at(step.target), row);
    Expr total = builder_.let(combine(element(parts, row * kRun), element(parts, row * kRun + 1)));
    if (!is_divided) total = across_row(reduction.kind, total);
    if (is_integer_constant(reduction.first, 0)) total = builder_.let(combine(target, total));
    builder_.store(target, compute(step, substitute(reduction.finish, {{reduction.total, total}}), 0, row));
  });
}

void FragmentFile::pack(const FragmentStep& step, const InnerForm& form) {
  const int64_t columns = step.columns();
  builder_.unrolled("pair", count_registers(columns) / kRun, [&](const Expr& pair) {
    const auto weight = [&](const Expr& number) {
      return builder_.let(
          simplify(select(has_column(step, form, number), compute(step, form.value, columns, number), real(0))));
    };
    const Expr low = weight(simplify(pair * kRun));
    const Expr high = weight(simplify(pair * kRun + 1));
    ptx::round_pair(builder_, step.target->type, element(arrays_.at(step.target), pair), low, high);
  });
}

/// The code for this is long, so there is one copy of it, in a loop over the registers.
void FragmentFile::repair(const FragmentStep& step) {
  const int64_t columns = step.columns();
  const Buffer& values = arrays_.at(step.target);
  const Var has_nan = builder_.make_register(bool_constant(false), "has_nan");
  for_each_register(columns, [&](const Expr& number) {
    builder_.assign(has_nan, either(has_nan, call(Op::IsNan, {element(values, number)})));
  });
  const auto mend = [&](const Expr& number) {
    const MatrixPoint point = point_of(columns, number);
    const Expr is_real = both(less(point[0], step.row->extent), less(point[1], step.column->extent));
    const Expr old = pick(builder_, values, number);
    builder_.branch(both(call(Op::IsNan, {old}), simplify(is_real)), [&] {
      ExprMap<Expr> held;
      for (const Expr& access : collect(step.repair, Op::Load)) {
        if (!is_fragment(access)) continue;
        const bool has_columns = launch_.fragments.at(access->buffer).columns > 0;
        held[access] =
            pick(builder_, arrays_.at(access->buffer), has_columns ? number : row_of_register(columns, number));
      }
      const MatrixOp op{.axes = {step.row, step.column}};
      const Expr mended = builder_.let(builder_.evaluate(op.at(substitute(step.repair, held), point)), "mended");
      for_each_register(columns, [&](const Expr& candidate) {
        builder_.store(element(values, candidate),
                       select(equal(candidate, number), mended, element(values, candidate)));
      });
    });
  };
  builder_.branch(has_nan, [&] {
    builder_.rarely([&] { builder_.repeat("broken", index_constant(element_count(values)), mend); });
  });
}

void FragmentFile::divide_sums() {
  is_in_loop_ = true;
  const Expr is_first = simplify(equal(floor_mod(thread_, kThreadsOfARow), index_constant(0)));
  for (const Buffer& sum : divided_sums_) {
    for_each_register(0, [&](const Expr& row) {
      const Expr part = element(arrays_.at(sum), row);
      builder_.store(part, select(is_first, part, integer_constant(sum->type, 0)));
    });
  }
}

void FragmentFile::gather_sums() {
  is_in_loop_ = false;
  for (const Buffer& sum : divided_sums_) {
    for_each_register(0, [&](const Expr& row) {
      const Expr part = element(arrays_.at(sum), row);
      builder_.store(part, across_row(ReduceKind::Sum, builder_.let(part)));
    });
  }
}

void FragmentFile::store_rows(const FragmentStore& store) {
  const MatrixOp& op = store.op;
  const Expr is_first = equal(floor_mod(thread_, kThreadsOfARow), index_constant(0));
  for_each_register(0, [&](const Expr& row) {
    const MatrixPoint point = point_of(0, row);
    builder_.branch(simplify(both(is_first, less(point[0], op.axes[0]->extent))), [&] {
      const Expr value = substitute(op.op->value, {{store.fragment, element(arrays_.at(store.fragment->buffer), row)}});
      builder_.store(op.at(op.op->target, point), builder_.evaluate(value));
    });
  });
}

}  // namespace tw
