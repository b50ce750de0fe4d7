#include "export/library_image.h"

#include <algorithm>

#include "runtime/elf_object.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

using Section = LibraryImage::Section;

/// Nothing unwinds through a library, so notes and the tables for that are dropped.
std::optional<Section> destination_of(const ElfObject& object, const Elf64_Shdr& section) {
  if ((section.sh_flags & SHF_ALLOC) == 0) return std::nullopt;
  if (section.sh_type == SHT_INIT_ARRAY) return Section::Constructors;
  if (section.sh_type == SHT_FINI_ARRAY) return Section::Destructors;
  const std::string name = object.name_of(section);
  if ((section.sh_type != SHT_PROGBITS && section.sh_type != SHT_NOBITS) || name == ".eh_frame") return std::nullopt;
  if ((section.sh_flags & SHF_EXECINSTR) != 0) return Section::Code;
  if ((section.sh_flags & SHF_WRITE) == 0) return Section::ReadOnly;
  return name.starts_with(".data.rel.ro") ? Section::Sealed : Section::Data;
}

}  // namespace

int64_t LibraryImage::append(Section section, std::string bytes, int64_t alignment) {
  ensure(alignment <= kAlignment, "a part of a library needs too much alignment");
  std::string& contents = contents_.at(section);
  const int64_t offset = round_up(std::ssize(contents), std::max<int64_t>(alignment, 1));
  contents.resize(static_cast<size_t>(offset));
  if (offset == 0) {
    contents = std::move(bytes);
  } else {
    contents += bytes;
  }
  return offset;
}

void LibraryImage::define(const Symbol& symbol) {
  globals_[symbol.name] = symbols_.size();
  symbols_.push_back(symbol);
}

std::optional<LibraryImage::Symbol> LibraryImage::find(const std::string& name) const {
  const auto found = globals_.find(name);
  return found == globals_.end() ? std::nullopt : std::optional(symbols_[found->second]);
}

size_t LibraryImage::import(const std::string& name) {
  if (!globals_.contains(name)) define({.name = name});
  return globals_.at(name);
}

void LibraryImage::add_object(std::string_view bytes, const std::string& prefix) {
  const ElfObject object(bytes);
  std::map<size_t, std::pair<Section, int64_t>> places;
  for (size_t number = 0; number < object.sections().size(); ++number) {
    const Elf64_Shdr& section = object.sections()[number];
    const std::optional<Section> destination = destination_of(object, section);
    if (!destination) continue;
    std::string contents =
        section.sh_type == SHT_NOBITS ? std::string(section.sh_size, '\0') : std::string(object.contents_of(section));
    places[number] = {*destination,
                      append(*destination, std::move(contents), static_cast<int64_t>(section.sh_addralign))};
  }

  std::map<size_t, size_t> renumbered;
  for (size_t number = 0; number < object.symbols().size(); ++number) {
    const Elf64_Sym& symbol = object.symbols()[number];
    if (!places.contains(symbol.st_shndx)) continue;
    const auto [section, start] = places.at(symbol.st_shndx);
    const std::string name = object.name_of(symbol);
    const bool is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    if (ELF64_ST_BIND(symbol.st_info) != STB_LOCAL) globals_[name] = symbols_.size();
    renumbered[number] = symbols_.size();
    symbols_.push_back({is_function ? prefix + name : name, section, start + static_cast<int64_t>(symbol.st_value),
                        static_cast<int64_t>(symbol.st_size), is_function});
  }

  for (const Elf64_Shdr& section : object.sections()) {
    if (section.sh_type != SHT_RELA || !places.contains(section.sh_info)) continue;
    const auto [destination, start] = places.at(section.sh_info);
    for (const Elf64_Rela& entry : object.relocations_in(section)) {
      const size_t number = ELF64_R_SYM(entry.r_info);
      const Elf64_Sym& symbol = object.symbols().at(number);
      ensure(renumbered.contains(number) || symbol.st_shndx == SHN_UNDEF,
             "an object refers to a section that was dropped");
      relocations_.push_back({destination, start + static_cast<int64_t>(entry.r_offset), ELF64_R_TYPE(entry.r_info),
                              renumbered.contains(number) ? renumbered.at(number) : import(object.name_of(symbol)),
                              entry.r_addend});
    }
  }
}

}  // namespace tw
