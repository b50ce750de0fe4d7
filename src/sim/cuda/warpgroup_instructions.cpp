#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/tensor_core.h"
#include "target/occupancy.h"

namespace tw::sim {
namespace {

constexpr int kDepth = 16;
constexpr int kWarpRows = 16;
constexpr uint32_t kChunkBytes = 16;

/// Holds a warp until the others of its warpgroup are at the same instruction, and gives the last to come all four.
/// That orders no memory accesses.
std::span<Warp> gather_warpgroup(Machine& machine, Warp& warp, uint32_t lanes) {
  machine.require_whole_warp(warp, lanes);
  const Thread& thread = warp.threads[0];
  const size_t first = static_cast<size_t>(thread.index / kLanes / kWarpgroupWarps) * kWarpgroupWarps;
  const std::span<Warp> all = warp.block->warps;
  const std::span<Warp> group = all.subspan(first, std::min<size_t>(kWarpgroupWarps, all.size() - first));
  if (group.size() < kWarpgroupWarps || std::ranges::any_of(group, [](const Warp& other) { return other.live == 0; })) {
    machine.fault(thread, fmt::format("executes {} without all four warps of its warpgroup", thread.operation->name));
  }
  for (Thread& lane : warp.threads) lane.wait = Wait::Warpgroup;
  const auto is_here = [&](const Warp& other) {
    return other.threads[0].wait == Wait::Warpgroup && other.threads[0].operation == thread.operation;
  };
  return std::ranges::all_of(group, is_here) ? group : std::span<Warp>();
}

/// A matrix in shared memory, as the PTX manual's "Matrix Descriptor Format" and canonical layouts give it. Here a
/// line is a row of A or a column of B.
struct Descriptor {
  uint32_t start = 0;
  uint32_t leading_bytes = 0;
  uint32_t stride_bytes = 0;
  uint32_t swizzle_bytes = 0;
  bool transposed = false;  // lines are adjacent, not the elements along k

  [[nodiscard]] uint32_t address(uint32_t line, uint32_t k) const {
    const uint32_t span = swizzle_bytes;
    uint32_t offset = 0;
    if (span == 0) {
      offset = line / 8 * stride_bytes + k / 8 * leading_bytes +
               (transposed ? k % 8 * 16 + line % 8 * 2 : line % 8 * 16 + k % 8 * 2);
    } else if (transposed) {
      offset = 2 * line / span * leading_bytes + 2 * line % span + k / 8 * stride_bytes + k % 8 * span;
    } else {
      offset = line / 8 * stride_bytes + line % 8 * span + 2 * k;
    }
    return swizzled(start + offset, span);
  }
};

struct ProductForm {
  FactorType type = FactorType::F16;
  int columns = 0;
  bool a_in_registers = false;
};

/// One `wgmma`, of all four warps. It reads its operands at once, but they stay in use until the wait.
class WarpgroupProduct {
 public:
  WarpgroupProduct(Machine& machine, std::span<Warp> warps, const ProductForm& form)
      : machine_(machine),
        warps_(warps),
        form_(form),
        first_(warps[0].threads[0]),
        accumulators_(form.columns / 2),
        b_operand_(accumulators_ + (form.a_in_registers ? 4 : 1)) {}

  void run() {
    check_operands();
    // After B come: whether to keep the sums, the signs of A and B, and whether A (if in memory) and B are transposed.
    const uint64_t* options = first_.in + b_operand_ + 1;
    const uint32_t a_sign = options[1] == 1 ? 0 : 0x8000;
    const uint32_t b_sign = options[2] == 1 ? 0 : 0x8000;
    std::array<LeftFactors, kWarpgroupWarps> a;
    if (form_.a_in_registers) {
      read_left_registers(a, a_sign);
    } else {
      const Descriptor descriptor = decode(first_.in[accumulators_], options[3] != 0);
      for (int line = 0; line < kWarpgroupWarps * kWarpRows; line += 8) {
        read_lines(descriptor, line, [&](int row, int k, uint32_t bits) {
          a[line / kWarpRows].set(line % kWarpRows + row, k, bits ^ a_sign, form_.type);
        });
      }
    }
    const Descriptor descriptor = decode(first_.in[b_operand_], options[form_.a_in_registers ? 3 : 4] != 0);
    for (int line = 0; line < form_.columns; line += 8) {
      RightFactors b;
      read_lines(descriptor, line,
                 [&](int column, int k, uint32_t bits) { b.set(k, column, bits ^ b_sign, form_.type); });
      for (int warp = 0; warp < kWarpgroupWarps; ++warp)
        accumulate(warps_[warp], a[warp], b, line / 2, options[0] != 0);
    }
  }

