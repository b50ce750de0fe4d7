#include "support/disk_cache.h"

#include <vector>

#include "../helpers.h"
#include "support/read_file.h"

#include "support/folders.h"

namespace tw {
namespace {

std::vector<std::string> files_in(const TemporaryFolder& folder) {
  std::vector<std::string> files;
  for (const auto& item : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (item.is_regular_file()) files.push_back(item.path());
  }
  return files;
}

TEST(DiskCache, GivesBackWhatWasStoredUnderTheSameKeyAndBuild) {
  const TemporaryFolder folder;
  DiskCache(folder.path() + "/new/folder", "build").store("key", std::string("co\0de", 5));
  const DiskCache cache(folder.path() + "/new/folder", "build");
  EXPECT_EQ(cache.load("key"), std::string("co\0de", 5));
  EXPECT_FALSE(cache.load("ke"));
  EXPECT_FALSE(DiskCache(folder.path() + "/new/folder", "other").load("key"));
}

TEST(DiskCache, AnyCutOrChangedByteIsAMiss) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), "build");
  cache.store("key", "code");
  const std::string path = files_in(folder).at(0);
  const std::string whole = try_read_file(path, 1000).value();
  for (size_t position = 0; position < whole.size(); ++position) {
    folder.write(path, whole.substr(0, position));
    EXPECT_FALSE(cache.load("key")) << position;
    std::string changed = whole;
    ++changed[position];
    folder.write(path, changed);
    EXPECT_FALSE(cache.load("key")) << position;
  }
  cache.store("key", "code");
  EXPECT_TRUE(cache.load("key"));
}

TEST(DiskCache, AnotherKeysEntryUnderTheSameNameIsAMiss) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), "build");
  cache.store("one", "code");
  cache.store("two", "code");
  const std::vector<std::string> files = files_in(folder);
  std::filesystem::rename(files.at(0), files.at(1));
  EXPECT_FALSE(cache.load("one"));
  EXPECT_FALSE(cache.load("two"));
}

TEST(DiskCache, StaysWithinItsCapacity) {
  const TemporaryFolder folder;
  constexpr int64_t kCapacity = 2 << 20;
  const DiskCache cache(folder.path(), "build", kCapacity);
  for (int number = 0; number < 600; ++number) cache.store(std::to_string(number), std::string(10'000, 'x'));
  uintmax_t bytes = 0;
  for (const std::string& file : files_in(folder)) bytes += std::filesystem::file_size(file);
  EXPECT_LE(bytes, kCapacity);
  EXPECT_GE(bytes, kCapacity / 4);
  EXPECT_TRUE(cache.load("599"));
}

TEST(DiskCache, AFolderThatCannotBeWrittenIsNoError) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.write("a file", "") + "/cache", "build");
  cache.store("key", "code");
  EXPECT_FALSE(cache.load("key"));
}

TEST(DiskCache, TheFolderFollowsTheEnvironment) {
  const auto folder_with = [](const char* own, const char* xdg, const char* home) {
    setenv("TILEWRIGHT_HOME", own, 1);
    setenv("XDG_CACHE_HOME", xdg, 1);
    setenv("HOME", home, 1);
    return cache_folder();
  };
  EXPECT_EQ(folder_with("/own", "/xdg", "/home"), "/own/cache");
  EXPECT_EQ(folder_with("", "/xdg", "/home"), "/xdg/tilewright");
  EXPECT_EQ(folder_with("", "relative", "/home"), "/home/.cache/tilewright");
  EXPECT_EQ(folder_with("", "", ""), "");
}

}  // namespace
}  // namespace tw
