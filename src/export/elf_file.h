#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <vector>

#include "export/library_image.h"

namespace tw {

template <typename Entry>
std::string bytes_of_all(const std::vector<Entry>& entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry)};
}

class StringTable {
 public:
  /// Gives its offset.
  uint32_t add(const std::string& text);
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_ = std::string(1, '\0');
};

/// Writes an ELF file for an image, all but the image's constants, which must follow it. So they are never copied.
class ElfFile {
 public:
  /// Leaves room for the headers of `segments` segments.
  ElfFile(const LibraryImage& image, size_t segments);

  /// These give the section's number. One that is loaded has its offset as its address, if there are segments.
  uint32_t add_section(const std::string& name, Elf64_Shdr header, const std::string& contents);
  uint32_t add_image_section(LibraryImage::Section section);
  static const char* name_of(LibraryImage::Section section);
  /// Goes on at a multiple of `bytes`.
  void align(int64_t bytes);

  [[nodiscard]] Elf64_Shdr& header_of(uint32_t section) { return headers_.at(section); }
  [[nodiscard]] std::byte* contents_of(uint32_t section);
  [[nodiscard]] uint32_t number_of(LibraryImage::Section section) const { return numbers_.at(section); }
  /// As a table holds it, once its section has its place.
  [[nodiscard]] Elf64_Sym describe(const LibraryImage::Symbol& symbol, uint32_t name) const;

  /// Adds the table of all symbols, and gives its number.
  uint32_t add_symbols();
  /// The position in that table of one of the image's.
  [[nodiscard]] size_t position_of(size_t symbol) const { return positions_.at(symbol); }
  /// Fixes the place of the constants, on a multiple of `alignment`. No section may be added after this.
  void close(int64_t alignment);
  [[nodiscard]] std::string finish(const std::vector<Elf64_Phdr>& segments);

 private:
  const LibraryImage& image_;
  bool has_segments_;
  std::string bytes_;
  std::vector<Elf64_Shdr> headers_;
  StringTable section_names_;
  std::array<uint32_t, LibraryImage::kSections> numbers_{};
  std::vector<size_t> positions_;
  std::vector<uint32_t> symbol_names_;
  uint32_t symbols_ = 0;
  size_t headers_offset_ = 0;
};

}  // namespace tw
