#include "api/call.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "api/internals.h"
#include "api/numbers.h"
#include "compile/call_checks.h"
#include "compile/route.h"
#include "compile/signature.h"
#include "support/fork.h"
#include "support/integer.h"

namespace tw {
namespace {

using tilewright::Internals;

// Enough for about a dozen tensors; more spill to the heap.
constexpr size_t kArenaBytes = 4096;

/// An argument or a result.
struct HostTensor {
  std::string_view name;
  ScalarType type = ScalarType::F32;
  View view;
  bool is_callers = false;  // and not a number or a new result
  bool is_written = false;
  bool is_read_only = false;
  bool is_in_place = false;
  GpuArgument passing;
  Block stand_in;  // what the code uses instead of `view`: a copy, or a new result
};

class HostCall {
 public:
  HostCall(const Kernel& kernel, std::pmr::memory_resource& arena)
      : kernel_(kernel),
        declaration_(kernel.declaration()),
        route_(route_to(kernel.options().target)),
        argument_count_(declaration_.parameters.size()),
        allocator_(&arena),
        tensors_(argument_count_ + declaration_.results.size(), allocator_) {}

  void take_arguments(std::span<const tilewright::Argument> arguments) {
    require_argument_count(declaration_, arguments.size());
    for (size_t position = 0; position < argument_count_; ++position) {
      HostTensor& tensor = tensors_[position];
      tensor.name = declaration_.parameters[position].name;
      tensor.is_written = declaration_.parameters[position].inout;
      if (const tilewright::View* given = Internals::tensor_in(arguments[position])) {
        take_view(tensor, *given);
      } else {
        take_number(tensor, convert_number(declaration_, arguments, position));
      }
      place(tensor, false);
    }
  }

  void take_results(const std::vector<tilewright::View>& out) {
    require_result_count(declaration_, out.size(), "pass a view for each result");
    for (size_t position = 0; position < out.size(); ++position) {
      HostTensor& tensor = tensors_[argument_count_ + position];
      tensor.name = declaration_.results[position];
      tensor.is_written = true;
      take_view(tensor, out[position]);
      place(tensor, true);
    }
  }

  std::shared_ptr<const CallPlan> find_plan(LruCache<CallPlan>& plans, const SizeValues& sizes) const {
    const std::pmr::string key = make_key(sizes);
    if (const auto lock = lock_process_state(); auto found = plans.find(key)) return found;
    Signature signature{.sizes = sizes};
    for (const HostTensor& tensor : std::span(tensors_).first(argument_count_)) {
      signature.arguments.push_back(describe_argument(tensor.type, tensor.view, tensor.is_in_place));
    }
    if (route_ != Route::Host) {
      for (const HostTensor& tensor : tensors_) signature.passing.push_back(tensor.passing);
    }
    std::shared_ptr<const CallPlan> plan = plan_call(kernel_, signature);
    std::shared_ptr<const CallPlan> displaced;  // dropped after the lock
    const auto lock = lock_process_state();
    displaced = plans.insert(key, plan);
    return plan;
  }

  void check_written(const CallPlan& plan) const {
    for (size_t position = 0; position < plan.results.size(); ++position) {
      const HostTensor& given = tensors_[argument_count_ + position];
      const CallPlan::Result& made = plan.results[position];
      if (given.is_callers) require_result(given.name, made.type, made.shape, given.type, given.view.shape);
    }
    for (const HostTensor& written : tensors_) {
      if (!written.is_written) continue;
      for (const HostTensor& other : tensors_) {
        if (other.is_callers) require_apart(written.name, written.view, other.name, other.view);
      }
      if (written.is_read_only) fail_read_only(written.name);
    }
  }

  void run(const CallPlan& plan) {
    constexpr std::string_view kPurpose = "results and intermediate tensors";
    int64_t total_bytes = plan.scratch_bytes;
    for (size_t position = 0; position < tensors_.size(); ++position) {
      if (!tensors_[position].is_in_place) total_bytes = saturating_add(total_bytes, dense_bytes_at(position, plan));
    }
    require_memory(total_bytes, kPurpose);
    std::pmr::vector<std::byte*> data(tensors_.size(), allocator_);
    for (size_t position = 0; position < tensors_.size(); ++position) {
      HostTensor& tensor = tensors_[position];
      data[position] = tensor.view.data;
      if (tensor.is_in_place) continue;
      tensor.stand_in = Block(dense_bytes_at(position, plan), kPurpose);
      data[position] = tensor.stand_in.data();
      if (position < argument_count_) copy_to_dense(tensor.view, data[position]);
    }
    plan.specialization->run(data);
    for (const HostTensor& tensor : tensors_) {
      if (tensor.is_written && !tensor.is_in_place) copy_from_dense(tensor.stand_in.data(), tensor.view);
    }
  }

