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

template <typename Value>
void store(std::byte* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

/// Puts the low `width` bits of `value` in an instruction, from bit `first` up.
void set_field(std::byte* place, int64_t value, unsigned first, unsigned width) {
  uint32_t instruction = 0;
  std::memcpy(&instruction, place, sizeof instruction);
  const uint32_t mask = ((1U << width) - 1) << first;
  store(place, (instruction & ~mask) | ((static_cast<uint32_t>(value) << first) & mask));
}

/// The relocations of position-independent code. The numbers of the two architectures do not overlap.
void relocate(uint64_t type, std::byte* place, int64_t symbol, int64_t stub, int64_t addend) {
  const auto here = reinterpret_cast<int64_t>(place);
  const int64_t slot = stub + int64_t{offsetof(Stub, address)};
  const auto set_page = [&](int64_t address) {
    const int64_t pages = (address >> 12) - (here >> 12);
    set_field(place, pages, 29, 2);
    set_field(place, pages >> 2, 5, 19);
  };
  const auto set_offset = [&](int64_t address, int shift) { set_field(place, (address & 0xFFF) >> shift, 10, 12); };
  const auto set_distance = [&](int64_t address) {
    ensure(std::abs(address - here) < INT32_MAX, "generated code refers to something too far away");
    store(place, static_cast<int32_t>(address - here));
  };
  const auto callee = [&] { return std::abs(symbol - here) < 1 << 26 ? symbol : stub; };
  switch (type) {
    case R_X86_64_64:
    case R_AARCH64_ABS64: store(place, symbol + addend); break;
    case R_X86_64_PC32:
    case R_AARCH64_PREL32: set_distance(symbol + addend); break;
    case R_X86_64_PLT32: set_distance(callee() + addend); break;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: set_distance(slot + addend); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: set_field(place, (callee() + addend - here) >> 2, 0, 26); break;
    case R_AARCH64_ADR_PREL_PG_HI21: set_page(symbol + addend); break;
    case R_AARCH64_ADR_GOT_PAGE: set_page(slot); break;
    case R_AARCH64_LD64_GOT_LO12_NC: set_offset(slot, 3); break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: set_offset(symbol + addend, 0); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: set_offset(symbol + addend, 1); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: set_offset(symbol + addend, 2); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: set_offset(symbol + addend, 3); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: set_offset(symbol + addend, 4); break;
    default: fail_internal(fmt::format("generated code has a relocation of type {}", type));
  }
}

/// Lays the sections of an ELF object end to end, with a stub for each symbol after them. Generated code has no
/// writable data, and nothing unwinds through it.
class Linker {
 public:
  explicit Linker(std::string_view object) : object_(object) {
    const auto header = read<Elf64_Ehdr>(0, 1).front();
    ensure(object.starts_with(ELFMAG) && header.e_machine == kMachine, "an object file is not for this machine");
    sections_ = read<Elf64_Shdr>(header.e_shoff, header.e_shnum);
    for (size_t number = 0; number < sections_.size(); ++number) {
      const Elf64_Shdr& section = sections_[number];
      if (section.sh_type == SHT_SYMTAB) {
        symbols_ = entries_of<Elf64_Sym>(section);
        names_ = contents_of(sections_.at(section.sh_link));
      }
      if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type != SHT_PROGBITS) continue;
      offsets_[number] = round_up(stubs_, std::max<int64_t>(static_cast<int64_t>(section.sh_addralign), 1));
      stubs_ = round_up(offsets_[number] + std::ssize(contents_of(section)), kScratchAlignment);
    }
  }

  [[nodiscard]] int64_t bytes() const { return stubs_ + std::ssize(symbols_) * int64_t{sizeof(Stub)}; }

  /// Gives the entry.
  std::byte* link(std::byte* image) const {
    for (const auto& [number, offset] : offsets_) {
      const std::string_view contents = contents_of(sections_[number]);
      std::memcpy(image + offset, contents.data(), contents.size());
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || !offsets_.contains(section.sh_info)) continue;
      for (const Elf64_Rela& entry : entries_of<Elf64_Rela>(section)) {
        ensure(entry.r_offset < sections_[section.sh_info].sh_size, "a relocation is outside its section");
        const auto symbol = reinterpret_cast<int64_t>(address_of(symbols_.at(ELF64_R_SYM(entry.r_info)), image));
        std::byte* stub = image + stubs_ + ELF64_R_SYM(entry.r_info) * sizeof(Stub);
        store(stub, Stub{.address = symbol});
        relocate(ELF64_R_TYPE(entry.r_info), image + offsets_.at(section.sh_info) + entry.r_offset, symbol,
                 reinterpret_cast<int64_t>(stub), entry.r_addend);
      }
    }
    const auto entry = std::ranges::find(symbols_, kEntrySymbol, [&](const Elf64_Sym& one) { return name_of(one); });
    ensure(entry != symbols_.end(), "an object file has no entry");
    return address_of(*entry, image);
  }

 private:
  [[nodiscard]] std::string_view slice(size_t offset, size_t bytes) const {
    ensure(offset <= object_.size() && bytes <= object_.size() - offset, "an object file is cut short");
    return object_.substr(offset, bytes);
  }

  [[nodiscard]] std::string_view contents_of(const Elf64_Shdr& section) const {
    return slice(section.sh_offset, section.sh_size);
  }

  template <typename Entry>
  [[nodiscard]] std::vector<Entry> read(size_t offset, size_t count) const {
    const std::string_view bytes = slice(offset, count * sizeof(Entry));
    std::vector<Entry> entries(count);
    std::ranges::copy(bytes, reinterpret_cast<char*>(entries.data()));
    return entries;
  }

  template <typename Entry>
  [[nodiscard]] std::vector<Entry> entries_of(const Elf64_Shdr& section) const {
    return read<Entry>(section.sh_offset, section.sh_size / sizeof(Entry));
  }

  [[nodiscard]] std::string name_of(const Elf64_Sym& symbol) const {
    const std::string_view rest = names_.substr(std::min<size_t>(symbol.st_name, names_.size()));
    return std::string(rest.substr(0, rest.find('\0')));
  }

  [[nodiscard]] std::byte* address_of(const Elf64_Sym& symbol, std::byte* image) const {
    if (offsets_.contains(symbol.st_shndx)) return image + offsets_.at(symbol.st_shndx) + symbol.st_value;
    // The host process may have loaded the maths library privately, or not at all.
    static void* const library = dlopen(LIBM_SO, RTLD_NOW);
    void* address = symbol.st_shndx == SHN_UNDEF ? dlsym(library, name_of(symbol).c_str()) : nullptr;
    if (address == nullptr) fail_internal(fmt::format("generated code needs '{}'", name_of(symbol)));
    return static_cast<std::byte*>(address);
  }

  std::string_view object_;
  std::string_view names_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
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
