#include <algorithm>
#include <cstring>

#include "sim/ascend/core.h"

namespace tw::sim::ascend {
namespace {

constexpr int64_t kBlockBytes = kBlock;
constexpr int64_t kFractalBytes = 512;
// Both are assumed, as no figures are published.
constexpr double kGlobalLatency = 200;
constexpr double kLocalLatency = 24;

void move(Core& core, Address to, Address from, int64_t count) {
  const auto bytes = static_cast<size_t>(count);
  core.touch(from, bytes, AccessKind::Read);
  core.touch(to, bytes, AccessKind::Write);
  // What lies past a tensor of less than a block must be put back as it was read.
  const size_t inside = to.memory->size - std::min(to.offset, to.memory->size);
  for (size_t at = inside; at < bytes; ++at) {
    if (from.data()[at] != Memory::kSpare) core.fault("changes the bytes past the end of " + to.memory->name);
  }
  std::memcpy(to.data(), from.data(), bytes);
  std::memcpy(to.junk(), from.junk(), bytes);
}

void transpose_fractal(Address at) {
  for (size_t row = 0; row < 16; ++row) {
    for (size_t column = 0; column < row; ++column) {
      const size_t here = 2 * (16 * row + column);
      const size_t there = 2 * (16 * column + row);
      std::swap_ranges(at.data() + here, at.data() + here + 2, at.data() + there);
      std::swap_ranges(at.junk() + here, at.junk() + here + 2, at.junk() + there);
    }
  }
}

/// Gives the bytes that it moved. `unit` is that of the length and of the source's gap.
int64_t move_bursts(Core& core, const Command& command, int64_t unit) {
  const int64_t bursts = command.numbers[3];
  const int64_t length = command.numbers[4] * unit;
  for (int64_t burst = 0; burst < bursts; ++burst) {
    move(core, command.addresses[0] + burst * (length + command.numbers[6] * kBlockBytes),
         command.addresses[1] + burst * (length + command.numbers[5] * unit), length);
  }
  return bursts * length;
}

/// Each stretch of global memory takes a cycle at least.
Cost load(Core& core, const Command& command) {
  return {static_cast<double>(command.numbers[5] == 0 ? 1 : command.numbers[3]), kGlobalLatency,
          move_bursts(core, command, kBlockBytes)};
}

Cost store(Core& core, const Command& command) {
  return {static_cast<double>(move_bursts(core, command, kBlockBytes)) / core.chip().write_rate, kGlobalLatency};
}

template <int BytesACycle, int64_t Unit = kBlockBytes>
Cost copy_on_core(Core& core, const Command& command) {
  const int64_t cycles = std::max(move_bursts(core, command, Unit) / BytesACycle, command.numbers[3]);
  return {static_cast<double>(cycles), kLocalLatency};
}

template <int BytesACycle>
Cost load_fractals(Core& core, const Command& command) {
  const int64_t repeats = command.numbers[3];
  const bool transposes = command.numbers[6] != 0;
  if (transposes && bytes_of(command.types[0]) != 2) core.fault("can transpose only 16-bit elements");
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    const Address to = command.addresses[0] + repeat * kFractalBytes;
    move(core, to, command.addresses[1] + (command.numbers[2] + repeat * command.numbers[4]) * kFractalBytes,
         kFractalBytes);
    if (transposes) transpose_fractal(to);
  }
  return {static_cast<double>(repeats * kFractalBytes) / BytesACycle, kLocalLatency};
}

Cost transpose(Core& core, const Command& command) {
  if (command.addresses[0] == command.addresses[1]) {
    core.touch(command.addresses[0], kFractalBytes, AccessKind::Write);
  } else {
    move(core, command.addresses[0], command.addresses[1], kFractalBytes);
  }
  transpose_fractal(command.addresses[0]);
  return {2, kLocalLatency};
}

std::vector<Parameter> bursts(Space to, Space from, std::string_view mode = "") {
  std::vector<Parameter> parameters = {
      pointer("dst", to),  pointer("src", from, from == Space::L0C ? 2 * kFractalBytes : kBlock),
      {"sid", 0, 15},      {"nBurst", 1, 4095},
      {"len", 1, 65535},   {"srcGap", 0, 65535},
      {"dstGap", 0, 65535}};
  // Only the plain mode is modelled.
  if (!mode.empty()) parameters.push_back({mode, 0, 0});
  return parameters;
}

std::vector<Parameter> fractals(Space to) {
  return {pointer("dst", to, kFractalBytes),
          pointer("src", Space::L1),
          {"first", 0, 65535},
          {"repeat", 1, 255},
          {"srcStride", 0, 65535},
          {"sid", 0, 15},
          {"transpose", 0, 1}};
}

}  // namespace

void add_copy_instructions(std::vector<Instruction>& list) {
  using enum Space;
  list.insert(list.end(),
              {{"copy_gm_to_ubuf", Pipe::Mte2, bursts(Ub, Global), load},
               {"copy_gm_to_cbuf", Pipe::Mte2, bursts(L1, Global, "padMode"), load},
               {"copy_ubuf_to_gm", Pipe::Mte3, bursts(Global, Ub), store},
               {"copy_ubuf_to_cbuf", Pipe::Mte3, bursts(L1, Ub), copy_on_core<128>},
               {"copy_ubuf_to_ubuf", Pipe::V, bursts(Ub, Ub), copy_on_core<256>},
               {"copy_matrix_cc_to_ubuf", Pipe::V, bursts(Ub, L0C, "mode"), copy_on_core<256, 2 * kFractalBytes>,
                " f32 i32 u32 "},
               {"load_cbuf_to_ca", Pipe::Mte1, fractals(L0A), load_fractals<512>, " f16 i8 u8 "},
               {"load_cbuf_to_cb", Pipe::Mte1, fractals(L0B), load_fractals<256>, " f16 i8 u8 "},
               {"vtranspose", Pipe::V, {pointer("dst", Ub), pointer("src", Ub)}, transpose, " f16 i16 u16 "}});
}

}  // namespace tw::sim::ascend
