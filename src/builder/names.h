#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "builder/formula.h"

namespace tw::builder {

/// A name that the language takes, as like `wanted` as can be. An empty one gives `otherwise`.
std::string legal_name(std::string_view wanted, std::string_view otherwise);

/// What a message calls a tensor, a size or an index. It is legal, but another may have it too.
std::string shown_name(const BuiltTensor& tensor);
std::string shown_name(const Formula& size_or_index);

/// The names in one text, all legal and all different.
class NameTable {
 public:
  /// Where names clash, sizes keep theirs, since a call gives them by name, and then the earlier tensors. Of several
  /// sizes that are one, any may be given.
  NameTable(const std::vector<const Formula*>& sizes, const std::vector<const BuiltTensor*>& tensors);

  [[nodiscard]] const std::string& of(const Formula& size) const { return names_.at(&size); }
  [[nodiscard]] const std::string& of(const BuiltTensor& tensor) const { return names_.at(&tensor); }

  /// A name for an index, which is taken until `release`.
  std::string take_for(const Formula& index);
  void release(const std::string& name) { taken_.erase(name); }

 private:
  /// `base`, or else `base` with a number from `number` on.
  std::string take_numbered(const std::string& base, int& number);

  std::unordered_map<const void*, std::string> names_;
  std::unordered_set<std::string> taken_;
};

}  // namespace tw::builder
