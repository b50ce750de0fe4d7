// The kernels in kernels/ were written by hand and gave right answers on an H200.
#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <random>

#include "../helpers.h"
#include "harness.h"
#include "support/integer.h"
#include "support/read_file.h"
#include "support/scalar_type.h"

namespace tw {
namespace {

/// Rows start on 16 bytes, with NaNs between them. Small whole numbers keep every sum exact.
class Matrix {
 public:
  Matrix(ScalarType type, int rows, int columns)
      : rows(rows),
        columns(columns),
        pitch(static_cast<int>(round_up(columns, 8))),
        bytes(static_cast<size_t>(rows) * pitch * bytes_of(type), 0xFF),
        type_(type) {}

  void randomize(unsigned seed) {
    std::minstd_rand random(seed);
    for (int i = 0; i < rows * columns; ++i) {
      const auto value = static_cast<float>(random() % 5) - 2;
      const uint32_t bits = type_ == ScalarType::F32 ? std::bit_cast<uint32_t>(value) : round_to_half(type_, value);
      std::memcpy(&bytes[offset(i / columns, i % columns)], &bits, type_ == ScalarType::F32 ? 4 : 2);
    }
  }

  [[nodiscard]] float at(int row, int column) const {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[offset(row, column)], type_ == ScalarType::F32 ? 4 : 2);
    return type_ == ScalarType::F32 ? std::bit_cast<float>(bits) : half_to_float(type_, static_cast<uint16_t>(bits));
  }

  [[nodiscard]] std::vector<float> values(bool transposed) const {
    std::vector<float> all(static_cast<size_t>(rows) * columns);
    for (int i = 0; i < rows * columns; ++i)
      all[i] = transposed ? at(i % rows, i / rows) : at(i / columns, i % columns);
    return all;
  }

  [[nodiscard]] TensorMapShape boxes(int box_rows, int box_columns) const {
    return {.extents = {columns, rows},
            .byte_strides = {2 * pitch},
            .box = {box_columns, box_rows},
            .swizzle_bytes = 2 * box_columns};
  }

  int rows;
  int columns;
  int pitch;
  std::vector<uint8_t> bytes;

 private:
  [[nodiscard]] size_t offset(int row, int column) const {
    return static_cast<size_t>(row * pitch + column) * bytes_of(type_);
  }

  ScalarType type_;
};

/// One of the kernels, with the values of its macros.
struct Gemm {
  std::string file;
  int capability = 80;
  ScalarType type = ScalarType::F16;
  int tile_m = 128;
  int tile_n = 256;
  int tile_k = 64;
  int stages = 3;
  bool b_nk = false;
  int cluster = 1;
  std::string macros;
  int threads = 256;
  std::string planted_from;  // text of the kernel to replace
  std::string planted_to;

  [[nodiscard]] std::string source() const {
    std::string text =
        try_read_file(fmt::format("{}/unit/sim/kernels/{}", TILEWRIGHT_TESTS_DIR, file), 1 << 20).value();
    const size_t found = text.find(planted_from);
    EXPECT_NE(found, std::string::npos);
    text.replace(found, planted_from.size(), planted_to);
    return fmt::format(
        "#define BM {}\n#define BN {}\n#define BK {}\n#define STAGES {}\n#define B_NK {:d}\n#define BF16 {:d}\n"
        "#define CLUSTER {}\n{}\n{}",
        tile_m, tile_n, tile_k, stages, b_nk, type == ScalarType::BF16, cluster, macros, text);
  }

  [[nodiscard]] int64_t shared_bytes() const {
    if (type == ScalarType::F32) return stages * tile_k * (tile_m + 4 + tile_n) * 4;
    const int operands = stages * (tile_m + tile_n) * tile_k * 2;
    return capability == 90 ? operands + tile_m / 16 * 4096 + stages * 24 : std::max(operands, tile_m * tile_n * 2);
  }

