#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/mapping.h"
#include "runtime/view.h"
#include "support/scalar_type.h"
#include "worker/channel.h"

namespace tw {

/// A worker's copy of an argument or a result, laid out as the caller's is. It lies between pages that cannot be
/// touched, and an input cannot be written, so wrong code cannot spoil later trials.
class ScratchTensor {
 public:
  /// From a `tensor` message.
  explicit ScratchTensor(Message message);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] ScalarType type() const { return type_; }
  [[nodiscard]] bool is_result() const { return role_ == "result"; }
  [[nodiscard]] bool is_written() const { return role_ == "inout" || is_result(); }
  [[nodiscard]] bool goes_by_value() const { return role_ == "value"; }
  [[nodiscard]] std::byte* origin() const { return view_.data; }
  [[nodiscard]] std::span<std::byte> region() const { return region_of(view_); }

  /// Gives an `inout` its first values.
  void restore() const;
  /// The same, and makes each element of a result unlike what is expected of it.
  void poison() const;
  /// Fails with `crash` if its pages have been written outside its elements, which it may restore.
  void require_no_strays() const;

  /// The elements, dense and row-major.
  [[nodiscard]] std::string elements() const;
  [[nodiscard]] const std::string& expected() const { return expected_; }
  void expect(std::string elements);

 private:
  std::string name_;
  std::string role_;
  ScalarType type_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> byte_strides_;
  View view_;
  std::optional<Mapping> mapping_;
  std::span<std::byte> pages_;
  std::string initial_;
  std::string expected_;
};

/// The parameters, then the results.
using ScratchTensors = std::deque<ScratchTensor>;

}  // namespace tw
