#pragma once

#include <cstdint>

#include "export/runtime/call.h"
#include "target/cuda_driver.h"

namespace tw::exported {

/// One call's use of NVIDIA's driver, and of what the library has loaded into the caller's context. Every method that
/// can fail gives the call's status.
class CudaSession {
 public:
  explicit CudaSession(const Call& call) : call_(call), stream_(static_cast<cuda::Stream>(call.context.stream)) {}
  ~CudaSession();
  CudaSession(const CudaSession&) = delete;
  CudaSession& operator=(const CudaSession&) = delete;
  CudaSession(CudaSession&&) = delete;
  CudaSession& operator=(CudaSession&&) = delete;

  /// Finds the context, and the first variant that suits its GPU and the tensors. The rest need it to have succeeded.
  [[nodiscard]] int open();

  [[nodiscard]] static const cuda::Driver& driver();
  [[nodiscard]] cuda::Stream stream() const { return stream_; }
  [[nodiscard]] const Variant& variant() const { return *variant_; }
  [[nodiscard]] const cuda::Function* handles() const;
  [[nodiscard]] cuda::Address constants() const;

  /// One block in the stream's order, until this is destroyed.
  [[nodiscard]] int allocate(int64_t bytes, cuda::Address& data);
  [[nodiscard]] bool is_capturing() const;

  /// `action` completes "cannot ...".
  [[nodiscard]] int check(cuda::Result result, const char* action) const;

 private:
  int enter_context();
  int find_slot();
  int add_slot(uint64_t identity);
  int choose_variant();
  int load(const Variant& variant);
  [[nodiscard]] int upload_constants() const;

  const Call& call_;
  cuda::Stream stream_;
  bool has_pushed_ = false;
  bool has_relaxed_ = false;
  cuda::CaptureMode other_mode_ = cuda::CaptureMode::Relaxed;
  int64_t slot_ = 0;  // of the context
  const Variant* variant_ = nullptr;
  cuda::Address block_ = nullptr;
};

}  // namespace tw::exported
