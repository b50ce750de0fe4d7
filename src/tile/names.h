#pragma once

#include <string>
#include <unordered_map>

namespace tw {

/// Hands out names that differ from each other, so that a schedule can refer to what they name.
class NameSupply {
 public:
  /// `wanted` if it is free, else `wanted` with a number.
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (is_taken(name)) name = wanted + "_" + std::to_string(++claims_[wanted]);
    claims_[name] = 1;
    return name;
  }

  void reserve(const std::string& name) { claims_.try_emplace(name, 1); }

  [[nodiscard]] bool is_taken(const std::string& name) const { return claims_.contains(name); }

 private:
  std::unordered_map<std::string, int> claims_;
};

struct TileProgram;

/// A supply in which every buffer, operation, loop and axis of the program is taken.
NameSupply names_in(const TileProgram& program);

}  // namespace tw
