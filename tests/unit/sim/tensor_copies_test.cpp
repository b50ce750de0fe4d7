// TMA, mbarriers and cp.async.
#include <numeric>

#include "../helpers.h"
#include "harness.h"

namespace tw {
namespace {

using testing::ElementsAre;

constexpr std::string_view kSource = R"cuda(
struct alignas(64) Map { char bytes[128]; };
struct Request { int form, at[5], bytes, shift; unsigned short offsets[3]; };
extern __shared__ __align__(1024) unsigned short shared[];
#define PTX(text) asm volatile(text :: "r"(box), "l"(&map), "r"(barrier), "r"(r.at[0]), "r"(r.at[1]), "r"(r.at[2]), \
  "r"(r.at[3]), "r"(r.at[4]), "h"(r.offsets[0]), "h"(r.offsets[1]), "h"(r.offsets[2]), "r"(r.bytes))
#define LOAD(rank, mode, at, offsets) PTX("cp.async.bulk.tensor." rank ".shared::cluster.global" mode \
  ".mbarrier::complete_tx::bytes [%0], [%1, {" at "}], [%2]" offsets ";")
#define STORE(rank, at) PTX("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%1, {" at "}], [%0];")

extern "C" __global__ void load(const __grid_constant__ Map map, Request r, unsigned short* out, int mistake) {
  const unsigned barrier = __cvta_generic_to_shared(shared), box = barrier + 1024 + r.shift;
  if (mistake != 1) PTX("mbarrier.init.shared.b64 [%2], 1;");
  if (mistake != 2) PTX("fence.proxy.async;");
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%2], %11;");
  if (mistake == 3) PTX("mbarrier.arrive.shared.b64 _, [%2];");
  if (r.form == 1) LOAD("1d", "", "%3", "");
  if (r.form == 2) LOAD("2d", ".tile", "%3, %4", "");
  if (r.form == 5) LOAD("5d", "", "%3, %4, %5, %6, %7", "");
  if (r.form == -3) LOAD("3d", ".im2col", "%3, %4, %5", ", {%8}");
  if (r.form == -4) LOAD("4d", ".im2col", "%3, %4, %5, %6", ", {%8, %9}");
  if (r.form == -5) LOAD("5d", ".im2col", "%3, %4, %5, %6, %7", ", {%8, %9, %10}");
  if (mistake == 4) return;
  if (mistake != 5) PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%2], 0; @!p bra again; }");
  for (int i = 0; i < r.bytes / 2; ++i) out[i] = shared[512 + r.shift / 2 + i];
}

extern "C" __global__ void store(const __grid_constant__ Map map, Request r, bool waits) {
  const unsigned barrier = 0, box = __cvta_generic_to_shared(shared);
  for (int i = 0; i < r.bytes / 2; ++i) shared[i] = 1000 + i;
  PTX("fence.proxy.async.shared::cta;");
  if (r.form == 2) STORE("2d", "%3, %4"); else STORE("3d", "%3, %4, %5");
  PTX("cp.async.bulk.commit_group;");
  if (waits) PTX("cp.async.bulk.wait_group 0;");
}

extern "C" __global__ void copied_map(Map map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map)); }

// Thread 0 tries a barrier that opens only after it has arrived on another.
extern "C" __global__ void poll(unsigned* out) {
  const unsigned first = __cvta_generic_to_shared(shared), second = first + 8;
  const auto is_open = [](unsigned barrier) {
    unsigned open;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }" : "=r"(open) : "r"(barrier));
    return open;
  };
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%0+8], 1;" :: "r"(first));
  __syncthreads();
  if (threadIdx.x == 0) out[0] = is_open(second); else while (!is_open(first)) {}
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(threadIdx.x == 0 ? first : second));
  while (threadIdx.x == 0 && !(out[1] = is_open(second))) {}
}

