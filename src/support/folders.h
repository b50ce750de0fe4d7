#pragma once

#include <string>

namespace tw {

// These are under TILEWRIGHT_HOME, else in the XDG folders, and empty for a user without a home.

/// For what can be made again.
std::string cache_folder();
/// For what cannot.
std::string data_folder();

void make_parent_folders(const std::string& path);

}  // namespace tw
