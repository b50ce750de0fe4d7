#include "codegen/cpu/generate.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/raw_ostream.h>

#include <memory>
#include <mutex>

#include "codegen/cpu/llvm_module.h"

namespace tw {
namespace {

/// Lane IR is already vectorised and unrolled, so little is left to do, and LLVM's usual pipeline would double the
/// time.
constexpr const char* kPipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const { Dispose(handle); }
};

template <typename Handle, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Dispose>>;

void register_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

const char* triple_of(const CpuDescription& cpu) {
  return cpu.architecture == Architecture::X86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
}

Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> make_machine(const CpuDescription& cpu) {
  register_targets();
  LLVMTargetRef target = nullptr;
  ensure(LLVMGetTargetFromTriple(triple_of(cpu), &target, nullptr) == 0, "LLVM lacks the architecture");
  std::string features;
  for (const std::string& feature : cpu.features) features += (features.empty() ? "+" : ",+") + feature;
  if (cpu.has("avx512f")) features += ",+evex512";
  const char* model = cpu.architecture == Architecture::X86 ? "x86-64" : "generic";
  return Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>(LLVMCreateTargetMachine(
      target, triple_of(cpu), model, features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall));
}

void optimize(llvm::Module& module, const CpuDescription& cpu, LLVMTargetMachineRef machine) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) fail_internal("invalid LLVM IR: " + problems);
  // The baseline model would be tuned for processors that had no wide vectors, and split unaligned ones.
  if (cpu.has("avx2")) {
    for (llvm::Function& function : module)
      function.addFnAttr("tune-cpu", cpu.has("avx512f") ? "x86-64-v4" : "x86-64-v3");
  }
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
  if (LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), kPipeline, machine, options.get())) {
    fail_internal(Owned<char*, LLVMDisposeErrorMessage>(LLVMGetErrorMessage(error)).get());
  }
}

}  // namespace

std::string generate_cpu(const LaneProgram& program, const CpuDescription& cpu, CpuOutput output) {
  const auto machine = make_machine(cpu);
  llvm::LLVMContext context;
  llvm::Module module("tilewright", context);
  module.setTargetTriple(triple_of(cpu));
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine.get()));
  LLVMSetModuleDataLayout(llvm::wrap(&module), layout.get());
  emit_functions(program, cpu, module);
  optimize(module, cpu, machine.get());
  if (output == CpuOutput::LlvmIr)
    return Owned<char*, LLVMDisposeMessage>(LLVMPrintModuleToString(llvm::wrap(&module))).get();

  char* message = nullptr;
  LLVMMemoryBufferRef bytes = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), llvm::wrap(&module),
                                          output == CpuOutput::Object ? LLVMObjectFile : LLVMAssemblyFile, &message,
                                          &bytes) != 0) {
    fail_internal(Owned<char*, LLVMDisposeMessage>(message).get());
  }
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(bytes);
  return {LLVMGetBufferStart(bytes), LLVMGetBufferSize(bytes)};
}

}  // namespace tw
