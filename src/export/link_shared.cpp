#include <algorithm>
#include <cstring>

#include "export/elf_file.h"
#include "export/link.h"
#include "runtime/relocation.h"
#include "support/diagnostic.h"

namespace tw {
namespace {

using Section = LibraryImage::Section;

struct Machine {
  int64_t page_bytes;  // the largest that a kernel may use
  uint64_t absolute;
  uint64_t relative;
  uint64_t slot_address;
  std::array<uint32_t, 4> stub;  // jumps through a slot
};

constexpr Machine kX86 = {4 << 10, R_X86_64_64, R_X86_64_RELATIVE, R_X86_64_GLOB_DAT, {0x000025FF}};  // jmp *slot(%rip)
// adrp x16, slot; ldr x16, [x16, slot]; br x16
constexpr Machine kAArch64 = {
    64 << 10, R_AARCH64_ABS64, R_AARCH64_RELATIVE, R_AARCH64_GLOB_DAT, {0x90000010, 0xF9400210, 0xD61F0200}};

constexpr size_t kSegments = 6;
constexpr size_t kDynamicEntries = 20;

/// What the loader needs is sized first, and filled in when every address is known.
class SharedLinker {
 public:
  explicit SharedLinker(const LibraryImage& image)
      : image_(image), machine_(image.architecture() == Architecture::X86 ? kX86 : kAArch64), file_(image, kSegments) {
    for (size_t symbol = 0; symbol < image.symbols().size(); ++symbol) {
      const LibraryImage::Symbol& one = image.symbols()[symbol];
      if (is_imported(symbol)) slots_.emplace(symbol, slots_.size());
      if (is_imported(symbol) || one.is_exported)
        visible_.emplace(symbol, Visible{visible_.size() + 1, names_.add(one.name)});
    }
    for (const LibraryImage::Relocation& relocation : image.relocations()) {
      if (needs_slot(relocation.type)) slots_.emplace(relocation.symbol, slots_.size());
    }
  }

  std::string link(const std::string& file_name, bool needs_libm) {
    tag(DT_SONAME, names_.add(file_name));
    if (needs_libm) tag(DT_NEEDED, names_.add("libm.so.6"));
    tag(DT_NEEDED, names_.add("libc.so.6"));
    lay_out();
    fill_slots();
    for (const LibraryImage::Relocation& relocation : image_.relocations()) apply(relocation);
    describe_to_loader();
    return file_.finish(segments());
  }

 private:
  struct Visible {
    size_t position;
    uint32_t name;
  };

  [[nodiscard]] bool is_imported(size_t symbol) const { return image_.symbols()[symbol].section == Section::Imported; }
  int64_t start_of(uint32_t section) { return static_cast<int64_t>(file_.header_of(section).sh_addr); }
  int64_t slot_of(size_t symbol) { return slots_.contains(symbol) ? start_of(slot_table_) + 8 * slots_.at(symbol) : 0; }
  void tag(int64_t name, uint64_t value) { tags_.push_back({name, {value}}); }

  /// An imported function's is that of its stub. The imported have the first slots, and a stub for each.
  int64_t address_of(size_t symbol) {
    if (is_imported(symbol)) return start_of(stubs_) + slots_.at(symbol) * int64_t{sizeof machine_.stub};
    return static_cast<int64_t>(file_.describe(image_.symbols()[symbol], 0).st_value);
  }

  uint32_t reserve(const std::string& name, Elf64_Shdr header, size_t entries) {
    header.sh_flags |= SHF_ALLOC;
    return file_.add_section(name, header, std::string(entries * header.sh_entsize, '\0'));
  }

  template <typename Entry>
  void fill(uint32_t section, const std::vector<Entry>& entries) {
    ensure(entries.size() * sizeof(Entry) <= file_.header_of(section).sh_size, "a table has outgrown its section");
    std::ranges::copy(bytes_of_all(entries), reinterpret_cast<char*>(file_.contents_of(section)));
  }

  void lay_out() {
    const auto absolutes = std::ranges::count(image_.relocations(), machine_.absolute, &LibraryImage::Relocation::type);
    strings_ = file_.add_section(".dynstr", {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC}, names_.bytes());
    symbols_ =
        reserve(".dynsym", {.sh_type = SHT_DYNSYM, .sh_link = strings_, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
                visible_.size() + 1);
    hashes_ = reserve(".hash", {.sh_type = SHT_HASH, .sh_link = symbols_, .sh_entsize = 4}, visible_.size() + 4);
    fixups_ = reserve(".rela.dyn", {.sh_type = SHT_RELA, .sh_link = symbols_, .sh_entsize = sizeof(Elf64_Rela)},
                      slots_.size() + static_cast<size_t>(absolutes));
    file_.add_image_section(Section::ReadOnly);
    file_.add_image_section(Section::Code);
    stubs_ = reserve(".plt", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_EXECINSTR, .sh_entsize = sizeof machine_.stub},
                     slots_.size());
    file_.align(machine_.page_bytes);
    dynamic_ =
        reserve(".dynamic",
                {.sh_type = SHT_DYNAMIC, .sh_flags = SHF_WRITE, .sh_link = strings_, .sh_entsize = sizeof(Elf64_Dyn)},
                kDynamicEntries);
    slot_table_ = reserve(".got", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_WRITE, .sh_entsize = 8}, slots_.size());
    for (const Section section : {Section::Sealed, Section::Constructors, Section::Destructors})
      file_.add_image_section(section);
    file_.align(machine_.page_bytes);
    file_.add_image_section(Section::Data);
    file_.add_image_section(Section::Constants);
    file_.add_symbols();
    file_.close(machine_.page_bytes);
  }

