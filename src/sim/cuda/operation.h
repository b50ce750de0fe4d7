#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

namespace tw::sim {

class Machine;
struct Thread;
struct Warp;

/// The bits of an instruction's operands. Those above an operand's width hold anything.
using Inputs = std::array<uint64_t, 4>;

/// What one PTX instruction of the source does. It has `compute`, or `execute`, or `collective`, or those two.
struct Operation {
  std::string name;
  int inputs = 0;

  /// The result, of an instruction that the host's compiler may move, merge or drop.
  std::function<uint64_t(const Inputs&)> compute;
  /// Reads the thread's `in` and sets its `out`. Without it, the thread meets its whole warp.
  std::function<void(Machine&, Thread&)> execute;
  /// Runs once, when these lanes have all met at the instruction, and sees to it that they are resumed.
  std::function<void(Machine&, Warp&, uint32_t lanes)> collective;
};

/// What the compiled code can ask about its thread.
enum class Special : uint8_t { ThreadIndex, BlockIndex, BlockThreads, GridBlocks, Rank, ClusterBlocks, SharedMemory };

}  // namespace tw::sim
