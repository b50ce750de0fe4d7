#include "export/runtime_objects.h"

#include <fmt/core.h>

#include <cstdint>

#include "support/diagnostic.h"
#include "target/features.h"

// Each is its size and then the bytes of a file in the build's folder, which is empty if it could not be made.
#define TILEWRIGHT_EMBED(name)                                                                                        \
  asm(".pushsection .rodata; .balign 8; .globl tilewright_" #name "; .hidden tilewright_" #name "; tilewright_" #name \
      ": .quad 2f - 1f; 1: .incbin \"" TILEWRIGHT_RUNTIME_FOLDER "/" #name ".o\"; 2: .popsection");                   \
  extern "C" const uint64_t tilewright_##name

// NOLINTBEGIN(readability-identifier-naming): the assembler's names
TILEWRIGHT_EMBED(cpu_x86_64);
TILEWRIGHT_EMBED(cpu_aarch64);
TILEWRIGHT_EMBED(cuda);
// NOLINTEND(readability-identifier-naming)

namespace tw {

std::string_view runtime_object(TargetKind kind, Architecture architecture) {
  const bool is_x86 = architecture == Architecture::X86;
  const uint64_t* size = kind == TargetKind::Cuda ? &tilewright_cuda
                         : is_x86                 ? &tilewright_cpu_x86_64
                                                  : &tilewright_cpu_aarch64;
  if (*size > 0) return {reinterpret_cast<const char*>(size + 1), *size};
  fail(Code::Unsupported,
       fmt::format("this Tilewright was built without a compiler for {}, so it lacks the runtime of such libraries",
                   name_of(architecture)),
       {},
       fmt::format("install Debian's g++-{}-linux-gnu, and build or install Tilewright again", name_of(architecture)));
}

}  // namespace tw
