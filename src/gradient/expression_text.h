#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "gradient/steps.h"

namespace tw::gradient {

/// An expression as written, with what the language will make of it.
struct Text {
  std::string text;
  int strength = 0;                   // how tightly it binds
  ScalarType type = ScalarType::I64;  // as the language sees it
  bool is_weak = false;               // of literals and sizes alone
};

/// Writes typed expressions back in the kernel language, leaving out the casts that promotion implies. So what had a
/// half type keeps it, and its products may still use matrix instructions.
class ExpressionWriter {
 public:
  /// Takes `wanted`, or that with a number.
  std::string take_name(const std::string& wanted);
  void name_tensor(const Buffer& tensor);
  [[nodiscard]] const std::string& name_of(const Buffer& tensor) const { return tensors_.at(tensor).text; }
  /// An intermediate tensor has the type of its text, and not the one that it is stored in.
  void set_type(const Buffer& tensor, ScalarType type) { tensors_.at(tensor).type = type; }

  /// Brings a size or an index into scope, and returns its name.
  std::string bind(const Var& var, bool is_size = false);
  /// Binds an index and returns its range, without the extent if the subscripts in `user` give just that.
  std::string bind_range(const Level& range, const Expr& user = {});
  void release(const Var& index);

  /// It may be weak, or an integer that the place where it stands will promote.
  Text write(const Expr& expr);
  /// It has the expression's type, or with `may_be_half` one that is computed in that type.
  Text write_typed(const Expr& expr, bool may_be_half = true);
  std::string write_element(const Buffer& tensor, const std::vector<Expr>& subscripts);

 private:
  Text write_cast(const Expr& expr);
  Text write_select(const Expr& expr);
  Text write_reduction(const Expr& expr);
  Text write_operation(const Expr& expr);

  std::unordered_set<std::string> taken_;
  std::unordered_map<Buffer, Text> tensors_;
  ExprMap<std::vector<Text>> vars_;  // innermost binding last
};

}  // namespace tw::gradient