 private:
  void check_operands() {
    const int inputs = first_.operation->inputs;
    const int first_common = form_.a_in_registers ? b_operand_ : accumulators_;
    for (const Warp& warp : warps_) {
      for (const Thread& thread : warp.threads) {
        if (std::equal(first_.in + first_common, first_.in + inputs, thread.in + first_common)) continue;
        machine_.fault(thread, "gives wgmma another descriptor or predicate than the rest of its warpgroup does");
      }
    }
    for (int i = b_operand_ + 2; i < inputs; ++i) {
      const auto value = static_cast<int32_t>(first_.in[i]);
      if (value != 1 && value != (i < b_operand_ + 4 ? -1 : 0)) {
        machine_.fault(first_, fmt::format("gives wgmma {} as a scale (1 or -1) or a transposition (0 or 1)", value));
      }
    }
  }

  [[nodiscard]] Descriptor decode(uint64_t bits, bool transposed) const {
    constexpr uint64_t kKnownBits = 0xC000'3FFF'3FFF'3FFF;
    if ((bits & ~kKnownBits) != 0) {
      machine_.fault(
          first_, fmt::format("gives wgmma the descriptor {:#018x}, which has reserved bits or a base offset", bits));
    }
    const auto field = [&](unsigned shift) { return static_cast<uint32_t>(bits >> shift & 0x3FFFU) * kChunkBytes; };
    const auto mode = static_cast<uint32_t>(bits >> 62U);
    return {field(0), field(16), field(32), mode == 0 ? 0 : 256U >> mode, transposed};
  }

  /// Calls `set(line, k, bits)` for the eight lines from `first_line`. Every warp is taken to read all of them.
  template <typename Set>
  void read_lines(const Descriptor& descriptor, int first_line, const Set& set) {
    const uint32_t rank_bits = static_cast<uint32_t>(first_.block->rank) << kRankShift;
    for (int chunk = 0; chunk < kDepth; ++chunk) {
      const int line = descriptor.transposed ? 0 : chunk / 2;
      const int k = descriptor.transposed ? chunk : chunk % 2 * 8;
      const Location location =
          machine_.locate(first_, Space::Shared, rank_bits | descriptor.address(first_line + line, k), kChunkBytes, 1,
                          AccessKind::Read);
      for (Warp& warp : warps_) {
        machine_.check(warp.threads[0], location,
                       {warp.wgmma_groups.open, first_.place, static_cast<uint16_t>(machine_.warpgroup_actor(warp)),
                        AccessKind::Read, static_cast<uint8_t>(Engine::Warpgroup)});
      }
      std::array<uint16_t, 8> halves{};
      std::memcpy(halves.data(), location.data(), kChunkBytes);
      for (int i = 0; i < 8; ++i) set(descriptor.transposed ? i : line, descriptor.transposed ? k : k + i, halves[i]);
    }
  }

  void read_left_registers(std::array<LeftFactors, kWarpgroupWarps>& a, uint32_t sign) const {
    for (int warp = 0; warp < kWarpgroupWarps; ++warp) {
      for (int lane = 0; lane < kLanes; ++lane) {
        uint64_t* registers = warps_[warp].threads[lane].in + accumulators_;
        for (int i = 0; i < 4; ++i) registers[i] ^= sign << 16U | sign;
        set_left_fragment(a[warp], lane, registers, 4, form_.type);
      }
    }
  }

