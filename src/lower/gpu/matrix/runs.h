#pragma once

#include <vector>

#include "lower/gpu/kernel_builder.h"

namespace tw {

/// A thread's share of a matrix: `slots` runs of `width` neighbouring elements. Expressions name one of them by the two
/// variables.
struct Runs {
  Runs(int64_t slot_count, int64_t run_width);

  /// `expr` at one element.
  [[nodiscard]] Expr at(const Expr& expr, const Expr& slot_number, const Expr& lane_number) const;
  [[nodiscard]] Expr at(const Expr& expr, const Expr& slot_number, int64_t lane_number) const;
  /// The element's place in an array that holds them all.
  [[nodiscard]] Expr position() const { return slot * width + lane; }

  int64_t slots;
  int64_t width;
  Var slot;
  Var lane;
};

/// Moves one run between two elements that are in terms of `runs`, in one access if it is aligned and all `valid`.
void move_run(KernelBuilder& builder, const Runs& runs, const Expr& slot, const Expr& to, const Expr& from,
              const Expr& valid, bool is_aligned);

/// Computes a value over runs in two phases, so that other work can stand between its loads and their first use.
class RunValues {
 public:
  /// Nothing is read at an element that is not `valid`; these come last in a run.
  RunValues(KernelBuilder& builder, const Runs& runs, const Expr& value, Expr valid);

  /// Both phases replace other variables as `bindings` says. `live` turns the whole of them off.
  void fetch(const ExprMap<Expr>& bindings, const Expr& live);
  /// Sets `width` elements of `array`, from `offset`, to a slot's values. Those that are not valid become zeros if
  /// `pads`, and anything if not.
  void compute(const ExprMap<Expr>& bindings, const Expr& live, const Expr& slot, const Buffer& array,
               const Expr& offset, bool pads);

 private:
  struct Source {
    Expr expr;
    Buffer held;
    Buffer unpacked;  // one run; set if `held` has whole words, which stay packed while their load is under way
    int64_t width = 1;
    bool is_widened = false;  // `held` has a word for each element
  };

  void fetch_packed(const Source& source, const Expr& expr, const Expr& valid, const Expr& slot);
  [[nodiscard]] Expr held_value(const Source& source) const;
  [[nodiscard]] static int64_t words_of(const Source& source);

  KernelBuilder& builder_;
  Runs runs_;
  Expr value_;
  Expr valid_;
  std::vector<Source> sources_;
};

}  // namespace tw
