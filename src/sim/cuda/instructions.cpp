#include "sim/cuda/instructions.h"

namespace tw::sim {

Operation decode(Instruction& instruction) {
  // The first prefix that fits is taken, so `cp.async.bulk` comes before `cp.async`.
  for (const auto family : {arithmetic_decoders, conversion_decoders, tensor_copy_decoders, memory_decoders,
                            warp_decoders, barrier_decoders, mbarrier_decoders, matrix_decoders, warpgroup_decoders}) {
    for (const Decoder& decoder : family()) {
      if (!instruction.take_prefix(decoder.prefix)) continue;
      Operation operation = decoder.decode(instruction);
      instruction.finish();
      return operation;
    }
  }
  instruction.refuse("is an unknown instruction");
}

}  // namespace tw::sim