  static void accumulate(const Warp& warp, const LeftFactors& a, const RightFactors& b, int first, bool keeps) {
    const auto register_of = [&](int lane, int i) { return std::bit_cast<float*>(warp.threads[lane].in[first + i]); };
    Sums sums{};
    for (int lane = 0; lane < kLanes && keeps; ++lane) {
      for (int i = 0; i < 4; ++i) accumulator(sums, lane, i) = *register_of(lane, i);
    }
    multiply_add(a, b, kDepth, sums);
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < 4; ++i) *register_of(lane, i) = accumulator(sums, lane, i);
    }
  }

  Machine& machine_;
  std::span<Warp> warps_;
  ProductForm form_;
  Thread& first_;
  int accumulators_;
  int b_operand_;
};

RegisterUse& use_of(const Machine& machine, Thread& thread, uintptr_t address) {
  return Machine::register_at(thread, machine.scheduler().stack_depth(address));
}

/// Only another `wgmma` of the same shape may have used the accumulators since the last `wgmma.fence`. The operands
/// then point to where the sums are kept until the wait.
void claim_accumulators(Machine& machine, Thread& thread, int columns) {
  const CommitQueue& groups = thread.warp->wgmma_groups;
  const std::span<uint64_t> addresses(thread.in, columns / 2);
  for (const uint64_t address : addresses) {
    if (!machine.scheduler().is_on_stack(address)) machine.fault(thread, "gives wgmma an accumulator in memory");
    RegisterUse& use = use_of(machine, thread, address);
    if (use.touched == thread.wgmma_fences) {
      machine.fault(thread, "executes wgmma with no wgmma.fence since its start or its last use of the accumulators");
    }
    if (use.group <= groups.retired) {
      thread.accumulators.push_back(std::bit_cast<float*>(address));
      use.sum = std::exchange(*thread.accumulators.back(), NAN);
    } else if (use.columns != columns) {
      machine.fault(thread, "gives wgmma an accumulator that one of another shape still owns", {},
                    {{"the other", use.place}});
    }
    use = {use.touched, groups.open, thread.place, columns, use.sum};
  }
  for (uint64_t& address : addresses) address = reinterpret_cast<uintptr_t>(&use_of(machine, thread, address).sum);
}

void return_accumulators(const Machine& machine, Thread& thread) {
  std::erase_if(thread.accumulators, [&](float* accumulator) {
    const RegisterUse& use = use_of(machine, thread, reinterpret_cast<uintptr_t>(accumulator));
    if (use.group > thread.warp->wgmma_groups.retired) return false;
    *accumulator = use.sum;
    return true;
  });
}

Operation decode_product(Instruction& instruction) {
  instruction.needs_warpgroups();
  const std::string shape = instruction.require_starting("m64n");
  ProductForm form{.columns = std::atoi(shape.c_str())};
  if (shape != fmt::format("{}k16", form.columns) || form.columns < 8 || form.columns > 256 || form.columns % 8 != 0) {
    instruction.refuse("is simulated as m64nNk16, with N a multiple of 8 up to 256");
  }
  instruction.take_type("f32");
  const bool is_brain = instruction.take_type("f16 bf16").kind == PtxType::Kind::Brain;
  instruction.take_type(is_brain ? "bf16" : "f16");
  form.type = is_brain ? FactorType::BF16 : FactorType::F16;
  instruction.accumulators(form.columns / 2);
  form.a_in_registers = instruction.vector_size() > 0;
  form.a_in_registers ? instruction.inputs(4, 32) : instruction.input(64);
  instruction.input(64);
  instruction.input(1);
  for (int i = 0; i < (form.a_in_registers ? 3 : 4); ++i) instruction.constant();
  return {.execute =
              [=](Machine& machine, Thread& thread) {
                claim_accumulators(machine, thread, form.columns);
                machine.meet(thread, kAllLanes);
              },
          .collective =
              [=](Machine& machine, Warp& warp, uint32_t lanes) {
                const std::span<Warp> group = gather_warpgroup(machine, warp, lanes);
                if (!group.empty()) WarpgroupProduct(machine, group, form).run();
                for (Warp& member : group) machine.resume(member, kAllLanes);
              }};
}

