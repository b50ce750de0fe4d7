#include "gpu_samples.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/cuda/generate.h"

namespace tw {
namespace {

using enum ScalarType;

Buffer make_array(const std::string& name, ScalarType type, int64_t count, BufferRole role) {
  return make_buffer({.name = name, .type = type, .role = role, .shape = {index_constant(count)}});
}

bool takes(Op op, ScalarType type) {
  const bool is_bitwise = op == Op::Not || (op >= Op::And && op <= Op::Xor);
  if (is_half(type)) return false;
  if (type == Bool) return is_bitwise || is_comparison(op) || op == Op::Min || op == Op::Max;
  if (op == Op::DotPairs) return type == I32;
  if (is_bitwise || op == Op::Shl || op == Op::Shr) return is_integer(type);
  const bool is_real = (op >= Op::Floor && op <= Op::IsInf) || op == Op::Div || op == Op::Atan2 || op == Op::Fma;
  return !is_real || is_float(type);
}

/// What the printer spells in other ways once it knows more of the operands.
void add_bounded_formulas(const Expr& a, const Expr& b, std::vector<Expr>& formulas) {
  const ScalarType type = a.type();
  const auto number = [&](int64_t value) { return integer_constant(type, value); };
  const Expr natural = call(Op::And, {a, number(INT32_MAX)});
  const Expr small = call(Op::And, {b, number(63)});
  const Expr negative = call(Op::Not, {small}) - 1;
  const Expr word = cast(type, cast(I32, a));
  for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::FloorDiv, Op::Mod, Op::Shl, Op::Shr, Op::Or, Op::Min, Op::Lt}) {
    formulas.insert(formulas.end(), {call(op, {a, number(4)}), call(op, {word, number(7)}),
                                     call(op, {natural, small + 1}), call(op, {word, small})});
  }
  formulas.insert(formulas.end(), {call(Op::Neg, {word}), call(Op::Neg, {call(Op::Neg, {natural})}), word * negative,
                                   call(Op::FloorDiv, {word, number(-1)}), floor_mod(word, int64_t{1} << 40),
                                   floor_div(natural, int64_t{1} << 40), a - (b - a), call(Op::Shl, {small, number(3)}),
                                   call(Op::Shl, {small - 9, number(2)}), cast(type, cast(U8, cast(I16, a))),
                                   cast(type, cast(I16, cast(I8, a))), call(Op::Pow, {a, number(-3)}),
                                   maximum(a, constant(type, identity_of(ReduceKind::Max, type)))});
}

std::vector<Expr> formulas_of(const Expr& a, const Expr& b) {
  const ScalarType type = a.type();
  std::vector<Expr> formulas = {select(cast(Bool, b), a, b), select(cast(Bool, b), a, real_constant(type, -1.5))};
  for (const ScalarType other : all_types()) {
    formulas.push_back(cast(other, a));
    if (bytes_of(other) == bytes_of(type) && other != Bool && !is_float(type)) formulas.push_back(bitcast(other, a));
  }
  for (auto op = Op::Neg; op <= Op::DotPairs; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (!takes(op, type)) continue;
    const bool is_ternary = op == Op::MulAdd || op == Op::Fma;
    formulas.push_back(call(op, is_ternary      ? std::vector{a, b, a}
                                : op >= Op::Add ? std::vector{a, b}
                                                : std::vector{a}));
  }
  if (is_integer(type)) add_bounded_formulas(a, b, formulas);
  if (type == F32 || type == F64) {
    for (const double divisor : {std::numbers::sqrt2, -3.0, 0.25, 0.0, 1e-30}) {
      const Expr quotient = call(Op::Div, {a, real_constant(type, divisor)});
      formulas.insert(formulas.end(), {quotient, call(Op::Erf, {quotient}), call(Op::Exp, {quotient})});
    }
  }
  return formulas;
}

}  // namespace

GpuDescription chip(int capability) {
  return {.capability = capability, .shared_bytes = 64 * 1024L, .multiprocessor_shared_bytes = 100 * 1024L};
}

