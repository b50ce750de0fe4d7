#pragma once

#include <string>

#include "export/library_image.h"

namespace tw {

// Each gives the start of a file, whose rest is the image's constants.

/// An archive of one object.
std::string link_static(const LibraryImage& image);
std::string link_shared(const LibraryImage& image, const std::string& file_name, bool needs_libm);

}  // namespace tw
