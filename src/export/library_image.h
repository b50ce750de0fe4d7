#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

/// Object files merged into one, as by `ld -r`, from which both kinds of library are written.
class LibraryImage {
 public:
  /// In their order in memory. `Sealed` is writable only while the library is loaded. `Constants` is last, as it may
  /// take gigabytes.
  enum Section : uint8_t { ReadOnly, Code, Sealed, Constructors, Destructors, Data, Constants, Imported };
  static constexpr size_t kSections = Imported;
  /// Of every section, and enough for anything in one.
  static constexpr int64_t kAlignment = 256;

  struct Symbol {
    std::string name;
    Section section = Imported;
    int64_t offset = 0;
    int64_t bytes = 0;
    bool is_function = false;
    bool is_exported = false;
  };

  struct Relocation {
    Section section = Code;
    int64_t offset = 0;
    uint64_t type = 0;
    size_t symbol = 0;
    int64_t addend = 0;
  };

  explicit LibraryImage(Architecture architecture) : architecture_(architecture) {}

  [[nodiscard]] Architecture architecture() const { return architecture_; }
  [[nodiscard]] const std::string& contents(size_t section) const { return contents_.at(section); }
  [[nodiscard]] const std::vector<Symbol>& symbols() const { return symbols_; }
  [[nodiscard]] const std::vector<Relocation>& relocations() const { return relocations_; }

  /// Gives their offset.
  int64_t append(Section section, std::string bytes, int64_t alignment);
  /// Objects that are added later may refer to it.
  void define(const Symbol& symbol);
  void move(const std::string& name, int64_t offset) { symbols_[globals_.at(name)].offset = offset; }
  [[nodiscard]] std::optional<Symbol> find(const std::string& name) const;

  /// Its global symbols serve later objects, and are not exported; a name that none has defined is the C library's.
  /// `prefix` goes before the names of its functions, which only profilers and debuggers see.
  void add_object(std::string_view bytes, const std::string& prefix);

 private:
  size_t import(const std::string& name);

  Architecture architecture_;
  std::array<std::string, kSections> contents_;
  std::vector<Symbol> symbols_;
  std::vector<Relocation> relocations_;
  std::map<std::string, size_t> globals_;
};

}  // namespace tw
