#include "runtime/loaded_code.h"

#include <dlfcn.h>
#include <elf.h>
#include <fmt/core.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <system_error>
#include <vector>

#include "runtime/elf_object.h"
#include "runtime/relocation.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

#if defined(__x86_64__)
constexpr int kMachine = EM_X86_64;
constexpr std::array<uint32_t, 2> kJump = {0x000225FF, 0};  // jmp *2(%rip)
#else
constexpr int kMachine = EM_AARCH64;
constexpr std::array<uint32_t, 2> kJump = {0x58000050, 0xD61F0200};  // ldr x16, 8; br x16
#endif

/// A function of the C library may be too far for a direct call. This serves as its entry in both the PLT and the GOT.
struct Stub {
  std::array<uint32_t, 2> jump = kJump;
  int64_t address = 0;
};

/// Lays the sections of an ELF object end to end, with a stub for each symbol after them. Generated code has no
/// writable data, and nothing unwinds through it.
class Linker {
 public:
  explicit Linker(std::string_view object) : object_(object) {
    ensure(object_.machine() == kMachine, "an object file is not for this machine");
    for (size_t number = 0; number < sections_.size(); ++number) {
      const Elf64_Shdr& section = sections_[number];
      if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type != SHT_PROGBITS) continue;
      offsets_[number] = round_up(stubs_, std::max<int64_t>(static_cast<int64_t>(section.sh_addralign), 1));
      stubs_ = round_up(offsets_[number] + std::ssize(object_.contents_of(section)), kScratchAlignment);
    }
  }

  [[nodiscard]] int64_t bytes() const { return stubs_ + std::ssize(symbols_) * int64_t{sizeof(Stub)}; }

  /// Gives the entry.
  std::byte* link(std::byte* image) const {
    for (const auto& [number, offset] : offsets_) {
      const std::string_view contents = object_.contents_of(sections_[number]);
      std::memcpy(image + offset, contents.data(), contents.size());
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || !offsets_.contains(section.sh_info)) continue;
      for (const Elf64_Rela& entry : object_.relocations_in(section)) {
        ensure(entry.r_offset < sections_[section.sh_info].sh_size, "a relocation is outside its section");
        const auto symbol = reinterpret_cast<int64_t>(address_of(symbols_.at(ELF64_R_SYM(entry.r_info)), image));
        std::byte* stub = image + stubs_ + ELF64_R_SYM(entry.r_info) * sizeof(Stub);
        const Stub contents{.address = symbol};
        std::memcpy(stub, &contents, sizeof contents);
        std::byte* place = image + offsets_.at(section.sh_info) + entry.r_offset;
        relocate(ELF64_R_TYPE(entry.r_info), place,
                 {.place = reinterpret_cast<int64_t>(place),
                  .symbol = symbol,
                  .stub = reinterpret_cast<int64_t>(stub),
                  .slot = reinterpret_cast<int64_t>(stub + offsetof(Stub, address))},
                 entry.r_addend);
      }
    }
    const auto entry =
        std::ranges::find(symbols_, kEntrySymbol, [&](const Elf64_Sym& one) { return object_.name_of(one); });
    ensure(entry != symbols_.end(), "an object file has no entry");
    return address_of(*entry, image);
  }

 private:
  [[nodiscard]] std::byte* address_of(const Elf64_Sym& symbol, std::byte* image) const {
    if (offsets_.contains(symbol.st_shndx)) return image + offsets_.at(symbol.st_shndx) + symbol.st_value;
    // The host process may have loaded the maths library privately, or not at all.
    static void* const library = dlopen(LIBM_SO, RTLD_NOW);
    void* address = symbol.st_shndx == SHN_UNDEF ? dlsym(library, object_.name_of(symbol).c_str()) : nullptr;
    if (address == nullptr) fail_internal(fmt::format("generated code needs '{}'", object_.name_of(symbol)));
    return static_cast<std::byte*>(address);
  }

  ElfObject object_;
  const std::vector<Elf64_Shdr>& sections_ = object_.sections();
  const std::vector<Elf64_Sym>& symbols_ = object_.symbols();
  std::map<size_t, int64_t> offsets_;  // in the image, of the sections that are loaded
  int64_t stubs_ = 0;
};

}  // namespace

LoadedCode::LoadedCode(std::string_view object) {
  const Linker linker(object);
  std::byte* image = image_.emplace(linker.bytes(), "generated code").data();
  entry_ = reinterpret_cast<CpuEntry>(linker.link(image));
  __builtin___clear_cache(reinterpret_cast<char*>(image), reinterpret_cast<char*>(image + linker.bytes()));
  if (mprotect(image, static_cast<size_t>(linker.bytes()), PROT_READ | PROT_EXEC) != 0) {
    fail(Code::Device, "the system refuses to run generated code: " + std::generic_category().message(errno), {},
         "allow this process to map executable memory, or use the target `interp`");
  }
}

}  // namespace tw
