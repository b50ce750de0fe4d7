#include "harness.h"

#include "compile/ascend_passes.h"
#include "expr/buffer_bytes.h"

namespace tw {

AscendCall::AscendCall(const std::string& text, const Signature& signature, int chip, const std::string& steps) {
  const Kernel kernel({"kernel.tw", text},
                      {.target = "ascend:" + std::to_string(chip), .schedule = {{"steps", steps}}});
  const std::shared_ptr<const Program> program = kernel.program(signature);
  code = compile_for_ascend(*program, kernel.options());
  tensors = tensors_of(*program);
}

AscendOutcome AscendCall::run(const std::string& source, int chip, uint64_t seed) const {
  std::vector<std::vector<std::byte>> memory(tensors.size());
  std::vector<AscendTensor> views;
  for (const Buffer& tensor : tensors) {
    std::vector<std::byte>& bytes = memory[views.size()];
    bytes.resize(static_cast<size_t>(bytes_of(tensor)));
    views.push_back({tensor->name, bytes, bytes_of(tensor->type), tensor->role != BufferRole::Result,
                     tensor->role != BufferRole::Input});
  }
  return SimulatedAscend({source, code.plan}, describe_ascend(chip), "").run(views, seed);
}

}  // namespace tw
