#include "call.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "compile/call_checks.h"
#include "compile/signature.h"
#include "dlpack_tensors.h"
#include "gpu_call.h"
#include "numbers.h"
#include "numpy_arrays.h"
#include "placement.h"
#include "support/integer.h"
#include "tile/gpu_tile.h"

namespace tw::python {
namespace {

// Enough for about eight operands; more spill to the heap.
constexpr size_t kArenaBytes = 3072;

struct NamedSize {
  std::string_view name;
  int64_t value = 0;
};

std::string_view keyword_text(PyObject* keyword) {
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(keyword, &length);
  if (text == nullptr) {
    PyErr_Clear();
    fail(Code::Name, "the name of a size is not valid Unicode");
  }
  return {text, static_cast<size_t>(length)};
}

/// The tile is for calls on a GPU, but its mistakes need not wait for one.
KernelOptions without_tile(KernelOptions options) {
  if (!options.tile || options.schedule) return options;
  parse_tile_request(*options.tile);
  options.tile.reset();
  return options;
}

const Kernel& kernel_for_host(const CallableKernel& callable) {
  if (callable.follows_tensors && callable.options.tile) {
    fail(Code::Unsupported, "a tile divides work on a GPU, and the tensors are in the host's memory", {},
         "pass tensors that are on a GPU, give target=\"cuda\" to have these copied there, or leave the tile out");
  }
  return callable.kernel;
}

const Kernel& kernel_for_gpu(CallableKernel& callable, const Operand& operand) {
  const int gpu = *operand.gpu;
  if (const auto found = callable.on_gpus.find(gpu); found != callable.on_gpus.end()) return *found->second;
  KernelOptions options = callable.options;
  options.gpu = gpu;
  if (callable.follows_tensors) {
    options.target = fmt::format("cuda:{}", gpu);
  } else if (const Target& target = callable.kernel.options().target;
             target.kind != TargetKind::Cuda || target.simulated) {
    fail(Code::Device,
         fmt::format("'{}' is on cuda:{}, and the target '{}' takes tensors in the host's memory", *operand.name, gpu,
                     options.target),
         {}, "copy it to the host, or leave out the target to run where the tensors are");
  }
  std::unique_ptr<Kernel> kernel;
  {
    const WithoutGil released;
    kernel = std::make_unique<Kernel>(callable.kernel.source(), std::move(options));
  }
  return *callable.on_gpus.try_emplace(gpu, std::move(kernel)).first->second;
}

/// One call, from Python's arguments to its results. A warm one allocates nothing but the results.
class Call {
 public:
  Call(CallableKernel& callable, Arena& arena)
      : callable_(callable),
        kernel_(callable.kernel.declaration()),
        arena_(arena),
        operands_(kernel_.parameters.size() + kernel_.results.size(), &arena),
        arguments_(operands_.data(), kernel_.parameters.size()),
        results_(operands_.data() + arguments_.size(), kernel_.results.size()),
        sizes_(&arena) {}

  nb::object perform(PyObject* const* values, size_t count, PyObject* keywords) {
    read(values, count, keywords);
    const std::shared_ptr<const Plan> plan = find_plan();
    prepare_results(*plan);
    check_written();
    if (on_gpu_ != nullptr) {
      call_on_gpu(*plan, operands_, on_gpu_->object, arena_);
    } else {
      run(*plan);
    }
    return collect_results(*plan);
  }

  nb::object inspect(PyObject* const* values, size_t count, PyObject* keywords, const CallInspector& inspector) {
    read(values, count, keywords);
    for (const Operand& argument : arguments_) {
      if (argument.written) require_apart(*argument.name, argument.view, *argument.name, argument.view);
    }
    return inspector(choose_kernel(), make_signature(), arguments_);
  }

 private:
  void read(PyObject* const* values, size_t count, PyObject* keywords) {
    if (keywords != nullptr) read_keywords(keywords, values + count);
    require_argument_count(kernel_, count);
    read_arguments(values);
    on_gpu_ = find_gpu_operand(operands_);
    route_ = on_gpu_ != nullptr ? Route::Gpu : route_to(callable_.kernel.options().target);
  }

  void read_keywords(PyObject* keywords, PyObject* const* values) {
    for (Py_ssize_t position = 0; position < PyTuple_GET_SIZE(keywords); ++position) {
      const std::string_view name = keyword_text(PyTuple_GET_ITEM(keywords, position));
      // A kernel may have a size named `out`, and no result is ever an integer.
      if (name == "out" && !is_integer_object(values[position])) {
        read_out(values[position]);
      } else {
        sizes_.push_back({name, read_size(name, values[position])});
      }
    }
  }

