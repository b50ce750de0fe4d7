#include "target/opencl_description.h"

#include <algorithm>

namespace tw {

bool OpenClDescription::has(std::string_view extension) const {
  return std::ranges::find(extensions, extension) != extensions.end();
}

}  // namespace tw
