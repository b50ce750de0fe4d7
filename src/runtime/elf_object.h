#pragma once

#include <elf.h>

#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// Reads an object file of our own making, whose bytes must outlive it.
class ElfObject {
 public:
  explicit ElfObject(std::string_view bytes);

  [[nodiscard]] int machine() const { return machine_; }
  [[nodiscard]] const std::vector<Elf64_Shdr>& sections() const { return sections_; }
  [[nodiscard]] const std::vector<Elf64_Sym>& symbols() const { return symbols_; }

  [[nodiscard]] std::string_view contents_of(const Elf64_Shdr& section) const;
  [[nodiscard]] std::vector<Elf64_Rela> relocations_in(const Elf64_Shdr& section) const;
  [[nodiscard]] std::string name_of(const Elf64_Sym& symbol) const;
  [[nodiscard]] std::string name_of(const Elf64_Shdr& section) const;

 private:
  std::string_view bytes_;
  std::string_view symbol_names_;
  std::string_view section_names_;
  int machine_ = EM_NONE;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
};

}  // namespace tw