  [[nodiscard]] Gemm planting(const std::string& from, const std::string& to) const {
    Gemm faulty = *this;
    faulty.planted_from = from;
    faulty.planted_to = to;
    return faulty;
  }
};

/// The number of elements of C that are wrong, counting the padding that was written.
int count_wrong(const Gemm& gemm, const SimulatedModule& module, int m, int n, int k, uint64_t seed = 0) {
  Matrix a(gemm.type, m, k);
  Matrix b(gemm.type, gemm.b_nk ? n : k, gemm.b_nk ? k : n);
  Matrix c(gemm.type, m, n);
  a.randomize(1);
  b.randomize(2);
  Arguments arguments;
  int64_t blocks = ceil_div(m, gemm.tile_m * gemm.cluster) * ceil_div(n, gemm.tile_n) * gemm.cluster;
  if (gemm.capability == 90) {
    blocks = std::min<int64_t>(blocks, 2 * gemm.cluster);  // so that each takes several tiles
    arguments.region("a", a.bytes.data(), a.bytes.size(), false).map(a.boxes(gemm.tile_m, gemm.tile_k), a.bytes.data());
    arguments.region("b", b.bytes.data(), b.bytes.size(), false);
    arguments.map(b.boxes(gemm.b_nk ? gemm.tile_n / gemm.cluster : gemm.tile_k, gemm.tile_k), b.bytes.data());
    arguments.map(c.boxes(16, 64), c.bytes.data()).output("c", c.bytes).value(m).value(n).value(k).value(c.pitch);
  } else {
    arguments.input("a", a.bytes).input("b", b.bytes).output("c", c.bytes).value(m).value(n).value(k);
    arguments.value(a.pitch).value(b.pitch).value(c.pitch);
  }
  arguments.launch(module, {"gemm", blocks, gemm.threads, gemm.shared_bytes(), gemm.cluster, {}, {}, seed});
  const std::vector<float> a_rows = a.values(false);
  const std::vector<float> b_columns = b.values(!gemm.b_nk);
  int wrong = 0;
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      const float* left = a_rows.data() + ptrdiff_t{row} * k;
      const float sum = std::inner_product(left, left + k, b_columns.data() + ptrdiff_t{column} * k, 0.0F);
      wrong += c.at(row, column) == sum ? 0 : 1;
    }
    for (int column = n; column < c.pitch; ++column) wrong += std::isnan(c.at(row, column)) ? 0 : 1;
  }
  return wrong;
}

void expect_right(const Gemm& gemm) {
  const SimulatedModule module(gemm.source(), chip(gemm.capability), "");
  EXPECT_EQ(count_wrong(gemm, module, 1, 1, 1), 0);
  EXPECT_EQ(count_wrong(gemm, module, gemm.tile_m * gemm.cluster + 5, gemm.tile_n + 9, 2 * gemm.tile_k + 3, 1), 0);
  EXPECT_EQ(count_wrong(gemm, module, 19, 2 * gemm.tile_n + 24, gemm.stages * gemm.tile_k + 17, 2), 0);
}

int count_wrong(const Gemm& gemm) {
  const SimulatedModule module(gemm.source(), chip(gemm.capability), "");
  return count_wrong(gemm, module, 70, 3 * gemm.tile_n, 2 * gemm.stages * gemm.tile_k);
}

std::string fault_of(const Gemm& gemm) {
  const Diagnostic diagnostic = failure_of([&] { return count_wrong(gemm); });
  EXPECT_EQ(diagnostic.code, Code::Crash);
  return render(diagnostic);
}

Gemm small_sm80() {
  return {.file = "gemm_sm80.cu",
          .tile_m = 64,
          .tile_n = 64,
          .tile_k = 32,
          .macros = "#define WM 32\n#define WN 32",
          .threads = 128};
}

Gemm small_sm90() { return {.file = "gemm_sm90.cu", .capability = 90, .tile_m = 64, .tile_n = 128, .stages = 2}; }

TEST(ReferenceKernels, Simt) { expect_right({.file = "gemm_simt.cu", .type = ScalarType::F32, .tile_k = 16}); }

TEST(ReferenceKernels, Sm80) { expect_right({.file = "gemm_sm80.cu"}); }

TEST(ReferenceKernels, Sm80WithTransposedB) {
  Gemm gemm = small_sm80();
  gemm.b_nk = true;
  expect_right(gemm);
}

TEST(ReferenceKernels, Sm90InClustersWithMulticast) {
  expect_right({.file = "gemm_sm90.cu", .capability = 90, .stages = 4, .cluster = 2, .threads = 384});
}

TEST(ReferenceKernels, Sm90InEachSwizzleAndLayout) {
  for (const auto& [tile_k, b_nk] : {std::pair(64, true), {32, true}, {32, false}, {16, true}, {16, false}}) {
    SCOPED_TRACE(fmt::format("BK {}, B_NK {}", tile_k, b_nk));
    Gemm gemm = small_sm90();
    gemm.type = tile_k == 32 ? ScalarType::F16 : ScalarType::BF16;
    gemm.tile_k = tile_k;
    gemm.b_nk = b_nk;
    gemm.cluster = tile_k == 64 ? 2 : 1;
    expect_right(gemm);
  }
}

