#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tw::sim {

// Compiled objects in a folder that processes share. Neither function fails, and an empty `folder` keeps nothing.

std::optional<std::string> load_object(const std::string& folder, std::string_view key);
void store_object(const std::string& folder, std::string_view key, std::string_view object);

}  // namespace tw::sim
