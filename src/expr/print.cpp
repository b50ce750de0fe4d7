#include "expr/print.h"

#include <fmt/core.h>

#include <span>
#include <utility>

namespace tw {
namespace {

/// A shared graph can stand for a tree of any size, so the text is bounded and not the graph.
constexpr size_t kMostCharacters = 4000;
constexpr int kMostDepth = 500;

/// Python's levels, loosest first.
enum class Level : uint8_t { If, Or, And, Not, Compare, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Power, Atom };

Level tighter(Level level) { return static_cast<Level>(static_cast<int>(level) + 1); }

bool is_truth(const Expr& expr, bool value) {
  return expr.type() == ScalarType::Bool && is_integer_constant(expr, value ? 1 : 0);
}

std::string constant_text(const Expr& expr) {
  const Scalar value = expr->value;
  if (expr.type() == ScalarType::Bool) return value.integer != 0 ? "true" : "false";
  if (expr.type() == ScalarType::U64) return std::to_string(static_cast<uint64_t>(value.integer));
  if (is_integer(expr.type())) return std::to_string(value.integer);
  std::string text = expr.type() == ScalarType::F64 ? fmt::format("{}", value.real())
                                                    : fmt::format("{}", static_cast<float>(value.real()));
  if (text == "-nan") return "nan";
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

Level level_of(const Expr& expr) {
  switch (expr.op()) {
    case Op::Const: return constant_text(expr).starts_with('-') ? Level::Sign : Level::Atom;
    case Op::Select:
      if (is_truth(expr[2], false)) return Level::And;
      return is_truth(expr[1], true) ? Level::Or : Level::If;
    case Op::Neg: return Level::Sign;
    case Op::Not: return expr.type() == ScalarType::Bool ? Level::Not : Level::Sign;
    case Op::Add:
    case Op::Sub: return Level::Sum;
    case Op::Mul:
    case Op::Div:
    case Op::FloorDiv:
    case Op::Mod: return Level::Product;
    case Op::Pow: return Level::Power;
    case Op::Shl:
    case Op::Shr: return Level::Shift;
    case Op::And: return Level::BitAnd;
    case Op::Or: return Level::BitOr;
    case Op::Xor: return Level::BitXor;
    default: return is_comparison(expr.op()) ? Level::Compare : Level::Atom;
  }
}

class Printer {
 public:
  std::string finish() { return std::move(text_); }

  /// Prints `expr` at a place that takes nothing looser than `least`.
  void print(const Expr& expr, Level least = Level::If) {
    if (text_.size() > kMostCharacters || depth_ > kMostDepth) {
      text_ += "...";
      return;
    }
    ++depth_;
    const Level level = level_of(expr);
    if (level < least) text_ += '(';
    if (level == Level::Atom || expr.op() == Op::Const) {
      print_atom(expr);
    } else {
      print_operator(expr, level);
    }
    if (level < least) text_ += ')';
    --depth_;
  }

 private:
  void print_list(std::span<const Expr> items) {
    for (const Expr& item : items) {
      if (&item != items.data()) text_ += ", ";
      print(item);
    }
  }

  void print_infix(const Expr& left, Level left_least, std::string_view symbol, const Expr& right, Level right_least) {
    print(left, left_least);
    text_ += fmt::format(" {} ", symbol);
    print(right, right_least);
  }

  void print_operator(const Expr& expr, Level level) {
    const std::string_view symbol = name_of(expr.op());
    switch (level) {
      case Level::If:
        print_infix(expr[1], Level::Or, "if", expr[0], Level::Or);
        text_ += " else ";
        print(expr[2]);
        break;
      // Both are associative, laziness included.
      case Level::Or: print_infix(expr[0], level, "or", expr[2], level); break;
      case Level::And: print_infix(expr[0], level, "and", expr[1], level); break;
      case Level::Not:
      case Level::Sign:
        text_ += level == Level::Not ? "not " : symbol;
        print(expr[0], level);
        break;
      case Level::Compare: print_infix(expr[0], tighter(level), symbol, expr[1], tighter(level)); break;
      case Level::Power: print_infix(expr[0], Level::Atom, symbol, expr[1], Level::Sign); break;
      default: print_infix(expr[0], level, symbol, expr[1], tighter(level)); break;
    }
  }

  void print_reduction(const Expr& expr) {
    text_ += fmt::format("{}[", name_of(expr->reduction));
    if (!is_integer_constant(expr[1], 0)) {
      print(expr[1], Level::BitOr);
      text_ += " <= ";
    }
    print_infix(expr[0], Level::Atom, "<", expr[2], Level::BitOr);
    text_ += "](";
    print(expr[3]);
    text_ += ')';
  }

  void print_call(const Expr& expr) {
    text_ += fmt::format("{}(", expr.op() == Op::Cast ? name_of(expr.type()) : name_of(expr.op()));
    if (expr.op() == Op::Bitcast) text_ += fmt::format("{}, ", name_of(expr.type()));
    if (expr.op() == Op::Read) text_ += expr->buffer->name + ", ";
    print_list(expr->operands);
    for (const int pick : expr->picks) text_ += fmt::format(", {}", pick);
    if (expr.op() == Op::Broadcast || expr.op() == Op::Ramp) text_ += fmt::format(", {}", expr.lanes());
    text_ += ')';
  }

  void print_atom(const Expr& expr) {
    switch (expr.op()) {
      case Op::Const: text_ += constant_text(expr); break;
      case Op::Var: text_ += expr->name; break;
      case Op::Load:
        text_ += expr->buffer->name;
        if (expr->operands.empty()) break;
        text_ += '[';
        print_list(expr->operands);
        text_ += ']';
        break;
      case Op::Reduce: print_reduction(expr); break;
      default: print_call(expr); break;
    }
  }

  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(const Expr& expr) {
  if (!expr) return "<none>";
  Printer printer;
  printer.print(expr);
  return printer.finish();
}

}  // namespace tw
