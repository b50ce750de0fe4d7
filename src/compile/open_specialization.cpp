#include "compile/open_specialization.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compile/gpu_specialization.h"
#include "expr/buffer_bytes.h"
#include "expr/open_size.h"
#include "program/interpreter.h"
#include "program/open_call.h"
#include "runtime/cpu_call.h"
#include "runtime/memory.h"
#include "runtime/view.h"

namespace tw {
namespace {

/// The strides of a tensor with an open shape would change with its sizes, so the code takes it dense.
class Bound : public Specialization {
 public:
  Bound(Module module, Program program, std::shared_ptr<const OpenCode> code)
      : Specialization(std::move(module), std::move(program)), code_(std::move(code)) {
    const std::vector<Buffer>& parameters = this->program().parameters;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i]->strides.empty() && has_open_shape(code_->open->program.parameters[i])) strided_.push_back(i);
    }
  }

  void run(std::span<std::byte* const> data) const final {
    std::vector<std::byte*> dense;
    dense.reserve(data.size() + 1);
    dense.assign(data.begin(), data.end());
    std::vector<Block> copies;
    for_each_strided(data, [&](size_t position, const View& view) {
      dense[position] =
          copies.emplace_back(bytes_of(program().parameters[position]), "a dense copy of an argument").data();
      copy_to_dense(view, dense[position]);
    });
    run_dense(dense);
    for_each_strided(data, [&](size_t position, const View& view) {
      if (program().parameters[position]->role == BufferRole::InOut) copy_from_dense(dense[position], view);
    });
  }

 protected:
  /// It may add to `data`.
  virtual void run_dense(std::vector<std::byte*>& data) const = 0;

  [[nodiscard]] const OpenCode& code() const { return *code_; }
  [[nodiscard]] const std::vector<size_t>& strided() const { return strided_; }

 private:
  template <typename Action>
  void for_each_strided(std::span<std::byte* const> data, const Action& action) const {
    for (const size_t position : strided_) {
      const Buffer& tensor = program().parameters[position];
      action(position, {data[position], extents_of(tensor), byte_strides_of(tensor), bytes_of(tensor->type)});
    }
  }

  std::shared_ptr<const OpenCode> code_;
  std::vector<size_t> strided_;
};

class BoundOnCpu final : public Bound {
 public:
  BoundOnCpu(Module module, Program program, std::shared_ptr<const OpenCode> shared, const std::vector<int64_t>& values)
      : Bound(std::move(module), std::move(program), std::move(shared)), fields_(kFirstOpenSize) {
    fields_.insert(fields_.end(), values.begin(), values.end());
    fields_[kIsQuery] = 1;
    std::vector<std::byte*> data(tensors_of(this->program()).size());
    data.push_back(reinterpret_cast<std::byte*>(fields_.data()));
    ensure(!call_cpu(code().entry->entry(), data, {}, code().parallelism), "a query checks no subscript");
    if (const int64_t refusal = fields_[kRefusal]; refusal != 0)
      throw Error(code().open->rules.at(static_cast<size_t>(refusal - 1)).refusal);
    fields_[kIsQuery] = 0;
  }

  [[nodiscard]] int64_t scratch_bytes() const override {
    return total_scratch_bytes(scratch(), code().parallelism.threads);
  }

 private:
  [[nodiscard]] ScratchSizes scratch() const {
    return {.shared_bytes = fields_[kSharedBytes], .thread_bytes = fields_[kThreadBytes]};
  }

  void run_dense(std::vector<std::byte*>& data) const override {
    // Only a query writes them.
    data.push_back(reinterpret_cast<std::byte*>(const_cast<int64_t*>(fields_.data())));
    const std::optional<IndexFailure> failure = call_cpu(code().entry->entry(), data, scratch(), code().parallelism);
    if (!failure) return;
    with_source(source(), [&] {
      fail_index(with_extent(code().open->program.checks.at(static_cast<size_t>(failure->site))), failure->value);
    });
  }

  [[nodiscard]] IndexCheck with_extent(IndexCheck check) const {
    std::vector<Buffer> tensors = program().parameters;
    for (const Statement& statement : program().body) {
      if (const auto* definition = std::get_if<Definition>(&statement.node)) tensors.push_back(definition->tensor);
    }
    const auto tensor = std::ranges::find(tensors, check.tensor_name, &BufferNode::name);
    check.extent = extents_of(*tensor).at(static_cast<size_t>(check.dimension));
    return check;
  }

  std::vector<int64_t> fields_;
};

class BoundInPieces final : public Bound {
 public:
  BoundInPieces(Module module, Program program, std::shared_ptr<const OpenCode> shared, int64_t slices)
      : Bound(std::move(module), std::move(program), std::move(shared)), slices_(slices) {
    if (slices > kLargestOpenSize) throw Error(code().open->rules.at(1).refusal);
  }

  [[nodiscard]] const Specialization& first_piece() const { return *code().pieces.front(); }

  void enqueue(std::span<std::byte* const> data, cuda::Stream stream) const {
    if (!strided().empty()) {
      const Buffer& tensor = program().parameters[strided().front()];
      fail(Code::Unsupported,
           fmt::format("'{}' has a dynamic size, so on a GPU it must be dense and row-major", tensor->name),
           tensor->loc, "pass a contiguous copy");
    }
    for_each_piece(data, [&](const Specialization& piece, std::span<std::byte* const> part) {
      enqueue_on_gpu(piece, part, stream);
    });
  }

 private:
  void run_dense(std::vector<std::byte*>& data) const override {
    for_each_piece(data, [](const Specialization& piece, std::span<std::byte* const> part) { piece.run(part); });
  }

  template <typename Action>
  void for_each_piece(std::span<std::byte* const> data, const Action& action) const {
    std::vector<std::byte*> part(data.size());
    for (int64_t done = 0; done < slices_;) {
      const auto [first, slices] = next_piece(code().slicing, done, slices_);
      for (size_t i = 0; i < data.size(); ++i) part[i] = data[i] + first * code().slicing.slice_bytes[i];
      action(*code().pieces.at(static_cast<size_t>(std::countr_zero(static_cast<uint64_t>(slices)))), part);
      done = first + slices;
    }
  }

  int64_t slices_;
};

}  // namespace

std::unique_ptr<Specialization> bind_open_sizes(Module module, Program program, std::shared_ptr<const OpenCode> code,
                                                const std::vector<int64_t>& values) {
  if (code->entry) return std::make_unique<BoundOnCpu>(std::move(module), std::move(program), std::move(code), values);
  return std::make_unique<BoundInPieces>(std::move(module), std::move(program), std::move(code), values.front());
}

const cuda::Device& gpu_of(const Specialization& code) {
  const auto* in_pieces = dynamic_cast<const BoundInPieces*>(&code);
  return dynamic_cast<const GpuSpecialization&>(in_pieces != nullptr ? in_pieces->first_piece() : code).device();
}

void enqueue_on_gpu(const Specialization& code, std::span<std::byte* const> data, cuda::Stream stream) {
  if (const auto* whole = dynamic_cast<const GpuSpecialization*>(&code)) {
    whole->enqueue(data, stream);
  } else {
    dynamic_cast<const BoundInPieces&>(code).enqueue(data, stream);
  }
}

}  // namespace tw
