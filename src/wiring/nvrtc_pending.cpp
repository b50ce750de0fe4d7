#include "codegen/cuda/nvrtc.h"
#include "support/diagnostic.h"

namespace tw {

[[gnu::weak]] std::string nvrtc_version() { fail(Code::Unsupported, "this build cannot load NVRTC"); }

}  // namespace tw
