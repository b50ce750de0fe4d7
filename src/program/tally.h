#pragma once

#include <array>
#include <cstdint>

#include "program/enclosure.h"

namespace tw {

/// Encloses a sum of floats whose terms a compilation may add in another order. All zero bits are the empty sum.
class Tally {
 public:
  enum class Order : uint8_t {
    Blocked,     // a `sum`, which must be as accurate as a blocked one
    Sequential,  // updates across a loop, which may be added one after another however many they are
  };

  void add(const Enclosure& term);
  /// Says that a matrix instruction may add the terms, in its own way.
  void allow_truncation() { truncates_ = true; }
  [[nodiscard]] Enclosure total(ScalarType type, Order order) const;

 private:
  [[nodiscard]] double rounding_error(ScalarType type, Order order) const;

  double low_ = 0;
  double high_ = 0;
  double gains_ = 0;              // the positive terms
  double losses_ = 0;             // the magnitudes of the negative ones
  double peak_ = 0;               // the largest magnitude of a running total
  std::array<float, 8> lanes_{};  // the totals of every eighth term, as a vector would hold them
  int64_t count_ = 0;
  bool may_be_nan_ = false;
  bool is_nan_ = false;
  bool has_plus_infinity_ = false;  // these two for certain
  bool has_minus_infinity_ = false;
  bool is_reduced_ = false;
  bool truncates_ = false;
};

/// The same for a product.
class ProductTally {
 public:
  explicit ProductTally(ScalarType type);
  void multiply(const Enclosure& factor);
  [[nodiscard]] Enclosure total() const;

 private:
  ScalarType type_;
  Enclosure product_;
  double growth_ = 1;     // no partial product of finite factors is larger
  double shrinkage_ = 1;  // none of factors other than 0 is smaller
  double count_ = 0;
};

}  // namespace tw
