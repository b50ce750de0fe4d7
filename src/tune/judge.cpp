#include "tune/judge.h"

#include <fmt/format.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <random>
#include <utility>

#include "compile/specialization.h"
#include "expr/buffer_bytes.h"
#include "program/verify.h"
#include "runtime/view.h"

namespace tw {
namespace {

// In steps of evaluation, of which there are about 30 million a second.
constexpr int64_t kFirstEffort = 2'000'000;
constexpr int64_t kMostFirstEffort = 20'000'000;
constexpr int64_t kMostEffortForATrial = 10'000'000;

/// The bounds of a recurrence grow far faster than its errors, and soon let anything pass. As a share of an element's
/// size plus the mean size, as is the next.
constexpr double kWidestEnclosure = 0.01;

constexpr double kStepsOfACancelledTotal = 4;

/// The largest power of two of which a value is a multiple.
double lowest_bit(double value) {
  if (value == 0 || !std::isfinite(value)) return HUGE_VAL;
  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), DBL_MANT_DIG));
  return std::ldexp(1, exponent - DBL_MANT_DIG + std::countr_zero(digits));
}

double share_allowed(ScalarType type, Precision precision) {
  if (is_half(type)) return type == ScalarType::F16 ? 0x1p-8 : 0x1p-5;
  if (type == ScalarType::F64) return 1e-10;
  return precision == Precision::Tf32 ? 0x1p-7 : 1e-4;
}

Scalar element_of(const std::string& elements, ScalarType type, int64_t position) {
  return load_scalar(type, reinterpret_cast<const std::byte*>(elements.data()) + position * bytes_of(type));
}

/// Of a sample of the finite elements.
double mean_size(const Buffer& tensor, const std::byte* data) {
  constexpr int64_t kSamples = 4096;
  StoredTensor stored(tensor, data);
  std::mt19937_64 random(0);
  double mean = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    std::vector<int64_t> at = extents_of(tensor);
    for (int64_t& coordinate : at) coordinate = static_cast<int64_t>(random() % static_cast<uint64_t>(coordinate));
    const double size = std::abs(stored.element(at).low.real());
    mean += std::isfinite(size) ? size / kSamples : 0;
  }
  return mean;
}

[[noreturn]] void fail_malformed() { fail(Code::Io, "a worker's results do not have the kernel's shapes"); }

}  // namespace

Judge::Judge(const Program& program, const std::vector<const std::byte*>& arguments, bool is_gpu,
             std::vector<std::string> outputs)
    : program_(program), arguments_(arguments), expected_(std::move(outputs)), sizes_(expected_.size()) {
  std::vector<const std::byte*> after = arguments;
  std::vector<std::vector<std::byte>> strided;
  const std::vector<Buffer> tensors = tensors_of(program);
  after.resize(tensors.size());
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Buffer& tensor = tensors[position];
    if (tensor->role == BufferRole::Input) continue;
    if (outputs_.size() == expected_.size() || std::ssize(expected_[outputs_.size()]) != bytes_of(tensor))
      fail_malformed();
    after[position] = reinterpret_cast<const std::byte*>(expected_[outputs_.size()].data());
    outputs_.push_back(tensor);
    if (tensor->strides.empty()) continue;
    const std::vector<int64_t> extents = extents_of(tensor);
    const std::vector<int64_t> strides = byte_strides_of(tensor);
    View view{const_cast<std::byte*>(arguments[position]), extents, strides, bytes_of(tensor->type)};
    const std::span<std::byte> region = region_of(view);
    view.data = strided.emplace_back(region.size()).data() + (view.data - region.data());
    copy_from_dense(after[position], view);
    after[position] = view.data;
  }
  try {
    reference_.emplace(program, arguments, is_gpu).allow_effort(kMostFirstEffort);
    verify(program, *reference_, after, 0, kFirstEffort);
  } catch (const Error& error) {
    if (error.code() != Code::Limit) throw;
    reference_.reset();
  }
}

void Judge::check(const Message& differences) {
  if (reference_) reference_->allow_effort(kMostEffortForATrial);
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const Buffer& tensor = outputs_[output];
    const std::vector<int64_t> positions = differences.integers(1 + 2 * output);
    const std::string& values = differences.text(2 + 2 * output);
    if (std::ssize(values) != std::ssize(positions) * bytes_of(tensor->type)) fail_malformed();
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] < 0 || positions[i] >= element_count(tensor)) fail_malformed();
      check(output, positions[i], element_of(values, tensor->type, static_cast<int64_t>(i)));
    }
  }
}

void Judge::check(size_t output, int64_t position, Scalar got) {
  const Buffer& tensor = outputs_[output];
  const Scalar expected = element_of(expected_[output], tensor->type, position);
  std::vector<int64_t> at = extents_of(tensor);
  int64_t rest = position;
  for (size_t dimension = at.size(); dimension-- > 0;) rest /= std::exchange(at[dimension], rest % at[dimension]);
  double width = HUGE_VAL;
  try {
    if (reference_) width = verify_element(*reference_, tensor, at, got);
  } catch (const Error& error) {
    if (error.code() != Code::Limit) fail(error.code(), error.diagnostic().message);
    reference_.reset();
  }
  const bool is_real = is_float(tensor->type);
  if (!is_real && width < HUGE_VAL) return;
  if (is_real) {
    const Sizes& sizes = sizes_of(output);
    const double size = (std::isfinite(expected.real()) ? std::abs(expected.real()) : 0) + sizes.mean;
    const double allowed = share_allowed(tensor->type, program_.precision) * size + sizes.cancellation;
    if (width <= kWidestEnclosure * size || std::abs(got.real() - expected.real()) <= allowed) return;
    // What is left when two large totals cancel has only their last few bits, so it moves in steps of those.
    const double step = std::min({lowest_bit(got.real()), lowest_bit(expected.real()), sizes.ulp_of_a_total});
    if (width < HUGE_VAL && std::abs(got.real() - expected.real()) <= kStepsOfACancelledTotal * step) return;
  }
  const auto spell = [&](Scalar value) {
    return is_real ? fmt::format("{}", value.real()) : std::to_string(value.integer);
  };
  fail(Code::Mismatch,
       fmt::format("{}{} is wrong: got {}, where the automatic schedule gives {}", tensor->name,
                   at.empty() ? "" : fmt::format("[{}]", fmt::join(at, ", ")), spell(got), spell(expected)));
}

const Judge::Sizes& Judge::sizes_of(size_t output) {
  if (sizes_[output]) return *sizes_[output];
  const Buffer& tensor = outputs_[output];
  const Buffer dense = make_buffer({.type = tensor->type, .shape = tensor->shape});
  Sizes& sizes = sizes_[output].emplace();
  sizes.mean = mean_size(dense, reinterpret_cast<const std::byte*>(expected_[output].data()));
  for (size_t position = 0; position < arguments_.size(); ++position) {
    const Buffer& parameter = program_.parameters[position];
    const double terms = static_cast<double>(element_count(parameter)) / static_cast<double>(element_count(tensor));
    if (!is_float(parameter->type) || terms <= 1) continue;
    const double epsilon = tensor->type == ScalarType::F64 ? 0x1p-52 : 0x1p-23;
    const double ulp = epsilon * mean_size(parameter, arguments_[position]);
    sizes.cancellation = std::max(sizes.cancellation, 8 * std::log2(terms) * std::sqrt(terms) * ulp);
    sizes.ulp_of_a_total = std::max(sizes.ulp_of_a_total, terms * ulp);
  }
  return sizes;
}

}  // namespace tw
