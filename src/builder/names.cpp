#include "builder/names.h"

#include <fmt/core.h>

#include <algorithm>

#include "lang/unicode.h"
#include "lang/vocabulary.h"

namespace tw::builder {
namespace {

/// Well below the language's limit, which leaves room for a number.
constexpr size_t kMostNameBytes = 512;

/// For those that the user did not name, in order of choice.
std::string_view letters_for(const Formula& size_or_index) {
  if (size_or_index.kind == FormulaKind::Size) return "N";
  return size_or_index.kind == FormulaKind::Axis ? "krstuv" : "ijklmnpq";
}

}  // namespace

std::string legal_name(std::string_view wanted, std::string_view otherwise) {
  if (wanted.empty()) return std::string(otherwise);
  std::string name;
  while (!wanted.empty() && name.size() < kMostNameBytes) {
    const auto [code, bytes] = lang::first_character(wanted);
    const bool is_kept = bytes > 0 && lang::continues_name(code);
    if (!is_kept || (name.empty() && !lang::starts_name(code))) name += '_';
    if (is_kept) name += wanted.substr(0, bytes);
    wanted.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return lang::is_reserved(name) ? name + '_' : name;
}

std::string shown_name(const BuiltTensor& tensor) { return legal_name(tensor.name, tensor.value ? "Y" : "X"); }

std::string shown_name(const Formula& size_or_index) {
  return legal_name(size_or_index.name, letters_for(size_or_index).substr(0, 1));
}

NameTable::NameTable(const std::vector<const Formula*>& sizes, const std::vector<const BuiltTensor*>& tensors) {
  std::unordered_map<std::string_view, const Formula*> first_of_name;
  std::vector<std::pair<const void*, std::string>> waiting;
  // Names that can stay as they were given go first, so that no made-up name displaces one.
  const auto claim = [&](const auto& named) {
    std::string name = shown_name(named);
    if (name == named.name && taken_.insert(name).second) {
      names_.emplace(&named, std::move(name));
    } else {
      waiting.emplace_back(&named, std::move(name));
    }
  };
  for (const Formula* size : sizes) {
    if (size->name.empty() || first_of_name.emplace(size->name, size).second) claim(*size);
  }
  for (const BuiltTensor* tensor : tensors) claim(*tensor);
  std::unordered_map<std::string, int> next_numbers;
  for (const auto& [named, base] : waiting) {
    names_.emplace(named, take_numbered(base, next_numbers.try_emplace(base, 2).first->second));
  }
  for (const Formula* size : sizes) {
    if (!names_.contains(size)) names_.emplace(size, names_.at(first_of_name.at(size->name)));
  }
}

std::string NameTable::take_for(const Formula& index) {
  for (const char letter : index.name.empty() ? letters_for(index) : "") {
    if (const std::string name(1, letter); taken_.insert(name).second) return name;
  }
  int number = 2;
  return take_numbered(shown_name(index), number);
}

std::string NameTable::take_numbered(const std::string& base, int& number) {
  std::string name = base;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", base, number++);
  return name;
}

}  // namespace tw::builder
