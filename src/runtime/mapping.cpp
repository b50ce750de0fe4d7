#include "runtime/mapping.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/memory.h"
#include "support/diagnostic.h"

namespace tw {

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

Mapping::Mapping(int64_t bytes, std::string_view purpose)
    : bytes_(static_cast<size_t>(std::max<int64_t>(bytes, 1))),
      data_(
          static_cast<std::byte*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (data_ == MAP_FAILED)
    fail(Code::Resources, fmt::format("cannot allocate {} for {}", describe_bytes(bytes), purpose));
}

Mapping::~Mapping() { munmap(data_, bytes_); }

}  // namespace tw
