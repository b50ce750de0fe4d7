#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lang/syntax.h"
#include "lang/value.h"

namespace tw::lang {

using FunctionTable = std::unordered_map<std::string_view, const FunctionSyntax*>;

/// What a name stands for.
struct Symbol {
  enum class Kind : uint8_t {
    Type,
    Size,
    Index,
    Argument,   // a scalar passed to a `fn`
    Tensor,     // of any rank, so a scalar parameter and a `var` too
    Undefined,  // a result before its definition, or a tensor within its own
  };
  Kind kind = Kind::Undefined;
  Span name;
  Value value;                     // Size, Index, Argument; of a Tensor passed to a `fn`, only `source`
  Buffer buffer;                   // Tensor
  std::optional<ScalarType> type;  // Type, Tensor: as the language sees it, if it is known
};

/// "a size", "an index" and so on.
std::string_view describe(const Symbol& symbol);

/// The names visible in one kernel, or in one call of a `fn`. None shadows another.
class Scope {
 public:
  explicit Scope(const FunctionTable& functions) : functions_(functions) {}

  /// The result stays valid until its name is closed. Fails with `name` if the name is taken.
  Symbol& declare(Symbol symbol);
  [[nodiscard]] Symbol* find(std::string_view name);

  /// `close(mark())` forgets the names declared in between.
  [[nodiscard]] size_t mark() const { return names_.size(); }
  void close(size_t mark);

  [[nodiscard]] const std::vector<std::string_view>& names() const { return names_; }
  /// Where a name that has been closed was last declared.
  [[nodiscard]] std::optional<SourceLoc> closed_at(std::string_view name) const;

 private:
  const FunctionTable& functions_;
  std::unordered_map<std::string_view, Symbol> symbols_;
  std::unordered_map<std::string_view, SourceLoc> closed_;
  std::vector<std::string_view> names_;
};

/// `earlier` says what the name is already, such as "a size".
[[noreturn]] void fail_duplicate(const Span& name, std::string_view earlier, SourceLoc earlier_loc);

}  // namespace tw::lang