extern "C" __global__ void copy(const char* in, uint4* out, int from, int size, int pending) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2; cp.async.commit_group;"
               "cp.async.ca.shared.global [%0+8], [%3], 8, 0; cp.async.commit_group;"
               :: "r"((unsigned)__cvta_generic_to_shared(shared)), "l"(in + from), "r"(size), "l"(0ull));
  if (pending == 0) asm volatile("cp.async.wait_group 0;"); else asm volatile("cp.async.wait_group 1;");
  *out = *(uint4*)shared;
}
)cuda";

struct Request {
  int form = 0;  // the rank, negated for im2col
  std::array<int, 5> at{};
  int bytes = 0;
  int shift = 0;
  std::array<uint16_t, 3> offsets{};
};

/// The tensor's elements count from 1 in memory.
class TensorCopies : public testing::Test {
 protected:
  TensorCopies() { std::iota(tensor.begin(), tensor.end(), 1); }

  static const SimulatedModule& module() {
    static const SimulatedModule kModule(std::string(kSource), chip(90), "");
    return kModule;
  }
  Arguments loading(const TensorMapShape& shape, const Request& request, int mistake = 0) {
    box.assign(request.bytes / 2, 0xEEEE);
    Arguments all;
    all.region("tensor", tensor.data(), 2 * tensor.size(), false).map(shape, tensor.data());
    all.value(request).output("out", box).value(mistake);
    return all;
  }
  Arguments storing(const TensorMapShape& shape, const Request& request, bool waits = true) {
    Arguments all;
    all.region("tensor", tensor.data(), 2 * tensor.size(), true).map(shape, tensor.data()).value(request).value(waits);
    return all;
  }
  /// The first element of each 16 bytes of the box.
  std::vector<int> load(const TensorMapShape& shape, const Request& request) {
    loading(shape, request).launch(module(), {"load", 1, 1, 4096});
    std::vector<int> firsts(box.size() / 8);
    for (size_t i = 0; i < firsts.size(); ++i) firsts[i] = box[8 * i];
    return firsts;
  }
  static std::string fault(const Arguments& arguments, const std::string& function) {
    return arguments.fault(module(), {function, 1, 1, 4096});
  }

  std::vector<uint16_t> tensor = std::vector<uint16_t>(512);
  std::vector<uint16_t> box;
  /// Three rows of 9 elements, 24 apart.
  TensorMapShape ragged{.extents = {9, 3}, .byte_strides = {48}, .box = {24, 2}};
};

TEST_F(TensorCopies, LoadsGiveZeroOutsideTheTensor) {
  EXPECT_THAT(load(ragged, {2, {-8, 2}, 96}), ElementsAre(0, 49, 57, 0, 0, 0));
  EXPECT_EQ(box[17], 0);
  EXPECT_THAT(load(ragged, {2, {0, -1}, 96}), ElementsAre(0, 0, 0, 1, 9, 0));
  EXPECT_THAT(load({.extents = {20}, .box = {24}}, {1, {8}, 48}), ElementsAre(9, 17, 0));
  const TensorMapShape five{.extents = {8, 2, 2, 2, 2}, .byte_strides = {16, 32, 64, 128}, .box = {8, 2, 1, 2, 2}};
  EXPECT_THAT(load(five, {5, {0, 0, 1, 1, 0}, 128}), ElementsAre(49, 57, 0, 0, 113, 121, 0, 0));
}

TEST_F(TensorCopies, TheSwizzleFollowsTheAddress) {
  const TensorMapShape shape{.extents = {32, 4}, .byte_strides = {64}, .box = {32, 4}, .swizzle_bytes = 64};
  EXPECT_THAT(load(shape, {2, {}, 256}), ElementsAre(1, 9, 17, 25, 33, 41, 49, 57, 73, 65, 89, 81, 105, 97, 121, 113));
  EXPECT_THAT(load(shape, {2, {}, 256, 384}),
              ElementsAre(25, 17, 9, 1, 57, 49, 41, 33, 65, 73, 81, 89, 97, 105, 113, 121));
}

