#include <fmt/core.h>

#include "export/elf_file.h"
#include "export/link.h"
#include "runtime/memory.h"
#include "support/diagnostic.h"

namespace tw {
namespace {

using Section = LibraryImage::Section;

/// A member's header has ten digits for it.
constexpr int64_t kLargestMemberBytes = 9'999'999'999;

std::string relocatable_object(const LibraryImage& image) {
  ElfFile file(image, 0);
  for (size_t section = 0; section < LibraryImage::kSections; ++section)
    file.add_image_section(static_cast<Section>(section));
  // Without it a linker would make the program's stack executable.
  file.add_section(".note.GNU-stack", {.sh_type = SHT_PROGBITS}, "");
  const uint32_t symbols = file.add_symbols();
  std::map<Section, std::vector<Elf64_Rela>> entries;
  for (const LibraryImage::Relocation& relocation : image.relocations()) {
    entries[relocation.section].push_back({static_cast<uint64_t>(relocation.offset),
                                           ELF64_R_INFO(file.position_of(relocation.symbol), relocation.type),
                                           relocation.addend});
  }
  for (const auto& [section, own] : entries) {
    file.add_section(std::string(".rela") + ElfFile::name_of(section),
                     {.sh_type = SHT_RELA,
                      .sh_flags = SHF_INFO_LINK,
                      .sh_link = symbols,
                      .sh_info = file.number_of(section),
                      .sh_entsize = sizeof(Elf64_Rela)},
                     bytes_of_all(own));
  }
  file.close(LibraryImage::kAlignment);
  return file.finish({});
}

/// With no time or owner, so that two builds give the same bytes.
std::string member_header(std::string_view name, int64_t bytes) {
  return fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name, 0, 0, 0, 644, bytes);
}

std::string big_endian(size_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U), static_cast<char>(number >> 8U),
          static_cast<char>(number)};
}

}  // namespace

std::string link_static(const LibraryImage& image) {
  const std::string object = relocatable_object(image);
  const int64_t object_bytes = std::ssize(object) + std::ssize(image.contents(Section::Constants));
  if (object_bytes > kLargestMemberBytes) {
    fail(Code::Limit,
         fmt::format("the library takes {}, and an archive holds at most {}", describe_bytes(object_bytes),
                     describe_bytes(kLargestMemberBytes)),
         {}, "export the model in parts, or with narrower weights");
  }

  std::string names;
  size_t count = 0;
  for (const LibraryImage::Symbol& symbol : image.symbols()) {
    if (!symbol.is_exported) continue;
    names += symbol.name + '\0';
    ++count;
  }
  names.resize(names.size() + names.size() % 2);
  const size_t index_bytes = 4 * (1 + count) + names.size();
  std::string archive = "!<arch>\n" + member_header("/", static_cast<int64_t>(index_bytes));
  const size_t object_offset = archive.size() + index_bytes;
  archive += big_endian(count);
  for (size_t symbol = 0; symbol < count; ++symbol) archive += big_endian(object_offset);
  return archive + names + member_header("kernels.o/", object_bytes) + object;
}

}  // namespace tw
