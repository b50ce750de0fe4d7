#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "codegen/cuda/generate.h"
#include "expr/print.h"
#include "gpu_samples.h"
#include "program/real_enclosure.h"
#include "sim/cuda/simulator.h"

namespace tw {
namespace {

using enum ScalarType;

/// Memory for a sample's arguments, which start as zeros, and its launches in the simulator.
class Simulation {
 public:
  explicit Simulation(const Sample& sample) : sample_(sample) {
    for (const Buffer& buffer : sample.program().memory.arguments) {
      memory_[buffer].resize(static_cast<size_t>(element_count(buffer) * bytes_of(buffer->type)));
    }
  }

  std::byte* at(const Buffer& buffer, size_t position) {
    return &memory_.at(buffer).at(position * static_cast<size_t>(bytes_of(buffer->type)));
  }
  Scalar get(const Buffer& buffer, size_t position) { return load_scalar(buffer->type, at(buffer, position)); }
  void set(const Buffer& buffer, size_t position, Scalar value) {
    store_scalar(buffer->type, at(buffer, position), value);
  }

  GpuFailure run() {
    const GpuSource source = generate_cuda(sample_.program(), sample_.gpu());
    const SimulatedModule module(source.text, sample_.gpu(), {});
    GpuFailure failure;
    std::vector<SimulatedRegion> regions = {{"failure", reinterpret_cast<std::byte*>(&failure), sizeof failure, true}};
    for (auto& [buffer, bytes] : memory_) {
      regions.push_back({buffer->name, bytes.data(), bytes.size(), buffer->role != BufferRole::Input});
    }
    for (const GpuLaunch& launch : source.plan.launches) {
      std::vector<void*> addresses(launch.parameters.size(), &failure);
      std::vector<void*> parameters(addresses.size());
      for (size_t i = 0; i < addresses.size(); ++i) {
        const auto [kind, position, bytes, tensor_bytes] = launch.parameters[i];
        if (kind != GpuParameter::Kind::Failure) {
          addresses[i] = at(sample_.program().memory.arguments.at(static_cast<size_t>(position)), 0);
        }
        parameters[i] = kind == GpuParameter::Kind::Value ? addresses[i] : static_cast<void*>(&addresses[i]);
      }
      module.launch({.function = launch.function,
                     .blocks = launch.blocks,
                     .threads = launch.threads,
                     .shared_bytes = launch.shared_bytes,
                     .parameters = parameters,
                     .regions = regions});
    }
    return failure;
  }

