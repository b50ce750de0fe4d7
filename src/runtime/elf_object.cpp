#include "runtime/elf_object.h"

#include <algorithm>

#include "support/diagnostic.h"

namespace tw {
namespace {

std::string_view slice(std::string_view whole, size_t offset, size_t bytes) {
  ensure(offset <= whole.size() && bytes <= whole.size() - offset, "an object file is cut short");
  return whole.substr(offset, bytes);
}

template <typename Entry>
std::vector<Entry> entries_of(std::string_view bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  std::copy_n(bytes.begin(), entries.size() * sizeof(Entry), reinterpret_cast<char*>(entries.data()));
  return entries;
}

std::string text_at(std::string_view table, size_t offset) {
  const std::string_view rest = table.substr(std::min(offset, table.size()));
  return std::string(rest.substr(0, rest.find('\0')));
}

}  // namespace

ElfObject::ElfObject(std::string_view bytes) : bytes_(bytes) {
  const auto header = entries_of<Elf64_Ehdr>(slice(bytes, 0, sizeof(Elf64_Ehdr))).at(0);
  if (!bytes.starts_with(ELFMAG)) return;
  machine_ = header.e_machine;
  sections_ = entries_of<Elf64_Shdr>(slice(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  if (header.e_shstrndx < sections_.size()) section_names_ = contents_of(sections_[header.e_shstrndx]);
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_SYMTAB) continue;
    symbols_ = entries_of<Elf64_Sym>(contents_of(section));
    symbol_names_ = contents_of(sections_.at(section.sh_link));
  }
}

std::string_view ElfObject::contents_of(const Elf64_Shdr& section) const {
  return slice(bytes_, section.sh_offset, section.sh_size);
}

std::vector<Elf64_Rela> ElfObject::relocations_in(const Elf64_Shdr& section) const {
  return entries_of<Elf64_Rela>(contents_of(section));
}

std::string ElfObject::name_of(const Elf64_Sym& symbol) const { return text_at(symbol_names_, symbol.st_name); }
std::string ElfObject::name_of(const Elf64_Shdr& section) const { return text_at(section_names_, section.sh_name); }

}  // namespace tw
