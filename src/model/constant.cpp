#include "model/constant.h"

#include <fmt/format.h>

#include <atomic>

#include "support/integer.h"

namespace tw::model {
namespace {

constexpr int64_t kLargestKeptBytes = 16 << 10;

}  // namespace

int64_t TensorType::count() const {
  int64_t product = 1;
  for (const int64_t extent : shape) product = saturating_mul(product, extent);
  return product;
}

int64_t TensorType::bytes() const { return saturating_mul(count(), bytes_of(type)); }

std::string to_string(const TensorType& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.type), fmt::join(tensor.shape, ", "));
}

Constant::Constant(TensorType type, Fill fill) : type_(std::move(type)), fill_(std::move(fill)) {
  static std::atomic<uint64_t> last = 0;
  serial_ = ++last;
}

std::shared_ptr<const Block> Constant::data() const {
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<const Block> block = held_.lock()) return block;
  auto block = std::make_shared<const Block>(type_.bytes(), "a constant of the model");
  fill_(block->data());
  held_ = block;
  if (type_.bytes() <= kLargestKeptBytes) kept_ = block;
  return block;
}

std::vector<Scalar> Constant::elements() const {
  const std::shared_ptr<const Block> block = data();
  std::vector<Scalar> values(static_cast<size_t>(type_.count()));
  for (const std::byte* next = block->data(); Scalar & value : values) {
    value = load_scalar(type_.type, next);
    next += bytes_of(type_.type);
  }
  return values;
}

ConstantRef make_constant(TensorType type, std::string bytes) {
  return std::make_shared<const Constant>(std::move(type), [kept = std::move(bytes)](std::byte* to) {
    kept.copy(reinterpret_cast<char*>(to), kept.size());
  });
}

ConstantRef make_constant(TensorType type, std::span<const Scalar> elements) {
  const auto width = static_cast<size_t>(bytes_of(type.type));
  std::string bytes(elements.size() * width, '\0');
  for (size_t at = 0; at < elements.size(); ++at)
    store_scalar(type.type, reinterpret_cast<std::byte*>(&bytes[at * width]), elements[at]);
  return make_constant(std::move(type), std::move(bytes));
}

}  // namespace tw::model
