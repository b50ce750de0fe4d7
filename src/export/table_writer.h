#pragma once

#include <string>
#include <vector>

#include "export/function.h"
#include "export/library_image.h"

namespace tw {

/// Writes what export/runtime/tables.h describes.
class TableWriter {
 public:
  /// `most_threads` is for calls whose context gives no number.
  TableWriter(Architecture architecture, int most_threads) : architecture_(architecture), most_threads_(most_threads) {}

  /// Gives the offset of its `exported::Function`. On a CPU `entries` has the offset of each kernel of each variant.
  int64_t add_function(const ExportedFunction& function, const std::string& symbol,
                       const std::vector<std::vector<int64_t>>& entries);

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  /// The zeros that the runtime of a GPU needs for what it loads.
  [[nodiscard]] int64_t state_bytes() const { return state_bytes_; }

 private:
  template <typename Element>
  exported::List<Element> add(const std::vector<Element>& elements);
  template <typename Source, typename Convert>
  auto add_each(const std::vector<Source>& sources, const Convert& convert);
  exported::Text add(const std::string& text, int64_t alignment = 1);
  int64_t reserve_for_each_context(int64_t words);

  exported::Formula formula(const Expr& expr, const std::vector<Var>& sizes);
  exported::List<exported::Argument> add_arguments(const ExportedFunction& function);
  exported::List<exported::Action> add_actions(const std::vector<GpuStep>& steps);
  exported::Launch launch(const GpuLaunch& launch);
  exported::Variant variant(const ExportedFunction::Variant& variant, const std::vector<int64_t>& entries);

  Architecture architecture_;
  int most_threads_;
  std::string bytes_;
  int64_t state_bytes_ = 0;
};

}  // namespace tw