TEST_F(TensorCopies, Im2colGathersTheWindowsOfAConvolution) {
  // Two images of 4 x 5 pixels and 8 channels, under a 3 x 3 window with a padding of 1.
  for (const int stride : {1, 2}) {
    const int width = 4 / stride + 1;
    const int height = 3 / stride + 1;
    const TensorMapShape shape{.extents = {8, 5, 4, 2},
                               .byte_strides = {16, 80, 320},
                               .box = {8, 40},
                               .windows = {{-1, -1, stride}, {-1, -1, stride}}};
    for (uint16_t tap = 0; tap < 9; ++tap) {
      const std::array<uint16_t, 3> offsets = {static_cast<uint16_t>(tap % 3), static_cast<uint16_t>(tap / 3)};
      const std::vector<int> pixels = load(shape, {-4, {0, stride - 1, stride - 1, 0}, 640, 0, offsets});
      for (int i = 0; i < 40; ++i) {
        const int output = width + 1 + i;
        const int x = output % width * stride - 1 + offsets[0];
        const int y = output / width % height * stride - 1 + offsets[1];
        const int image = output / width / height;
        const bool is_inside = x >= 0 && x < 5 && y >= 0 && y < 4 && image < 2;
        ASSERT_EQ(pixels[i], is_inside ? 1 + 8 * (x + 5 * y + 20 * image) : 0) << stride << " " << tap << " " << i;
      }
    }
  }
  const TensorMapShape line{.extents = {8, 3, 2}, .byte_strides = {16, 48}, .box = {8, 5}, .windows = {{0, -1}}};
  EXPECT_THAT(load(line, {-3, {}, 80, 0, {1}}), ElementsAre(9, 17, 33, 41, 0));
  EXPECT_THAT(fault(loading(line, {-3, {0, 2}, 80}), "load"), says("at 2 in dimension 1, outside its corners 0 to 1"));
  const TensorMapShape volume{
      .extents = {8, 1, 2, 2, 2}, .byte_strides = {16, 16, 32, 64}, .box = {8, 4}, .windows = {{}, {}, {0, -1}}};
  EXPECT_THAT(load(volume, {-5, {}, 64, 0, {0, 0, 1}}), ElementsAre(17, 25, 49, 57));
}

TEST_F(TensorCopies, StoresClipRowsExactlyAndColumnsTo16Bytes) {
  storing(ragged, {2, {0, 2}, 96}).launch(module(), {"store", 1, 1, 4096});
  for (int i = 0; i < 128; ++i) ASSERT_EQ(tensor[i], i >= 48 && i < 64 ? 1000 + i - 48 : i + 1);
  storing({.extents = {8, 2, 2}, .byte_strides = {16, 32}, .box = {8, 1, 2}}, {3, {0, 1, 0}, 32})
      .launch(module(), {"store", 1, 1, 4096});
  EXPECT_THAT((std::array{tensor[0], tensor[8], tensor[16], tensor[24]}), ElementsAre(1, 1000, 17, 1008));
  tensor.resize(57);
  EXPECT_THAT(fault(storing(ragged, {2, {0, 2}, 96}), "store"),
              says("writes 32 bytes at byte 96 of 'tensor', out of range"));
}

TEST_F(TensorCopies, WhatTheChipForbidsIsAFault) {
  EXPECT_THAT(fault(loading(ragged, {2, {4, 0}, 96}), "load"),
              says("inner coordinate 4", "not a multiple of 16 bytes"));
  EXPECT_THAT(fault(loading(ragged, {2, {}, 96, 64}), "load"), says("misaligned", "a multiple of 128 bytes"));
  EXPECT_THAT(fault(loading(ragged, {1, {}, 96}), "load"), says("with a tiled map of rank 2"));
  EXPECT_THAT(fault(storing(ragged, {2, {0, -1}, 96}), "store"), says("the negative coordinate -1"));
  EXPECT_THAT(fault(Arguments().map(ragged, tensor.data()), "copied_map"),
              says("in local memory", "__grid_constant__"));
}

