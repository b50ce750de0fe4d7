#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "support/scalar_type.h"

namespace tw {

struct NpyHeader {
  ScalarType type = ScalarType::F32;
  std::vector<int64_t> shape;
  bool fortran_order = false;
  bool swapped = false;  // its byte order is not this machine's
  int64_t data_bytes = 0;
};

/// Reads a NumPy `.npy` file or pipe in two steps, so that the caller can judge the shape before it allocates.
/// Fails with `io`; with `type` for elements that the language lacks; with `limit` for a size that overflows.
class NpyReader {
 public:
  /// Reads the header and, where the file's length is known, checks that all of the data is there.
  explicit NpyReader(std::string path);

  [[nodiscard]] const NpyHeader& header() const { return header_; }
  /// Fills `header().data_bytes` bytes with the elements, row-major and in this machine's byte order. Call it once.
  void read(std::byte* destination);

 private:
  std::string read_header_text();
  size_t read_some(void* destination, size_t bytes);
  void read_elements(std::byte* destination, int64_t bytes, int64_t bytes_before);
  void read_transposed(std::byte* destination);
  [[noreturn]] void fail_cut(int64_t found_bytes) const;

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  NpyHeader header_;
};

/// The bytes that go before the row-major elements to make a `.npy` file.
std::string npy_prefix(ScalarType type, const std::vector<int64_t>& shape);

}  // namespace tw
