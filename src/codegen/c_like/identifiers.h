#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "codegen/c_like/dialect.h"

namespace tw::c_like {

/// `name` as a short run of ASCII letters, digits and single underscores that starts with a letter.
std::string plain_name(std::string_view name);

/// The names in scope in one function. None is a keyword, a likely macro, or reserved by the dialect.
class Identifiers {
 public:
  explicit Identifiers(const Dialect& dialect) : dialect_(dialect) {}

  /// As near to `wanted` as can be.
  std::string claim(std::string_view wanted);
  /// Ends the scope of a name.
  void release(const std::string& name) { in_scope_.erase(name); }
  /// A name that no other has had or will have, and so may be declared anywhere.
  std::string temporary();

 private:
  const Dialect& dialect_;
  std::unordered_set<std::string> in_scope_;
  std::unordered_set<std::string> ever_claimed_;
  std::unordered_map<std::string, int> last_numbers_;
  int temporaries_ = 0;
};

/// Whether `word` is one of `words`, which have a space on each side.
bool is_listed(std::string_view word, std::string_view words);

}  // namespace tw::c_like