TEST_F(TensorCopies, MistakesInTheProtocolAreFaults) {
  const auto mistake = [&](int which) { return fault(loading(ragged, {2, {}, 96}, which), "load"); };
  EXPECT_THAT(mistake(1), says("an mbarrier at byte 0 of shared memory that is not initialised"));
  EXPECT_THAT(mistake(2), says("initialisation was followed by no fence"));
  EXPECT_THAT(mistake(3), says("phase 0 already has its 1 arrivals"));
  EXPECT_THAT(mistake(4), says("a TMA load that is still in flight when block 0 exits"));
  EXPECT_THAT(mistake(5), says("a read of 2 bytes", "a write by a TMA load", "still in flight"));
  EXPECT_THAT(fault(loading(ragged, {2, {}, 48}), "load"), says("deadlock", "lacks 0 of 1 arrivals and -48 bytes"));
  EXPECT_THAT(fault(storing(ragged, {2, {}, 96}, false), "store"), says("a TMA store that may still be reading"));
}

TEST_F(TensorCopies, AWaitThatCanFailIsNoDeadlock) {
  std::vector<unsigned> out(2, 7);
  Arguments().output("out", out).launch(module(), {"poll", 1, 2, 16});
  EXPECT_THAT(out, ElementsAre(0, 1));
}

TEST_F(TensorCopies, AsynchronousCopiesFillWithZeros) {
  box.resize(8);
  const auto copying = [&](int from, int size, int pending) {
    Arguments all;
    all.input("in", tensor).output("out", box).value(from).value(size).value(pending);
    return all;
  };
  copying(8, 6, 0).launch(module(), {"copy", 1, 1, 16});
  EXPECT_THAT(box, ElementsAre(5, 6, 7, 0, 0, 0, 0, 0));
  EXPECT_THAT(fault(copying(4, 8, 0), "copy"), says("misaligned access at byte 4 of 'in'"));
  EXPECT_THAT(fault(copying(0, -2, 0), "copy"), says("a source size of -2"));
  EXPECT_THAT(fault(copying(0, 8, 1), "copy"), says("a write by cp.async", "still in flight"));
}

TEST(TensorMaps, AreRefusedAsTheDriverWould) {
  alignas(16) std::array<std::byte, 128> bytes{};
  const auto refusal = [&](const TensorMapShape& shape, size_t offset = 0) {
    return failure_of([&] { encode_simulated_tensor_map(shape, bytes.data() + offset, bytes); }).message;
  };
  EXPECT_THAT(refusal({.extents = {8}, .box = {8}}, 8), says("its address modulo 16 is 0, not 8"));
  EXPECT_THAT(refusal({.extents = {0}, .box = {8}}), says("an extent is 1 to 2^32, not 0"));
  EXPECT_THAT(refusal({.extents = {8, 2}, .byte_strides = {24}, .box = {8, 1}}), says("a multiple of 16", "not 24"));
  EXPECT_THAT(refusal({.extents = {8}, .box = {264}}), says("1 to 256, not 264"));
  EXPECT_THAT(refusal({.extents = {8}, .box = {4}}), says("rows are a multiple of 16 bytes, not 8"));
  EXPECT_THAT(refusal({.extents = {8}, .box = {32}, .swizzle_bytes = 32}), says("fit the swizzle's 32 bytes, not 64"));
  EXPECT_THAT(refusal({.extents = {8}, .box = {16}, .swizzle_bytes = 64}), says("are not simulated"));
  EXPECT_THAT(refusal({.extents = {8, 4, 4, 1}, .byte_strides = {16, 64, 256}, .box = {8, 8}, .windows = {{-129}, {}}}),
              says("a corner is -128 to 127, not -129"));
}

}  // namespace
}  // namespace tw