  std::vector<tilewright::Array> release_results(const CallPlan& plan) {
    std::vector<tilewright::Array> arrays;
    arrays.reserve(plan.results.size());
    for (const CallPlan::Result& result : plan.results) {
      Block& memory = tensors_[argument_count_ + arrays.size()].stand_in;
      arrays.push_back(Internals::make_array(std::move(memory), result.type, result.shape));
    }
    return arrays;
  }

 private:
  void take_view(HostTensor& tensor, const tilewright::View& given) {
    const size_t rank = given.shape().size();
    tensor.type = inner_type(given.type());
    tensor.view = inner_view(given, {allocator_.allocate_object<int64_t>(rank + 1), rank});
    tensor.is_callers = true;
    tensor.is_read_only = given.is_read_only();
  }

  void take_number(HostTensor& tensor, Internals::Number number) {
    tensor.type = number.type;
    tensor.view = {.data = static_cast<std::byte*>(allocator_.allocate_bytes(sizeof(int64_t))),
                   .element_bytes = bytes_of(number.type)};
    store_scalar(number.type, tensor.view.data, number.value);
  }

  void place(HostTensor& tensor, bool is_result) const {
    tensor.is_in_place = is_used_in_place(tensor.view, is_result, route_);
    if (route_ == Route::Host) return;
    const bool by_value = !tensor.is_written && tensor.view.shape.empty();
    tensor.passing = by_value ? GpuArgument{.by_value = true} : passing_of(tensor.view, is_result, route_);
  }

  /// Everything that selects a plan, packed into bytes.
  [[nodiscard]] std::pmr::string make_key(const SizeValues& sizes) const {
    std::pmr::string key(allocator_);
    key.reserve(64 * tensors_.size());
    const auto add = [&](int64_t word) { key.append(reinterpret_cast<const char*>(&word), sizeof word); };
    for (size_t position = 0; position < tensors_.size(); ++position) {
      const HostTensor& tensor = tensors_[position];
      add(tensor.passing.alignment);
      if (position >= argument_count_) continue;
      add(std::ssize(tensor.view.shape) * 256 + static_cast<int64_t>(tensor.type) * 2 + (tensor.is_in_place ? 1 : 0));
      for (const int64_t extent : tensor.view.shape) add(extent);
      for (const int64_t stride : tensor.view.byte_strides) add(stride);
    }
    for (const auto& [name, value] : sizes) {
      add(value);
      add(std::ssize(name));
      key += name;
    }
    return key;
  }

  [[nodiscard]] int64_t dense_bytes_at(size_t position, const CallPlan& plan) const {
    if (position >= argument_count_) return plan.results[position - argument_count_].bytes;
    return dense_bytes(tensors_[position].view.shape, tensors_[position].view.element_bytes);
  }

  const Kernel& kernel_;
  const KernelSignature& declaration_;
  Route route_;
  size_t argument_count_;
  std::pmr::polymorphic_allocator<> allocator_;
  std::pmr::vector<HostTensor> tensors_;  // the arguments, then the results
};

}  // namespace

std::vector<tilewright::Array> call_on_host(const Kernel& kernel, LruCache<CallPlan>& plans,
                                            std::span<const tilewright::Argument> arguments,
                                            const std::vector<tilewright::View>* out, const SizeValues& sizes) {
  alignas(std::max_align_t) std::array<std::byte, kArenaBytes> memory;
  std::pmr::monotonic_buffer_resource arena(memory.data(), memory.size());
  HostCall call(kernel, arena);
  call.take_arguments(arguments);
  if (out != nullptr) call.take_results(*out);
  const std::shared_ptr<const CallPlan> plan = call.find_plan(plans, sizes);
  call.check_written(*plan);
  call.run(*plan);
  return out != nullptr ? std::vector<tilewright::Array>() : call.release_results(*plan);
}

}  // namespace tw
