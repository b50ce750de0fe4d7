#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "expr/scalar.h"
#include "sim/ascend/core.h"
#include "support/integer.h"

namespace tw::sim::ascend {
namespace {

constexpr size_t kSide = 16;
constexpr size_t kFractalBytes = 512;

const std::vector<float>& all_halves() {
  static const std::vector<float> values = [] {
    std::vector<float> table(size_t{1} << 16U);
    for (size_t bits = 0; bits < table.size(); ++bits)
      table[bits] = half_to_float(ScalarType::F16, static_cast<uint16_t>(bits));
    return table;
  }();
  return values;
}

/// An operand as strips of 16 rows, or of 16 columns, each with its depth outermost. Bytes are exact as floats, and so
/// is the sum of one fractal's products.
struct Strips {
  std::vector<float> values;
  std::vector<uint8_t> is_junk;  // for each row or column
};

/// Both operands' fractals have a block of depth for each of 16 rows or columns.
Strips read_strips(Address at, ScalarType type, size_t strips, size_t steps, bool is_depth_outer) {
  const auto bytes = static_cast<size_t>(bytes_of(type));
  const size_t depth = kBlock / bytes;
  const std::vector<float>& halves = all_halves();
  Strips result{std::vector<float>(strips * steps * depth * kSide), std::vector<uint8_t>(strips * kSide)};
  for (size_t line = 0; line < strips * kSide; ++line) {
    const size_t strip = line / kSide;
    for (size_t step = 0; step < steps; ++step) {
      const size_t fractal = is_depth_outer ? step * strips + strip : strip * steps + step;
      const Address block = at + static_cast<int64_t>(fractal * kFractalBytes + line % kSide * kBlock);
      result.is_junk[line] |= std::memchr(block.junk(), 1, kBlock) != nullptr ? 1U : 0U;
      float* const to = &result.values[(strip * steps + step) * depth * kSide + line % kSide];
      for (size_t k = 0; k < depth; ++k) {
        uint16_t bits = 0;
        if (bytes == 2) std::memcpy(&bits, block.data() + 2 * k, 2);
        to[k * kSide] = bytes == 2 ? halves[bits] : static_cast<float>(load_scalar(type, block.data() + k).integer);
      }
    }
  }
  return result;
}

/// One row of a fractal of totals gains the products of `steps` fractals, each summed apart.
template <typename Total>
void add_products(std::byte* totals, const float* a, const float* b, size_t steps, size_t depth) {
  std::array<Total, kSide> row{};
  std::memcpy(row.data(), totals, sizeof row);
  for (size_t step = 0; step < steps; ++step) {
    std::array<float, kSide> sums{};
    for (size_t k = 0; k < depth; ++k, a += kSide, b += kSide) {
      for (size_t column = 0; column < kSide; ++column) sums[column] += *a * b[column];
    }
    for (size_t column = 0; column < kSide; ++column) {
      if constexpr (std::is_integral_v<Total>) {
        row[column] += static_cast<Total>(static_cast<int32_t>(sums[column]));
      } else {
        row[column] += sums[column];
      }
    }
  }
  if constexpr (!std::is_integral_v<Total>) {
    for (float& total : row) total = std::isnan(total) ? 0 : std::clamp(total, -FLT_MAX, FLT_MAX);
  }
  std::memcpy(totals, row.data(), sizeof row);
}

/// Whole fractals take part, so junk in the padding of the depth spoils a total.
Cost multiply(Core& core, const Command& command) {
  const auto [c, a, b] = command.addresses;
  const size_t depth = kBlock / static_cast<size_t>(bytes_of(command.types[1]));
  const auto count = [&](size_t position, size_t unit) {
    return static_cast<size_t>(ceil_div(command.numbers.at(position), static_cast<int64_t>(unit)));
  };
  const size_t rows = count(3, kSide);
  const size_t steps = count(4, depth);
  const size_t columns = count(5, kSide);
  if (command.numbers[3] == 1) core.fault("has m = 1, for which A has another layout", "pad m to 16");
  const size_t total_bytes = rows * columns * 2 * kFractalBytes;
  core.touch(a, rows * steps * kFractalBytes, AccessKind::Read);
  core.touch(b, steps * columns * kFractalBytes, AccessKind::Read);
  core.touch(c, total_bytes, AccessKind::Write);
  if (command.numbers[6] != 0) {
    std::memset(c.data(), 0, total_bytes);
    std::memset(c.junk(), 0, total_bytes);
  }
  const Strips left = read_strips(a, command.types[1], rows, steps, false);
  const Strips right = read_strips(b, command.types[2], columns, steps, true);
  const size_t strip_values = steps * depth * kSide;
  for (size_t strip = 0; strip < columns; ++strip) {
    const bool has_junk = std::memchr(&right.is_junk[strip * kSide], 1, kSide) != nullptr;
    for (size_t row = 0; row < rows * kSide; ++row) {
      const Address totals = c + static_cast<int64_t>((strip * rows * kSide + row) * kSide * 4);
      (is_float(command.types[0]) ? add_products<float>
                                  : add_products<uint32_t>)(totals.data(),
                                                            &left.values[row / kSide * strip_values + row % kSide],
                                                            &right.values[strip * strip_values], steps, depth);
      for (size_t column = 0; column < kSide && (has_junk || left.is_junk[row] != 0); ++column) {
        if ((left.is_junk[row] | right.is_junk[strip * kSide + column]) != 0)
          std::memset(totals.junk() + 4 * column, 1, 4);
      }
    }
  }
  return {static_cast<double>(rows * steps * columns), 6};
}

}  // namespace

void add_cube_instructions(std::vector<Instruction>& list) {
  list.push_back({"mad",
                  Pipe::M,
                  {pointer("c", Space::L0C, 2 * kFractalBytes),
                   pointer("a", Space::L0A, kFractalBytes),
                   pointer("b", Space::L0B, kFractalBytes),
                   {"m", 1, 4095},
                   {"k", 1, 4095},
                   {"n", 1, 4095},
                   {"init", 0, 1}},
                  multiply,
                  " f32,f16 i32,i8 i32,u8,i8 u32,u8 "});
}

}  // namespace tw::sim::ascend