Buffer Sample::argument(const std::string& name, ScalarType type, int64_t count, BufferRole role, GpuArgument passing) {
  program_.memory.passing.push_back(passing);
  return program_.memory.arguments.emplace_back(make_array(name, type, count, role));
}

Buffer Sample::scratch(const std::string& name, ScalarType type, int64_t count, int64_t byte_offset) {
  Buffer buffer = make_array(name, type, count, BufferRole::Intermediate);
  program_.memory.scratch_offsets[buffer] = byte_offset;
  program_.memory.scratch_bytes = std::max(program_.memory.scratch_bytes, byte_offset + count * bytes_of(type));
  return buffer;
}

void Sample::kernel(const std::string& name, int64_t blocks, int threads,
                    const std::function<void(KernelBuilder&)>& body) {
  const Alignments alignments;
  KernelBuilder builder({.gpu = gpu_, .alignments = alignments}, name, blocks, threads);
  body(builder);
  program_.steps.push_back({program_.kernels.size()});
  program_.kernels.push_back(builder.finish_kernel());
}

std::string Sample::source() const { return generate_cuda(program_, gpu_).text; }

std::vector<ScalarType> all_types() { return {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64}; }

std::vector<Scalar> edge_values(ScalarType type) {
  std::vector<Scalar> values;
  const auto add = [&](Scalar value) {
    if (std::ranges::find(values, value.integer, &Scalar::integer) == values.end()) values.push_back(value);
  };
  if (is_float(type)) {
    // Those with two small terms are just past a tie of a half, which rounding by way of `f32` would miss.
    for (const double size : {0.0,
                              1.0,
                              0.5,
                              2.5,
                              3.0,
                              0.1,
                              88.5,
                              100.0,
                              255.5,
                              65520.0,
                              0x1p31,
                              0x1p32,
                              0x1p63,
                              0x1p64,
                              0x1p-24,
                              0x1.8p-126,
                              0x1p-133,
                              0x1p-149,
                              0x1p-1074,
                              3e38,
                              1e308,
                              1 + 0x1p-11 + 0x1p-40,
                              1 + 0x1p-8 + 0x1p-40,
                              std::numeric_limits<double>::infinity(),
                              std::nan("")}) {
      add(round_real(type, size));
      add(round_real(type, -size));
    }
    return values;
  }
  for (const int64_t size : {0L, 1L, 2L, 3L, 7L, 8L, 16L, 31L, 32L, 63L, 64L, 255L, 2049L, 65535L, 0x40400001L,
                             0x7FFFFFFFL, 0xFFFFFFFFL, 0x4040000000000001L}) {
    add(wrap_integer(type, size));
    add(wrap_integer(type, -size));
  }
  add(identity_of(ReduceKind::Min, type));
  add(identity_of(ReduceKind::Max, type));
  return values;
}

Table add_operations(Sample& sample, ScalarType type) {
  const auto count = static_cast<int64_t>(edge_values(type).size());
  Table table{.a = make_var("a", type), .b = make_var("b", type), .values = sample.argument("values", type, count)};
  sample.kernel(std::string(name_of(type)), count, static_cast<int>(count), [&](KernelBuilder& builder) {
    builder.add({LaneLet{.var = table.a, .value = element(table.values, builder.block())}});
    builder.add({LaneLet{.var = table.b, .value = element(table.values, builder.thread())}});
    const Expr pair = builder.let(builder.block() * count + builder.thread(), "pair");
    const auto store = [&](const Expr& formula, const Expr& value) {
      table.formulas.emplace_back(formula, sample.result("Y", formula.type(), count * count));
      builder.store(element(table.formulas.back().second, pair), value);
    };
    for (const Expr& formula : formulas_of(table.a, table.b)) {
      store(formula, builder.evaluate(formula));
      // The printer also takes the operations that `evaluate` would have made formulas of.
      const Op op = formula.op();
      if (op == Op::Sigmoid || op == Op::Tan || op == Op::Erf || op == Op::Pow) store(formula, formula);
    }
  });
  return table;
}

