#pragma once

#include <map>
#include <span>

#include "lower/gpu/matrix/multiplier.h"
#include "lower/gpu/matrix/runs.h"
#include "lower/gpu/online/inner_tiles.h"

namespace tw {

/// A computing thread's part of the fragments of a launch, and the steps on them.
class FragmentFile {
 public:
  /// `thread` is its number among those that compute.
  FragmentFile(KernelBuilder& builder, const OnlineLaunch& launch, Expr thread);

  [[nodiscard]] Accumulators totals_of(const Buffer& fragment) const;
  [[nodiscard]] const Buffer& array_of(const Buffer& fragment) const { return arrays_.at(fragment); }

  /// Starts the loads from global memory that these steps make at each point. It must come before they run.
  void fetch(std::span<const FragmentStep> steps);
  void run(std::span<const FragmentStep> steps);

  /// These stand around the loop. Within it, each thread of a row keeps its own part of a sum that only grows or
  /// shrinks.
  void divide_sums();
  void gather_sums();

  /// Stores a value of each row.
  void store_rows(const FragmentStore& store);

 private:
  struct Fetched {
    RunValues values;
    Buffer unpacked;
  };

  [[nodiscard]] GpuTile tile_with(int64_t columns) const;
  [[nodiscard]] int64_t count_registers(int64_t columns) const;
  [[nodiscard]] MatrixPoint point_of(int64_t columns, const Expr& number) const;
  [[nodiscard]] Expr has_column(const FragmentStep& step, const InnerForm& form, const Expr& number) const;
  [[nodiscard]] bool is_fragment(const Expr& access) const { return arrays_.contains(access->buffer); }
  [[nodiscard]] std::vector<Expr> fetchable_loads(const FragmentStep& step) const;
  [[nodiscard]] Expr fetch_key(const FragmentStep& step, const Expr& access) const;
  /// `expr` for the element in register `number` of a fragment with this many columns.
  [[nodiscard]] Expr place(const FragmentStep& step, const Expr& expr, int64_t columns, const Expr& number) const;
  Expr compute(const FragmentStep& step, const Expr& expr, int64_t columns, const Expr& number);
  void for_each_register(int64_t columns, const std::function<void(const Expr& number)>& body);

  void unpack(const FragmentStep& step);
  void run(const FragmentStep& step, const InnerForm& form);
  bool run_exponential(const FragmentStep& step, const Expr& value);
  void reduce(const FragmentStep& step, const InnerForm& form);
  void pack(const FragmentStep& step, const InnerForm& form);
  void repair(const FragmentStep& step);
  Expr across_row(ReduceKind kind, Expr value);

  KernelBuilder& builder_;
  const OnlineLaunch& launch_;
  Expr thread_;
  std::unordered_map<Buffer, Buffer> arrays_;
  std::vector<Buffer> divided_sums_;
  bool is_in_loop_ = false;
  std::map<int64_t, Runs> runs_;  // for each number of columns
  ExprMap<Fetched> fetched_;
};

}  // namespace tw
