#include "worker/scratch_tensor.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include "expr/scalar.h"
#include "runtime/memory.h"
#include "sim/cuda/simulated_plan.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Not zero, which is what a tail with a wrong mask would store.
constexpr std::byte kMargin{0xA5};
constexpr int64_t kLargestTensorBytes = int64_t{1} << 46;

void require_well_formed(bool holds) {
  if (!holds) fail(Code::Io, "a tensor does not follow the worker protocol");
}

}  // namespace

ScratchTensor::ScratchTensor(Message message)
    : name_(message.text(0)),
      role_(message.text(1)),
      type_(parse_scalar_type(message.text(2)).value_or(ScalarType::Bool)),
      shape_(message.integers(3)),
      byte_strides_(message.integers(4)),
      view_{.shape = shape_, .byte_strides = byte_strides_, .element_bytes = bytes_of(type_)} {
  require_well_formed(shape_.size() == byte_strides_.size() && name_of(type_) == message.text(2));
  int64_t below = 0;
  int64_t bytes = is_empty(view_) ? 0 : view_.element_bytes;
  for (size_t dimension = 0; dimension < shape_.size() && bytes > 0; ++dimension) {
    const int64_t stride = byte_strides_[dimension];
    require_well_formed(shape_[dimension] > 0 && stride != INT64_MIN);
    const int64_t reach = saturating_mul(shape_[dimension] - 1, std::abs(stride));
    bytes = saturating_add(bytes, reach);
    if (stride < 0) below = saturating_add(below, reach);
  }
  const std::string purpose = fmt::format("a worker's copy of '{}'", name_);
  // A written one is also held as it is expected, and as it is read back.
  require_memory(saturating_mul(bytes, is_written() ? 3 : 1), purpose);
  require_well_formed(bytes < kLargestTensorBytes && std::ssize(message.text(6)) == (is_result() ? 0 : bytes));

  const int64_t offset = floor_mod(message.integer(5), page_bytes());
  const int64_t length = round_up(offset + bytes, page_bytes());
  const int64_t alignment = length >= kHugePageBytes ? kHugePageBytes : page_bytes();
  const int64_t whole = alignment + length + page_bytes();
  std::byte* first = mapping_.emplace(whole, purpose).data();
  pages_ = {first + alignment - reinterpret_cast<int64_t>(first) % alignment, static_cast<size_t>(length)};
  mprotect(first, static_cast<size_t>(whole), PROT_NONE);
  mprotect(pages_.data(), pages_.size(), PROT_READ | PROT_WRITE);
  // As NumPy does for its arrays, and Block for results.
  if (length >= kHugePageBytes) madvise(pages_.data(), pages_.size(), MADV_HUGEPAGE);
  std::ranges::fill(pages_, kMargin);
  view_.data = pages_.data() + offset + below;

  initial_ = std::move(message.parts[6]);
  restore();
  if (is_written()) return;
  initial_ = std::string();
  initial_.shrink_to_fit();
  mprotect(pages_.data(), pages_.size(), PROT_READ);
}

void ScratchTensor::restore() const {
  if (!initial_.empty()) std::ranges::copy(initial_, reinterpret_cast<char*>(region().data()));
}

void ScratchTensor::poison() const {
  restore();
  if (!is_result()) return;
  const std::span<std::byte> bytes = region();
  std::ranges::fill(bytes, kPoison);
  const auto* wanted = reinterpret_cast<const std::byte*>(expected_.data());
  const auto step = static_cast<size_t>(bytes_of(type_));
  for (size_t at = 0; at < expected_.size(); at += step) {
    if (type_ == ScalarType::Bool) {
      bytes[at] = wanted[at] == std::byte{0} ? std::byte{1} : std::byte{0};
    } else if (!is_float(type_)) {
      bytes[at] = ~wanted[at];
    } else if ((wanted[at + step - 1] & std::byte{0x7C}) == std::byte{0x7C} &&
               std::isnan(load_scalar(type_, wanted + at).real())) {
      bytes[at + step - 1] = std::byte{0};
    }
  }
}

void ScratchTensor::require_no_strays() const {
  const auto is_clean = [](const std::byte* begin, const std::byte* end) {
    return std::count(begin, end, kMargin) == end - begin;
  };
  const std::span<std::byte> own = region();
  bool has_clean_gaps = true;
  if (!is_dense(view_) && !is_result()) {
    View first = view_;
    first.data = reinterpret_cast<std::byte*>(const_cast<char*>(initial_.data())) + (view_.data - own.data());
    std::vector<std::byte> elements(static_cast<size_t>(dense_bytes(shape_, view_.element_bytes)));
    copy_to_dense(first, elements.data());
    copy_from_dense(elements.data(), view_);
    has_clean_gaps = initial_ == std::string_view(reinterpret_cast<char*>(own.data()), own.size());
  }
  if (!has_clean_gaps || !is_clean(pages_.data(), own.data()) ||
      !is_clean(own.data() + own.size(), pages_.data() + pages_.size()))
    fail(Code::Crash, fmt::format("the code wrote outside '{}'", name_));
}

std::string ScratchTensor::elements() const {
  if (is_dense(view_)) return {reinterpret_cast<const char*>(view_.data), region().size()};
  std::string dense(static_cast<size_t>(dense_bytes(shape_, view_.element_bytes)), '\0');
  copy_to_dense(view_, reinterpret_cast<std::byte*>(dense.data()));
  return dense;
}

void ScratchTensor::expect(std::string elements) {
  require_well_formed(std::ssize(elements) == dense_bytes(shape_, view_.element_bytes) &&
                      (!is_result() || elements.size() == region().size()));
  expected_ = std::move(elements);
}

}  // namespace tw