std::vector<AtomicCase> add_atomics(Sample& sample) {
  std::vector<AtomicCase> cases;
  const auto update = [&](KernelBuilder& builder, ReduceKind kind, ScalarType type, ScalarType term_type, int width) {
    const Buffer totals = sample.argument("totals", type, kAtomicColumns, BufferRole::InOut);
    const Buffer terms = sample.argument("terms", term_type, kAtomicThreads * kAtomicColumns);
    const Expr column = builder.thread() * width;
    LaneAtomic atomic{.kind = kind, .to = element(totals, column)};
    for (int i = 0; i < width; ++i)
      atomic.values.push_back(element(terms, builder.block() * kAtomicColumns + column + i));
    builder.add({std::move(atomic)});
    cases.push_back({.kind = kind, .totals = totals, .terms = terms});
  };
  sample.kernel("pairs", kAtomicThreads, kAtomicColumns / 2, [&](KernelBuilder& builder) {
    for (const ScalarType type : all_types()) {
      for (const ReduceKind kind : {ReduceKind::Sum, ReduceKind::Prod, ReduceKind::Min, ReduceKind::Max}) {
        update(builder, kind, type, type, 2);
      }
    }
  });
  sample.kernel("fours", kAtomicThreads, kAtomicColumns / 4, [&](KernelBuilder& builder) {
    update(builder, ReduceKind::Sum, F32, F32, 4);
    for (const auto& [type, term_type] : {std::pair(F16, F32), {BF16, F32}, {F32, F64}, {I32, I64}, {I16, I32}}) {
      update(builder, ReduceKind::Sum, type, term_type, 4);
    }
  });
  return cases;
}

std::vector<std::pair<Buffer, Buffer>> add_exchanges(Sample& sample) {
  std::vector<std::pair<Buffer, Buffer>> pairs;
  sample.kernel("exchanges", 1, kWarpThreads, [&](KernelBuilder& builder) {
    for (const ScalarType type : all_types()) {
      const Buffer input = sample.argument("X", type, kWarpThreads);
      pairs.emplace_back(input, sample.result("Y", type, kWarpThreads));
      const Var other = make_var("other", type);
      builder.add({LaneExchange{.var = other, .value = element(input, builder.thread()), .mask = 5}});
      builder.store(element(pairs.back().second, builder.thread()), other);
    }
  });
  return pairs;
}

Buffer add_hostile_names(Sample& sample) {
  const std::vector<std::string> names = {"float",
                                          "float_",
                                          "threadIdx",
                                          "blockIdx",
                                          "thread",
                                          "NULL",
                                          "EOF",
                                          "M_PI",
                                          "errno",
                                          "linux",
                                          "__LINE__",
                                          "_Bool",
                                          "i32",
                                          "DEVICE",
                                          "t1",
                                          "t",
                                          "größe",
                                          "行列",
                                          "α",
                                          "u03b1",
                                          "",
                                          "1st",
                                          "a b*/\n\\",
                                          "expf",
                                          "main",
                                          "atomicAdd",
                                          "minimum",
                                          "tw_special",
                                          "shared_memory",
                                          "old",
                                          "I",
                                          "failure",
                                          "stdin",
                                          "NAN",
                                          "typeof",
                                          "Bytes",
                                          "wrapping_add",
                                          std::string(5000, 'n')};
  Buffer total = sample.result("total", I32, 1);
  sample.kernel("main*/\n\\é", 1, 1, [&](KernelBuilder& builder) {
    builder.kernel().tensors = names;
    const Var sum = builder.make_register(integer_constant(I32, 0), "int");
    for (const std::string& name : names) {
      const Buffer tensor = sample.argument(name, I32, 2);
      builder.repeat(name, index_constant(2), [&](const Expr& turn) {
        const Expr term = builder.let(element(tensor, turn), name);
        builder.assign(sum, sum + minimum(term, cast(I32, builder.thread() + 1000)));
      });
    }
    builder.store(element(total, index_constant(0)), sum);
  });
  return total;
}

}  // namespace tw
