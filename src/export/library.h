#pragma once

#include <optional>
#include <string>
#include <vector>

#include "export/function.h"
#include "export/library_image.h"

namespace tw {

/// What `tilewright build` writes. The constants end both libraries' files.
struct Library {
  std::string header;
  std::string archive;
  std::string shared_object;
  LibraryImage image;

  [[nodiscard]] const std::string& constants() const { return image.contents(LibraryImage::Constants); }
};

/// Takes the functions' constants. `threads` is the most that a call uses unless its context says otherwise. Fails with
/// `name` if a function's would be another's, or the C library's.
Library make_library(const std::string& name, std::vector<ExportedFunction>& functions, Architecture architecture,
                     std::optional<int> threads);

}  // namespace tw