  void read_out(nb::handle out) {
    if (out.is_none()) return;
    const bool several = PyTuple_Check(out.ptr()) || PyList_Check(out.ptr());
    if (several) outs_ = checked(PySequence_Tuple(out.ptr()));
    const size_t count = several ? nb::len(outs_) : 1;
    require_result_count(kernel_, count, "pass a tuple with an array, or None, for each result");
    for (size_t position = 0; position < count; ++position) {
      Operand& result = results_[position];
      result.object = several ? PyTuple_GET_ITEM(outs_.ptr(), position) : out;
      if (result.object.is_none()) continue;
      result.name = &kernel_.results[position];
      result.written = true;
      if (read_numpy_array(result, arena_) || read_dlpack_tensor(result, arena_)) continue;
      fail(Code::Type, fmt::format("the `out` for '{}' must be an array, not {}", *result.name,
                                   Py_TYPE(result.object.ptr())->tp_name));
    }
  }

  void read_arguments(PyObject* const* values) {
    bool has_numbers = false;
    for (size_t position = 0; position < arguments_.size(); ++position) {
      const ParameterSignature& parameter = kernel_.parameters[position];
      Operand& argument = arguments_[position];
      argument.object = values[position];
      argument.name = &parameter.name;
      argument.written = parameter.inout;
      if (read_numpy_array(argument, arena_)) continue;
      if (read_number(argument)) {
        has_numbers = true;
      } else if (read_dlpack_tensor(argument, arena_)) {
        if (!like_.is_valid()) like_ = argument.object;
      } else {
        fail(Code::Type,
             fmt::format("'{}' takes {}, not {}", parameter.name, parameter.rank == 0 ? "a number" : "an array",
                         Py_TYPE(values[position])->tp_name),
             parameter.loc, "pass a NumPy array, a tensor with DLPack, or a real number for a scalar");
      }
    }
    if (has_numbers) convert_numbers(kernel_, arguments_, arena_);
  }

  [[nodiscard]] bool is_in_place(size_t position) const {
    return is_used_in_place(operands_[position], position >= arguments_.size(), route_);
  }

  [[nodiscard]] GpuArgument passing_at(size_t position) const {
    return passing_of(operands_[position], position >= arguments_.size(), route_);
  }

  /// Everything that selects a plan, packed into bytes.
  std::string_view make_key() {
    size_t words = route_ == Route::Host ? 0 : 1 + operands_.size();
    for (const Operand& argument : arguments_) words += 1 + 2 * argument.view.shape.size();
    for (const NamedSize& size : sizes_) words += 3 + size.name.size() / sizeof(int64_t);
    int64_t* const start = std::pmr::polymorphic_allocator<int64_t>(&arena_).allocate(words + 1);
    int64_t* next = start;
    if (route_ != Route::Host) {
      // The first word is otherwise never negative.
      *next++ = on_gpu_ != nullptr ? -2 - *on_gpu_->gpu : -1;
      for (size_t position = 0; position < operands_.size(); ++position) {
        const GpuArgument passing = passing_at(position);
        *next++ = (passing.by_value ? 0 : passing.alignment) * 2 + (is_in_place(position) ? 1 : 0);
      }
    }
    for (const Operand& argument : arguments_) {
      const View& view = argument.view;
      *next++ = std::ssize(view.shape) * 256 + static_cast<int64_t>(argument.type) * 2 + (view.swapped ? 1 : 0);
      for (size_t dimension = 0; dimension < view.shape.size(); ++dimension) {
        *next++ = view.shape[dimension];
        *next++ = view.byte_strides[dimension];
      }
    }
    for (const NamedSize& size : sizes_) {
      *next++ = size.value;
      *next++ = std::ssize(size.name);
      next[size.name.size() / sizeof(int64_t)] = 0;
      std::memcpy(next, size.name.data(), size.name.size());
      next += size.name.size() / sizeof(int64_t) + 1;
    }
    return {reinterpret_cast<const char*>(start), words * sizeof(int64_t)};
  }

  [[nodiscard]] Signature make_signature() const {
    Signature signature;
    for (const Operand& argument : arguments_) {
      signature.arguments.push_back(
          describe_argument(argument.type, argument.view, is_used_in_place(argument, false, route_)));
    }
    for (const NamedSize& size : sizes_) signature.sizes.emplace(size.name, size.value);
    for (size_t position = 0; route_ != Route::Host && position < operands_.size(); ++position) {
      signature.passing.push_back(passing_at(position));
    }
    return signature;
  }

  const Kernel& choose_kernel() {
    return on_gpu_ != nullptr ? kernel_for_gpu(callable_, *on_gpu_) : kernel_for_host(callable_);
  }

  std::shared_ptr<const Plan> find_plan() {
    const std::string_view key = make_key();
    std::shared_ptr<const Plan> plan = callable_.plans.find(key);
    if (plan) return plan;
    const Signature signature = make_signature();
    const Kernel& kernel = choose_kernel();
    {
      const WithoutGil released;
      plan = plan_call(kernel, signature);
    }
    callable_.plans.insert(key, plan);
    return plan;
  }

