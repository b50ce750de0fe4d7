#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/c_like/arithmetic.h"
#include "codegen/c_like/identifiers.h"
#include "codegen/c_like/usage.h"

namespace tw::c_like {

/// The type of a buffer's elements in memory, where a `bool` is any byte.
constexpr ScalarType stored_type(ScalarType type) { return type == ScalarType::Bool ? ScalarType::U8 : type; }

/// Prints the statements of one function of Lane IR. A dialect derives from it to declare the function's inputs, and
/// to print the statements and the vectors that C has no words for.
class BodyPrinter {
 public:
  BodyPrinter(const Dialect& dialect, const LaneBlock& body);
  virtual ~BodyPrinter() = default;
  BodyPrinter(const BodyPrinter&) = delete;
  BodyPrinter& operator=(const BodyPrinter&) = delete;
  BodyPrinter(BodyPrinter&&) = delete;
  BodyPrinter& operator=(BodyPrinter&&) = delete;

 protected:
  /// Any statement but a LaneLet, LaneAssign, LaneLoop, LaneBranch or the LaneWrite of a scalar.
  virtual void print_special(const LaneStatement& statement) = 0;
  /// A node that gives or takes a vector.
  virtual Code compute_vector(const Expr& /*node*/) { fail_internal("a vector is in the program of one thread"); }

  /// The lines added so far, and then the body's.
  std::string print_body();

  [[nodiscard]] const Usage& usage() const { return usage_; }
  [[nodiscard]] const Arithmetic& arithmetic() const { return arithmetic_; }
  [[nodiscard]] Identifiers& identifiers() { return identifiers_; }
  [[nodiscard]] size_t indent() const { return 2 * blocks_.size(); }

  void line(const std::string& text);
  /// Gives a name to a pointer or an array, or to the only element of a buffer that is a plain variable.
  std::string name_buffer(const Buffer& buffer, bool is_variable = false);
  void alias_buffer(const Buffer& buffer, const Buffer& named) { buffers_[buffer] = buffers_.at(named); }
  [[nodiscard]] const std::string& name_of_buffer(const Buffer& buffer) const { return buffers_.at(buffer).first; }
  /// Gives a name, until the block ends, to a variable that the caller declares with this type.
  std::string name_variable(const Var& var, ScalarType type);
  /// Declares a variable that is never folded into its use.
  void define(const Var& var, const Code& code);

  /// These may add lines, so call them before adding the line that uses their result.
  Code value(const Expr& expr);
  Code value_as(ScalarType type, const Expr& expr) { return arithmetic_.as(type, value(expr)); }
  /// As `value`, but a long one is named first.
  Code operand(const Expr& expr, bool is_conditional = false);
  /// A literal, or a variable that keeps its value.
  Code named(const Code& code);
  Code element(const Buffer& buffer, const Expr& offset);
  std::string address(const Expr& place);

 private:
  struct Variable {
    Code code;  // its name; or its value, while it is pending
    /// Pending variables are declared on the line kept for them once a use needs their name.
    std::optional<size_t> pending_line;
    std::string name;
    bool may_fold = false;
    size_t block = 0;
    int64_t writes_before = 0;
  };

  struct Block {
    size_t number = 0;
    std::vector<std::pair<Var, std::optional<Variable>>> shadowed;
    std::vector<std::string> names;
  };

  void print(const LaneBlock& block);
  void print(const LaneLet& let);
  void print(const LaneAssign& assign);
  void print(const LaneWrite& write);
  void print(const LaneLoop& loop);
  void print(const LaneBranch& branch);
  void print_nested(const LaneBlock& block);

  void open_block();
  void close_block();
  void bind(const Var& var, Variable variable);
  std::string scoped_name(const Var& var);
  void set_register(const Var& var, const Expr& value, bool declares);

  [[nodiscard]] ScalarType held_type(const Expr& expr) const { return arithmetic_.held_type(expr); }
  [[nodiscard]] std::string declaration(const std::string& name, const Code& code) const;
  Code variable(const Var& var);
  Code compute(const Expr& expr);
  Code load(const Expr& read);

  const Dialect& dialect_;
  const LaneBlock& body_;
  Usage usage_;
  Arithmetic arithmetic_;
  Identifiers identifiers_;

  std::vector<std::string> lines_;
  std::vector<Block> blocks_;
  size_t blocks_opened_ = 0;
  int64_t writes_ = 0;
  ExprMap<Variable> variables_;
  std::unordered_map<Buffer, std::pair<std::string, bool>> buffers_;

  // Of the statement being printed.
  ExprMap<int> mentions_;
  ExprMap<Code> shared_values_;
};

}  // namespace tw::c_like