 private:
  const Sample& sample_;
  std::map<Buffer, std::vector<std::byte>> memory_;
};

Scalar meaning_of(const Expr& expr, const ExprMap<Scalar>& variables) {
  if (expr.op() == Op::Const) return expr->value;
  if (expr.op() == Op::Var) return variables.at(expr);
  std::array<Scalar, 3> operands{};
  for (size_t i = 0; i < expr->operands.size(); ++i) operands.at(i) = meaning_of(expr[i], variables);
  if (expr.op() == Op::Select) return operands[0].integer != 0 ? operands[1] : operands[2];
  if (expr.op() == Op::Cast) return cast_scalar(expr.type(), expr[0].type(), operands[0]);
  if (expr.op() == Op::Bitcast) return bitcast_scalar(expr.type(), expr[0].type(), operands[0]);
  return apply(expr.op(), expr[0].type(), operands[0], operands[1], operands[2]);
}

bool is_same(ScalarType type, Scalar a, Scalar b) {
  return a.integer == b.integer || (is_float(type) && std::isnan(a.real()) && std::isnan(b.real()));
}

bool is_allowed(const Expr& formula, Scalar got, Scalar expected) {
  const Op op = formula.op();
  const ScalarType type = formula.type();
  const bool is_real_function = (op >= Op::Rsqrt && op <= Op::Sigmoid) || op == Op::Pow || op == Op::Atan2;
  return is_same(type, got, expected) ||
         (is_float(type) && is_real_function && std::signbit(got.real()) == std::signbit(expected.real()) &&
          std::fabs(got.real() - expected.real()) <= 4 * ulp_at(type, expected.real()) &&
          std::isfinite(expected.real()));
}

std::string text_of(ScalarType type, Scalar value) { return to_string(constant(type, value)); }

void check_operations(int capability, const std::vector<ScalarType>& types) {
  Sample sample(capability);
  std::vector<Table> tables(types.size());
  std::ranges::transform(types, tables.begin(), [&](ScalarType type) { return add_operations(sample, type); });
  Simulation simulation(sample);
  for (const Table& table : tables) {
    const std::vector<Scalar> values = edge_values(table.a.type());
    for (size_t i = 0; i < values.size(); ++i) simulation.set(table.values, i, values[i]);
    if (table.a.type() == Bool) *simulation.at(table.values, 1) = std::byte{0x82};
  }
  simulation.run();
  for (const Table& table : tables) {
    const ScalarType type = table.a.type();
    const std::vector<Scalar> values = edge_values(type);
    for (const auto& [formula, results] : table.formulas) {
      for (size_t pair = 0; pair < values.size() * values.size(); ++pair) {
        const Scalar a = values[pair / values.size()];
        const Scalar b = values[pair % values.size()];
        const Scalar expected = meaning_of(formula, {{table.a, a}, {table.b, b}});
        const Scalar got = simulation.get(results, pair);
        const bool is_clean = formula.type() != Bool || *simulation.at(results, pair) <= std::byte{1};
        if (is_clean && is_allowed(formula, got, expected)) continue;
        ADD_FAILURE() << to_string(formula) << " of " << name_of(type) << " " << text_of(type, a) << ", "
                      << text_of(type, b) << " is " << text_of(formula.type(), got) << ", not "
                      << text_of(formula.type(), expected);
        break;
      }
    }
  }
}

TEST(CudaMeaning, EveryOperationKeepsTheLanguagesRules) { check_operations(90, all_types()); }

TEST(CudaMeaning, SoDoTheFormsForTheOldestChip) { check_operations(75, {F32, I64}); }

TEST(CudaMeaning, SigmoidIsWithinFourUlpsEverywhere) {
  constexpr size_t kCount = 1 << 15;
  Sample sample(80);
  const Buffer x = sample.argument("X", F32, kCount);
  const Buffer y = sample.result("Y", F32, kCount);
  sample.kernel("Y", 1, 32, [&](KernelBuilder& builder) {
    builder.repeat("i", index_constant(kCount / 32), [&](const Expr& i) {
      const Expr at = i * 32 + builder.thread();
      builder.store(element(y, at), builder.evaluate(call(Op::Sigmoid, {element(x, at)})));
    });
  });
  Simulation simulation(sample);
  for (size_t i = 0; i < kCount; ++i) simulation.set(x, i, round_real(F32, -110 + static_cast<double>(i) * 0.004));
  simulation.run();
  for (size_t i = 0; i < kCount; ++i) {
    const double exact = apply(Op::Sigmoid, F64, simulation.get(x, i)).real();
    ASSERT_LE(std::fabs(simulation.get(y, i).real() - exact), 4 * ulp_at(F32, exact)) << simulation.get(x, i).real();
  }
}

Scalar combined(ReduceKind kind, ScalarType type, ScalarType term_type, Scalar total, Scalar term) {
  const ScalarType wide = is_half(term_type) ? F32 : term_type;
  return cast_scalar(type, wide, apply(combiner_of(kind), wide, total, term));
}

TEST(CudaMeaning, AtomicsGiveWhatSomeOrderOfUpdatesDoes) {
  for (const int capability : {75, 90}) {
    Sample sample(capability);
    const std::vector<AtomicCase> cases = add_atomics(sample);
    Simulation simulation(sample);
    // Row 0 starts the totals. In the first columns all rows agree, so that sums of subnormals stay subnormal.
    const auto value_at = [](ScalarType type, size_t row, size_t column) {
      const std::vector<Scalar> values = edge_values(type);
      return values[(column + (column < values.size() ? 0 : row * column * 5)) % values.size()];
    };
    for (const auto& [kind, totals, terms] : cases) {
      for (size_t i = 0; i < kAtomicColumns; ++i) simulation.set(totals, i, value_at(totals->type, 0, i));
      for (size_t i = 0; i < kAtomicThreads * kAtomicColumns; ++i) {
        simulation.set(terms, i, value_at(terms->type, 1 + i / kAtomicColumns, i % kAtomicColumns));
      }
    }
    simulation.run();
    for (const auto& [kind, totals, terms] : cases) {
      const ScalarType type = totals->type;
      for (size_t column = 0; column < kAtomicColumns; ++column) {
        std::array<size_t, kAtomicThreads> order = {1, 2, 3};
        bool is_explained = false;
        do {
          Scalar total = value_at(type, 0, column);
          for (const size_t row : order)
            total = combined(kind, type, terms->type, total, value_at(terms->type, row, column));
          is_explained = is_explained || is_same(type, total, simulation.get(totals, column));
        } while (std::ranges::next_permutation(order).found);
        EXPECT_TRUE(is_explained) << name_of(kind) << " of " << name_of(type) << " in column " << column;
      }
    }
  }
}

TEST(CudaMeaning, ExchangesEveryTypeAndTakesAnyName) {
  Sample sample(80);
  const std::vector<std::pair<Buffer, Buffer>> pairs = add_exchanges(sample);
  const Buffer total = add_hostile_names(sample);
  Simulation simulation(sample);
  for (const auto& [input, result] : pairs) {
    const std::vector<Scalar> values = edge_values(input->type);
    for (size_t i = 0; i < kWarpThreads; ++i) simulation.set(input, i, values[values.size() - 1 - i % values.size()]);
  }
  const std::vector<Buffer>& arguments = sample.program().memory.arguments;
  int64_t expected = 0;
  for (size_t i = 2 * pairs.size() + 1; i < arguments.size(); ++i) {
    simulation.set(arguments[i], 1, {static_cast<int64_t>(i)});
    expected += static_cast<int64_t>(i);
  }
  simulation.run();
  EXPECT_EQ(simulation.get(total, 0).integer, expected);
  for (const auto& [input, result] : pairs) {
    for (size_t i = 0; i < kWarpThreads; ++i) {
      EXPECT_TRUE(is_same(input->type, simulation.get(result, i), simulation.get(input, i ^ 5U)))
          << name_of(input->type);
    }
  }
}

TEST(CudaMeaning, ValuesAreThoseOfThePlaceWhereTheyAreNamed) {
  Sample sample(80);
  const Buffer y = sample.argument("Y", I64, 6, BufferRole::InOut);
  const Buffer flag = sample.argument("flag", Bool, 1, BufferRole::Input, {.alignment = 1, .by_value = true});
  sample.kernel("Y", 1, 1, [&](KernelBuilder& builder) {
    const auto slot = [&](int64_t i) { return element(y, index_constant(i)); };
    const Expr before_store = builder.let(builder.let(slot(0)) + 1);
    builder.store(slot(0), index_constant(100));
    builder.store(slot(1), before_store);

    const Var count = builder.make_register(index_constant(3));
    const Expr before_assignment = builder.let(count);
    const Var carried = make_var("carried");
    builder.loop(make_var("i"), index_constant(0), count, [&] {
      builder.branch(equal(count, index_constant(3)), [&] { builder.assign(carried, index_constant(0)); });
      builder.assign(carried, carried + before_assignment);
      builder.assign(count, count + 1);
    });
    builder.store(slot(2), carried);

    const Var twice = make_var("twice");
    builder.add({LaneLet{.var = twice, .value = count}});
    builder.branch(element(flag, index_constant(0)), [&] {
      builder.add({LaneLet{.var = twice, .value = twice * 2}});
      builder.store(slot(3), twice);
    });
    builder.store(slot(4), twice);
    builder.add({LaneFail{.site = 4, .value = index_constant(-9)}});
    builder.store(slot(5), twice);
  });
  sample.kernel("later", 1, 1, [](KernelBuilder& builder) { builder.add({LaneFail{.value = index_constant(1)}}); });
  Simulation simulation(sample);
  simulation.set(y, 0, {7});
  *simulation.at(flag, 0) = std::byte{2};
  const GpuFailure failure = simulation.run();
  std::array<int64_t, 6> values{};
  std::memcpy(values.data(), simulation.at(y, 0), sizeof values);
  EXPECT_EQ(values, (std::array<int64_t, 6>{100, 8, 9, 12, 6, 0}));
  EXPECT_EQ(failure.site_plus_one, 5);
  EXPECT_EQ(failure.value, -9);
}

}  // namespace
}  // namespace tw
