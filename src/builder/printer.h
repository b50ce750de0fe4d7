#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "builder/formula.h"
#include "builder/names.h"

namespace tw::builder {

/// Writes formulas and tensors in the kernel language, with the fewest parentheses.
class SourcePrinter {
 public:
  explicit SourcePrinter(NameTable& names) : names_(names) {}

  /// Names its free indices. One that is not `is_printable` is cut short with "...".
  std::string expression(const Formula& formula);
  /// `A: f32[M, N]`.
  std::string parameter(const BuiltTensor& tensor);
  /// Its definition and any loop of updates, each line after `indent` and with its newline.
  std::string statements(const BuiltTensor& tensor, std::string_view indent);

 private:
  /// An index in scope.
  struct BoundIndex {
    const Formula* index = nullptr;
    const Formula* extent = nullptr;  // null where the range must be written
    std::string name;
    std::string use;
    std::string range;
    bool is_whole_subscript = false;
  };

  /// Each writes in parentheses what binds more loosely than `strength`.
  void write(std::string& out, const Formula& formula, int strength);
  std::string text_of(const Formula& formula, int strength);
  void write_bare(std::string& out, const Formula& formula);
  void write_list(std::string& out, const Formulas& items);
  void write_element(std::string& out, const BuiltTensor& tensor, const Formulas& subscripts);
  void write_binary(std::string& out, const Formula& formula);
  void write_reduction(std::string& out, const Formula& formula);
  std::string updates(const BuiltTensor& tensor);

  /// Brings an index into scope, to run over its own range or else from 0 to `extent`.
  void bind(const Formula& index, const Formula* extent = nullptr);
  /// Ends the scope of the last `count` indices, and returns their ranges. With `may_infer`, those that follow from the
  /// subscripts are left out.
  std::string unbind(size_t count, bool may_infer);
  BoundIndex& find(const Formula& index);

  NameTable& names_;
  std::vector<BoundIndex> scope_;
  int64_t nodes_left_ = INT64_MAX;
  int64_t levels_left_ = INT64_MAX;
};

}  // namespace tw::builder
