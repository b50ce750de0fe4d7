#include "support/folders.h"

#include <sys/stat.h>

#include <cstdlib>

namespace tw {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string find_folder(const char* in_own_home, const char* variable, const char* in_users_home) {
  if (const std::string home = environment("TILEWRIGHT_HOME"); !home.empty()) return home + in_own_home;
  if (const std::string folder = environment(variable); folder.starts_with('/')) return folder + "/tilewright";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + in_users_home + "/tilewright";
}

}  // namespace

std::string cache_folder() { return find_folder("/cache", "XDG_CACHE_HOME", "/.cache"); }
std::string data_folder() { return find_folder("", "XDG_DATA_HOME", "/.local/share"); }

void make_parent_folders(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

}  // namespace tw