  void prepare_results(const Plan& plan) {
    for (size_t position = 0; position < results_.size(); ++position) {
      Operand& given = results_[position];
      const Plan::Result& wanted = plan.results[position];
      const std::string& name = kernel_.results[position];
      if (given.kind == OperandKind::Absent) {
        given.name = &name;
        if (!like_.is_valid() && on_gpu_ == nullptr && wanted.bytes != INT64_MAX)
          require_numpy_array(wanted.type, wanted.shape, name);
      } else {
        require_result(name, wanted.type, wanted.shape, given.type, given.view.shape);
      }
    }
  }

  void check_written() const {
    for (const Operand& written : operands_) {
      if (!written.written) continue;
      for (const Operand& other : operands_) {
        if (other.kind == OperandKind::Absent || other.kind == OperandKind::Number || other.gpu != written.gpu)
          continue;
        require_apart(*written.name, written.view, *other.name, other.view);
      }
      if (written.read_only) fail_read_only(*written.name);
    }
  }

  /// The bytes of the block that stands in for an operand, or -1 if the kernel uses the caller's memory.
  [[nodiscard]] int64_t stand_in_bytes(size_t position, const Plan& plan) const {
    if (is_in_place(position)) return -1;
    if (position >= arguments_.size()) return plan.results[position - arguments_.size()].bytes;
    return dense_bytes(operands_[position].view.shape, operands_[position].view.element_bytes);
  }

  void run(const Plan& plan) {
    std::pmr::vector<int64_t> stand_ins(operands_.size(), &arena_);
    std::pmr::vector<std::byte*> data(operands_.size(), &arena_);
    const WithoutGil released;
    int64_t total_bytes = plan.scratch_bytes;
    for (size_t position = 0; position < operands_.size(); ++position) {
      stand_ins[position] = stand_in_bytes(position, plan);
      total_bytes = saturating_add(total_bytes, std::max<int64_t>(stand_ins[position], 0));
    }
    constexpr std::string_view kPurpose = "results and intermediate tensors";
    require_memory(total_bytes, kPurpose);
    for (size_t position = 0; position < operands_.size(); ++position) {
      Operand& operand = operands_[position];
      data[position] = operand.view.data;
      if (stand_ins[position] < 0) continue;
      operand.dense = Block(stand_ins[position], kPurpose);
      data[position] = operand.dense.data();
      if (position < arguments_.size()) copy_to_dense(operand.view, operand.dense.data());
    }
    plan.specialization->run(data);
    for (const Operand& operand : operands_) {
      if (operand.written && operand.dense.data() != nullptr) copy_from_dense(operand.dense.data(), operand.view);
    }
  }

  nb::object result_object(size_t position, const Plan& plan) {
    Operand& result = results_[position];
    const Plan::Result& planned = plan.results[position];
    if (result.kind != OperandKind::Absent) return nb::borrow(result.object);
    if (result.made.is_valid()) return result.made;
    if (like_.is_valid()) return make_dlpack_tensor(std::move(result.dense), planned.type, planned.shape, like_);
    return make_numpy_array(std::move(result.dense), planned.type, planned.shape);
  }

  nb::object collect_results(const Plan& plan) {
    if (results_.empty()) return nb::none();
    if (results_.size() == 1) return result_object(0, plan);
    nb::object tuple = checked(PyTuple_New(std::ssize(results_)));
    for (size_t position = 0; position < results_.size(); ++position) {
      PyTuple_SET_ITEM(tuple.ptr(), position, result_object(position, plan).release().ptr());
    }
    return tuple;
  }

  CallableKernel& callable_;
  const KernelSignature& kernel_;
  Arena& arena_;
  std::pmr::vector<Operand> operands_;  // the arguments, then the results
  std::span<Operand> arguments_;
  std::span<Operand> results_;
  std::pmr::vector<NamedSize> sizes_;
  nb::object outs_;                  // holds the arrays of a list that another thread may change
  nb::handle like_;                  // the first DLPack argument, to whose library the results belong
  const Operand* on_gpu_ = nullptr;  // the first that is
  Route route_ = Route::Host;
};

}  // namespace

CallableKernel::CallableKernel(SourceFile source, KernelOptions given, bool has_target)
    : options(std::move(given)),
      follows_tensors(!has_target),
      kernel(std::move(source), has_target ? options : without_tile(options)) {}

nb::object call_kernel(CallableKernel& callable, PyObject* const* values, size_t count, PyObject* keywords) {
  alignas(std::max_align_t) std::array<std::byte, kArenaBytes> memory;
  Arena arena(memory.data(), memory.size());
  return with_source(callable.kernel.source(), [&] { return Call(callable, arena).perform(values, count, keywords); });
}

nb::object inspect_call(CallableKernel& callable, const nb::tuple& values, const nb::tuple& keywords,
                        const CallInspector& inspect) {
  std::vector<PyObject*> objects;
  for (const nb::handle value : values) objects.push_back(value.ptr());
  Arena arena;
  return with_source(callable.kernel.source(), [&] {
    return Call(callable, arena).inspect(objects.data(), values.size() - keywords.size(), keywords.ptr(), inspect);
  });
}

}  // namespace tw::python