  /// Has the loader store the symbol's address.
  void store_at_load(int64_t place, size_t symbol, uint64_t type, int64_t addend) {
    const bool is_own = !is_imported(symbol);
    loader_fixups_.push_back({static_cast<uint64_t>(place),
                              is_own ? machine_.relative : ELF64_R_INFO(visible_.at(symbol).position, type),
                              is_own ? address_of(symbol) + addend : addend});
  }

  void fill_slots() {
    for (const auto& [symbol, slot] : slots_) {
      store_at_load(slot_of(symbol), symbol, machine_.slot_address, 0);
      if (!is_imported(symbol)) continue;
      std::byte* stub = file_.contents_of(stubs_) + slot * sizeof machine_.stub;
      std::memcpy(stub, machine_.stub.data(), sizeof machine_.stub);
      const auto aim = [&](uint64_t type, int offset, int64_t addend) {
        relocate(type, stub + offset, {.place = address_of(symbol) + offset, .slot = slot_of(symbol)}, addend);
      };
      if (image_.architecture() == Architecture::X86) {
        aim(R_X86_64_GOTPCREL, 2, -4);
      } else {
        aim(R_AARCH64_ADR_GOT_PAGE, 0, 0);
        aim(R_AARCH64_LD64_GOT_LO12_NC, 4, 0);
      }
    }
  }

  void apply(const LibraryImage::Relocation& relocation) {
    const uint32_t section = file_.number_of(relocation.section);
    const int64_t place = start_of(section) + relocation.offset;
    if (relocation.type == machine_.absolute) {
      ensure(relocation.section > Section::Code, "code that is not position-independent is in a library");
      store_at_load(place, relocation.symbol, relocation.type, relocation.addend);
      return;
    }
    const int64_t symbol = address_of(relocation.symbol);
    relocate(relocation.type, file_.contents_of(section) + relocation.offset,
             {.place = place, .symbol = symbol, .stub = symbol, .slot = slot_of(relocation.symbol)}, relocation.addend);
  }

  void describe_to_loader() {
    std::vector<Elf64_Sym> symbols(1);
    // So few symbols can share one bucket, whose chain leads from each to the one before.
    const auto count = static_cast<uint32_t>(visible_.size());
    std::vector<uint32_t> hashes = {1, count + 1, count, 0};
    for (const auto& [symbol, visible] : visible_) {
      symbols.push_back(file_.describe(image_.symbols()[symbol], visible.name));
      hashes.push_back(static_cast<uint32_t>(visible.position - 1));
    }
    const auto tag_section = [&](int64_t start, int64_t size, uint32_t section) {
      tag(start, file_.header_of(section).sh_addr);
      tag(size, file_.header_of(section).sh_size);
    };
    tag_section(DT_STRTAB, DT_STRSZ, strings_);
    tag_section(DT_RELA, DT_RELASZ, fixups_);
    tag_section(DT_INIT_ARRAY, DT_INIT_ARRAYSZ, file_.number_of(Section::Constructors));
    tag_section(DT_FINI_ARRAY, DT_FINI_ARRAYSZ, file_.number_of(Section::Destructors));
    tag(DT_HASH, file_.header_of(hashes_).sh_addr);
    tag(DT_SYMTAB, file_.header_of(symbols_).sh_addr);
    tag(DT_SYMENT, sizeof(Elf64_Sym));
    tag(DT_RELAENT, sizeof(Elf64_Rela));
    tag(DT_FLAGS, DF_BIND_NOW);
    tag(DT_NULL, 0);
    fill(symbols_, symbols);
    fill(hashes_, hashes);
    fill(fixups_, loader_fixups_);
    fill(dynamic_, tags_);
  }

  std::vector<Elf64_Phdr> segments() {
    const auto segment = [&](uint32_t type, uint32_t flags, uint64_t start, uint64_t end) {
      const uint64_t alignment = type == PT_LOAD ? static_cast<uint64_t>(machine_.page_bytes) : 8;
      return Elf64_Phdr{start == end && type == PT_LOAD ? PT_NULL : type,
                        flags,
                        start,
                        start,
                        start,
                        end - start,
                        end - start,
                        alignment};
    };
    const auto start = [&](uint32_t section) { return file_.header_of(section).sh_addr; };
    const auto end = [&](uint32_t section) { return start(section) + file_.header_of(section).sh_size; };
    const uint32_t data = file_.number_of(Section::Data);
    const uint32_t constants = file_.number_of(Section::Constants);
    return {segment(PT_LOAD, PF_R | PF_X, 0, end(stubs_)),
            segment(PT_LOAD, PF_R | PF_W, start(dynamic_), end(data)),
            segment(PT_LOAD, PF_R, start(constants), end(constants)),
            segment(PT_DYNAMIC, PF_R | PF_W, start(dynamic_), end(dynamic_)),
            segment(PT_GNU_RELRO, PF_R, start(dynamic_), start(data)),
            segment(PT_GNU_STACK, PF_R | PF_W, 0, 0)};
  }

  const LibraryImage& image_;
  const Machine& machine_;
  ElfFile file_;
  StringTable names_;
  std::map<size_t, Visible> visible_;  // by symbol
  std::map<size_t, int64_t> slots_;
  std::vector<Elf64_Rela> loader_fixups_;
  std::vector<Elf64_Dyn> tags_;

  // The numbers of sections.
  uint32_t strings_ = 0;
  uint32_t symbols_ = 0;
  uint32_t hashes_ = 0;
  uint32_t fixups_ = 0;
  uint32_t stubs_ = 0;
  uint32_t dynamic_ = 0;
  uint32_t slot_table_ = 0;
};

}  // namespace

std::string link_shared(const LibraryImage& image, const std::string& file_name, bool needs_libm) {
  return SharedLinker(image).link(file_name, needs_libm);
}

}  // namespace tw
