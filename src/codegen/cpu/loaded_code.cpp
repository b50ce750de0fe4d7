#include "codegen/cpu/loaded_code.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/cpu/llvm_module.h"
#include "support/diagnostic.h"

namespace tw {

/// Owns the mapped sections, and finds the few functions of the C library that generated code calls.
struct LoadedCode::Image : llvm::SectionMemoryManager {
  uint64_t getSymbolAddress(const std::string& name) override {
    // The host process may have loaded the maths library privately, or not at all.
    static void* const library = dlopen(LIBM_SO, RTLD_NOW);
    return reinterpret_cast<uint64_t>(dlsym(library, name.c_str()));
  }

  // Nothing unwinds through generated code.
  void registerEHFrames(uint8_t* /*address*/, uint64_t /*load_address*/, size_t /*size*/) override {}
};

LoadedCode::LoadedCode(std::string_view object) : image_(std::make_unique<Image>()) {
  auto file = llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "kernel"));
  if (!file) fail_internal(llvm::toString(file.takeError()));
  llvm::RuntimeDyld linker(*image_, *image_);
  linker.loadObject(**file);
  if (!linker.hasError()) linker.resolveRelocations();
  if (linker.hasError()) fail_internal(linker.getErrorString().str());
  if (std::string reason; image_->finalizeMemory(&reason)) {
    fail(Code::Device, "the system refuses to run generated code: " + reason, {},
         "allow this process to map executable memory, or use the target `interp`");
  }
  entry_ = reinterpret_cast<CpuEntry>(linker.getSymbolLocalAddress(kEntrySymbol));
  ensure(entry_ != nullptr, "the object file has no entry");
}

LoadedCode::~LoadedCode() = default;

}  // namespace tw