Operation decode_fence(Instruction& instruction) {
  instruction.needs_warpgroups();
  return {.collective = [](Machine& machine, Warp& warp, uint32_t lanes) {
    machine.require_whole_warp(warp, lanes);
    for (Thread& thread : warp.threads) ++thread.wgmma_fences;
    machine.resume(warp, lanes);
  }};
}

Operation decode_commit(Instruction& instruction) {
  instruction.needs_warpgroups();
  return {.collective = [](Machine& machine, Warp& warp, uint32_t lanes) {
    machine.require_whole_warp(warp, lanes);
    machine.advance(warp.wgmma_groups.open);
    machine.resume(warp, lanes);
  }};
}

/// A warp learns only of its own products. The wait also orders its lanes, so one of them may release a stage for all.
Operation decode_wait(Instruction& instruction) {
  instruction.needs_warpgroups();
  instruction.constant();
  return {.execute =
              [](Machine& machine, Thread& thread) {
                machine.meet(thread, kAllLanes);
                return_accumulators(machine, thread);
              },
          .collective =
              [](Machine& machine, Warp& warp, uint32_t lanes) {
                machine.require_whole_warp(warp, lanes);
                warp.wgmma_groups.retire(warp.threads[0].in[0]);
                machine.synchronize(warp, lanes, machine.warpgroup_actor(warp), warp.wgmma_groups.retired);
                machine.resume(warp, lanes);
              }};
}

/// Lets the warps that wait for registers have those that are free.
void grant_registers(Machine& machine, Block& block) {
  for (Warp& warp : block.warps) {
    if (warp.threads[0].wait != Wait::Registers) continue;
    const int change = static_cast<int>(warp.threads[0].in[0]) - warp.register_budget;
    if (change > block.free_registers) continue;
    block.free_registers -= change;
    warp.register_budget += change;
    machine.resume(warp, kAllLanes);
  }
}

/// A kernel that uses `setmaxnreg` starts with all the registers that its launch bounds allow.
void change_register_budget(Machine& machine, Warp& warp, bool increases) {
  const Thread& thread = warp.threads[0];
  const KernelInfo& kernel = *machine.kernel().info;
  if (kernel.least_blocks == 0) {
    machine.fault(thread, "executes setmaxnreg, which is ignored without __launch_bounds__(threads, blocks)");
  }
  if (warp.register_budget == 0) {
    warp.register_budget = register_budget(*machine.kernel().gpu, static_cast<int>(kernel.most_threads),
                                           static_cast<int>(kernel.least_blocks));
  }
  const auto wanted = static_cast<int>(thread.in[0]);
  if (wanted < 24 || wanted > 256 || wanted % 8 != 0) {
    machine.fault(thread, fmt::format("asks setmaxnreg for {} registers, not a multiple of 8 from 24 to 256", wanted));
  }
  if (increases ? wanted < warp.register_budget : wanted > warp.register_budget) {
    machine.fault(thread, fmt::format("executes {} for {} registers while it has {}", thread.operation->name, wanted,
                                      warp.register_budget));
  }
  if (!increases) warp.block->free_registers += std::exchange(warp.register_budget, wanted) - wanted;
  for (Thread& lane : warp.threads) lane.wait = Wait::Registers;
}

Operation decode_register_budget(Instruction& instruction) {
  instruction.needs_warpgroups();
  const bool increases = instruction.require_any({"dec", "inc"}) == 1;
  instruction.require({"sync", "aligned", "u32"});
  instruction.constant();
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
    for (Warp& member : gather_warpgroup(machine, warp, lanes)) change_register_budget(machine, member, increases);
    grant_registers(machine, *warp.block);
  }};
}

}  // namespace

std::vector<Decoder> warpgroup_decoders() {
  return {{"wgmma.mma_async.sync.aligned", decode_product},
          {"wgmma.fence.sync.aligned", decode_fence},
          {"wgmma.commit_group.sync.aligned", decode_commit},
          {"wgmma.wait_group.sync.aligned", decode_wait},
          {"setmaxnreg", decode_register_budget}};
}

}  // namespace tw::sim
