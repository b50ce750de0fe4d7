#include "export/elf_file.h"

#include <algorithm>
#include <cstring>

#include "support/integer.h"

namespace tw {
namespace {

using Section = LibraryImage::Section;

struct SectionForm {
  const char* name;
  uint32_t type;
  uint64_t flags;
};

constexpr std::array<SectionForm, LibraryImage::kSections> kForms = {{{".rodata", SHT_PROGBITS, 0},
                                                                      {".text", SHT_PROGBITS, SHF_EXECINSTR},
                                                                      {".data.rel.ro", SHT_PROGBITS, SHF_WRITE},
                                                                      {".init_array", SHT_INIT_ARRAY, SHF_WRITE},
                                                                      {".fini_array", SHT_FINI_ARRAY, SHF_WRITE},
                                                                      {".data", SHT_PROGBITS, SHF_WRITE},
                                                                      {".lrodata", SHT_PROGBITS, 0}}};

/// A linker for x86-64 puts such a section after the rest, so that it keeps no code far from its data.
constexpr uint64_t kLargeSection = 0x10000000;

bool is_global(const LibraryImage::Symbol& symbol) { return symbol.is_exported || symbol.section == Section::Imported; }

}  // namespace

uint32_t StringTable::add(const std::string& text) {
  const auto offset = static_cast<uint32_t>(bytes_.size());
  bytes_.append(text).push_back('\0');
  return offset;
}

ElfFile::ElfFile(const LibraryImage& image, size_t segments)
    : image_(image),
      has_segments_(segments > 0),
      bytes_(sizeof(Elf64_Ehdr) + segments * sizeof(Elf64_Phdr), '\0'),
      headers_(1) {}

const char* ElfFile::name_of(Section section) { return kForms.at(section).name; }

void ElfFile::align(int64_t bytes) { bytes_.resize(static_cast<size_t>(round_up(std::ssize(bytes_), bytes))); }

uint32_t ElfFile::add_section(const std::string& name, Elf64_Shdr header, const std::string& contents) {
  if (header.sh_addralign == 0) header.sh_addralign = 8;
  align(static_cast<int64_t>(header.sh_addralign));
  header.sh_name = section_names_.add(name);
  header.sh_offset = bytes_.size();
  header.sh_addr = has_segments_ && (header.sh_flags & SHF_ALLOC) != 0 ? header.sh_offset : 0;
  header.sh_size = contents.size();
  bytes_ += contents;
  headers_.push_back(header);
  return static_cast<uint32_t>(headers_.size() - 1);
}

uint32_t ElfFile::add_image_section(Section section) {
  const SectionForm& form = kForms.at(section);
  // A gap between the lists of two objects would be called.
  const bool is_list = form.type != SHT_PROGBITS;
  Elf64_Shdr header{.sh_type = form.type,
                    .sh_flags = form.flags | SHF_ALLOC,
                    .sh_addralign = is_list ? sizeof(uint64_t) : LibraryImage::kAlignment,
                    .sh_entsize = is_list ? sizeof(uint64_t) : 0};
  if (section != Section::Constants)
    return numbers_.at(section) = add_section(form.name, header, image_.contents(section));
  if (image_.architecture() == Architecture::X86 && !image_.contents(section).empty()) header.sh_flags |= kLargeSection;
  return numbers_.at(section) = add_section(image_.contents(section).empty() ? ".rodata.none" : form.name, header, "");
}

std::byte* ElfFile::contents_of(uint32_t section) {
  return reinterpret_cast<std::byte*>(bytes_.data()) + header_of(section).sh_offset;
}

Elf64_Sym ElfFile::describe(const LibraryImage::Symbol& symbol, uint32_t name) const {
  const uint32_t section = symbol.section == Section::Imported ? SHN_UNDEF : number_of(symbol.section);
  const int type = symbol.is_function ? STT_FUNC : symbol.bytes > 0 ? STT_OBJECT : STT_NOTYPE;
  return {.st_name = name,
          .st_info = static_cast<unsigned char>(ELF64_ST_INFO(is_global(symbol) ? STB_GLOBAL : STB_LOCAL, type)),
          .st_shndx = static_cast<uint16_t>(section),
          .st_value = headers_.at(section).sh_addr + static_cast<uint64_t>(symbol.offset),
          .st_size = static_cast<uint64_t>(symbol.bytes)};
}

uint32_t ElfFile::add_symbols() {
  const std::vector<LibraryImage::Symbol>& symbols = image_.symbols();
  // The first entry is empty, and local ones come before global ones.
  const auto first_global = static_cast<uint32_t>(1 + std::ssize(symbols) - std::ranges::count_if(symbols, is_global));
  size_t next_local = 1;
  size_t next_global = first_global;
  StringTable names;
  for (const LibraryImage::Symbol& symbol : symbols) {
    positions_.push_back(is_global(symbol) ? next_global++ : next_local++);
    symbol_names_.push_back(names.add(symbol.name));
  }
  const uint32_t strings = add_section(".strtab", {.sh_type = SHT_STRTAB}, names.bytes());
  return symbols_ = add_section(
             ".symtab",
             {.sh_type = SHT_SYMTAB, .sh_link = strings, .sh_info = first_global, .sh_entsize = sizeof(Elf64_Sym)},
             std::string(next_global * sizeof(Elf64_Sym), '\0'));
}

void ElfFile::close(int64_t alignment) {
  const uint32_t own_name = section_names_.add(".shstrtab");
  header_of(add_section("", {.sh_type = SHT_STRTAB}, std::string(section_names_.bytes()))).sh_name = own_name;
  align(8);
  headers_offset_ = bytes_.size();
  bytes_.resize(headers_offset_ + headers_.size() * sizeof(Elf64_Shdr));
  align(alignment);
  Elf64_Shdr& constants = header_of(number_of(Section::Constants));
  constants.sh_offset = bytes_.size();
  constants.sh_addr = has_segments_ ? constants.sh_offset : 0;
  constants.sh_size = image_.contents(Section::Constants).size();
}

std::string ElfFile::finish(const std::vector<Elf64_Phdr>& segments) {
  for (size_t at = 0; at < positions_.size(); ++at) {
    const Elf64_Sym symbol = describe(image_.symbols()[at], symbol_names_[at]);
    std::memcpy(contents_of(symbols_) + positions_[at] * sizeof symbol, &symbol, sizeof symbol);
  }
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = static_cast<uint16_t>(has_segments_ ? ET_DYN : ET_REL),
      .e_machine = static_cast<uint16_t>(image_.architecture() == Architecture::X86 ? EM_X86_64 : EM_AARCH64),
      .e_version = EV_CURRENT,
      .e_phoff = has_segments_ ? sizeof(Elf64_Ehdr) : 0,
      .e_shoff = headers_offset_,
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = static_cast<uint16_t>(has_segments_ ? sizeof(Elf64_Phdr) : 0),
      .e_phnum = static_cast<uint16_t>(segments.size()),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<uint16_t>(headers_.size()),
      .e_shstrndx = static_cast<uint16_t>(headers_.size() - 1)};
  std::ranges::copy(bytes_of_all(std::vector{header}) + bytes_of_all(segments), bytes_.data());
  std::ranges::copy(bytes_of_all(headers_), bytes_.data() + headers_offset_);
  return std::move(bytes_);
}

}  // namespace tw