TEST(PlantedFaults, MissingBarrier) {
  const Gemm gemm = small_sm80().planting("  __syncthreads();\n  const int chunk", "  const int chunk");
  EXPECT_THAT(fault_of(gemm), says("is in a race", "of shared memory is not ordered after", "put a barrier",
                                   "*(u32*)(smem + offset + lane % 4 * 4) = pack("));
}

TEST(PlantedFaults, EarlyReadOfAnAsynchronousCopy) {
  const Gemm gemm = small_sm80().planting("\"n\"(Pending)", "\"n\"(Pending + 1)");
  EXPECT_THAT(fault_of(gemm), says("a read of 16 bytes", "a write by cp.async", "still in flight", "ldmatrix"));
}

TEST(PlantedFaults, WrongSwizzle) {
  Gemm gemm = small_sm90().planting("kRowBytes == 128 ? 1 :", "kRowBytes == 128 ? 2 :");
  EXPECT_THAT(fault_of(gemm), says("a read by wgmma", "is not ordered after a write by a TMA load"));
  gemm.b_nk = true;
  EXPECT_GT(count_wrong(gemm), 10000);
  EXPECT_GT(count_wrong(small_sm90().planting("^ lane % 8) * 16", "^ lane % 4) * 16")), 5000);
}

TEST(PlantedFaults, SwappedOperands) {
  EXPECT_GT(count_wrong(small_sm80().planting("{%4,%5,%6,%7}", "{%4,%6,%5,%7}")), 10000);
}

TEST(PlantedFaults, WritePastAnEdge) {
  const Gemm gemm = small_sm80().planting("row < min(BM, m - m0)", "row < min(BM, m - m0 + 1)");
  EXPECT_THAT(fault_of(gemm), says("writes 16 bytes at byte", "of 'c', out of range: it has 26880 bytes"));
}

TEST(PlantedFaults, MissingProxyFence) {
  const Gemm gemm = small_sm90().planting("PTX(\"fence.proxy.async.shared::cta;\");", "");
  EXPECT_THAT(fault_of(gemm), says("cp.async.bulk.tensor.2d.global", "with no fence.proxy.async", "stmatrix"));
}

TEST(PlantedFaults, EarlyStageRelease) {
  const Gemm gemm = small_sm90().planting("wait_group.sync.aligned 1;", "wait_group.sync.aligned 2;");
  EXPECT_THAT(fault_of(gemm), says("a write by a TMA load", "is not ordered after a read by wgmma from warp"));
}

TEST(PlantedFaults, StageReleasedByTooFewWarps) {
  const Gemm gemm = small_sm90().planting("\"n\"(kConsumers * 4 * CLUSTER));", "\"n\"(kConsumers * 4 * CLUSTER - 1));");
  EXPECT_THAT(fault_of(gemm), says("a write by a TMA load", "is not ordered after a read by wgmma from warp"));
}

TEST(PlantedFaults, Deadlock) {
  const Gemm gemm = small_sm90().planting("\"n\"(kStageBytes));", "\"n\"(kStageBytes + 16));");
  EXPECT_THAT(fault_of(gemm), says("deadlock", "threads 128 to 255 of block", "lacks 0 of 1 arrivals and 16 bytes"));
}

TEST(PlantedFaults, AccumulatorsReadBeforeTheWait) {
  const Gemm gemm = small_sm90().planting("wait_group.sync.aligned 0;", "wait_group.sync.aligned 1;");
  EXPECT_THAT(fault_of(gemm), says("an accumulator that a wgmma in flight still owns", "pack(d[2 * i]"));
}

TEST(PlantedFaults, MissingWgmmaFence) {
  const Gemm gemm = small_sm90().planting("PTX(\"wgmma.fence.sync.aligned;\");",
                                          "if (k0 > 0 || tile < 2) PTX(\"wgmma.fence.sync.aligned;\");");
  EXPECT_THAT(fault_of(gemm), says("with no wgmma.fence"));
}

TEST(PlantedFaults, StoreBufferReusedTooEarly) {
  const Gemm gemm = small_sm90().planting("\"n\"(kBuffers - 1)", "\"n\"(kBuffers)");
  EXPECT_THAT(fault_of(gemm), says("is not ordered after a read by a TMA store"));
}

TEST(PlantedFaults, BlockExitsBeforeItsPeers) {
  Gemm gemm = small_sm90().planting("CLUSTER > 1 && s < STAGES", "false");
  gemm.cluster = 2;
  gemm.b_nk = true;
  EXPECT_THAT(fault_of(gemm), says("uses the shared memory of block", "which may have exited"));
}

}  // namespace
}  // namespace tw
