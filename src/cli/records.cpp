#include "cli/records.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "cli/output_file.h"
#include "records/lines.h"
#include "records/store.h"
#include "support/phrases.h"
#include "support/read_file.h"
#include "support/warning.h"

namespace tw {
namespace {

constexpr size_t kMostFileBytes = 256 << 20;
constexpr size_t kMostWarningsForAFile = 10;

ParsedLines read_lines(const std::string& path) {
  const std::optional<std::string> text = try_read_file(path, kMostFileBytes + 1);
  if (!text) fail(Code::Io, fmt::format("cannot read '{}': {}", path, std::strerror(errno)));
  if (text->size() > kMostFileBytes) {
    fail(Code::Limit, fmt::format("'{}' is longer than {} MiB", path, kMostFileBytes >> 20U), {},
         "split it between lines, or export with --best");
  }
  if (text->starts_with("SQLite format")) {
    fail(Code::Io, fmt::format("'{}' is a database, and not exported records", path), {},
         "name a database with --records");
  }
  return parse_lines(*text);
}

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::vector<Record> read_records(const RecordStore& store, const CommandOptions& options) {
  if (options.records && !store.exists()) warn(fmt::format("there is no file '{}', and so no record", store.path()));
  return store.read_all();
}

/// Makes merges into a file take turns. The file itself cannot hold the lock, as it is replaced.
std::unique_ptr<DIR, int (*)(DIR*)> lock_folder_of(const std::string& path) {
  std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((path.substr(0, path.rfind('/') + 1) + ".").c_str()), closedir);
  if (folder) flock(dirfd(folder.get()), LOCK_EX);
  return folder;
}

}  // namespace

Report list_records(const CommandOptions& options) {
  const RecordStore store(options.records);
  std::vector<SearchSummary> searches;
  const auto search_of = [](const Record& record) { return std::tie(record.computation, record.device, record.space); };
  for (const Record& record : read_records(store, options)) {
    if (searches.empty() || search_of(searches.back().best) != search_of(record)) searches.push_back({record});
    SearchSummary& search = searches.back();
    if (record.speedup > search.best.speedup) search.best = record;
    ++search.trials;
    if (record.has_failed()) ++search.failures[record.outcome];
  }
  std::ranges::stable_sort(searches, {}, [](const SearchSummary& search) { return search.best.kernel; });
  return report_searches(searches, store.path());
}

Report export_records(const CommandOptions& options) {
  std::vector<Record> records = read_records(RecordStore(options.records), options);
  const std::string path = options.exported_files.empty() ? "-" : options.exported_files.front();
  const bool is_printed = path == "-" || is_standard_output(path);
  // A deposed winner stays, so that whoever has it as a winner learns otherwise.
  if (options.only_best) std::erase_if(records, [](const Record& record) { return record.judged == 0; });
  if (is_printed) return report_lines(to_lines(records));
  const auto lock = lock_folder_of(path);
  if (is_regular_file(path)) {
    const ParsedLines there = read_lines(path);
    if (!there.problems.empty()) {
      fail(Code::Io, fmt::format("cannot merge into '{}', at line {}", path, there.problems.front()), {},
           "it has been left as it is: mend it, or name another file");
    }
    records.insert(records.end(), there.records.begin(), there.records.end());
  }
  keep_latest(records);
  const std::vector<OutputFile> files = {{.path = path, .prefix = to_lines(records)}};
  save_outputs(files);
  return report_counts(fmt::format("{} holds {}\n", path, counted(std::ssize(records), "record")),
                       {{"exported", std::ssize(records)}});
}

Report import_records(const CommandOptions& options) {
  std::vector<Record> records;
  int64_t skipped = 0;
  for (const std::string& path :
       options.exported_files.empty() ? std::vector<std::string>{"-"} : options.exported_files) {
    const auto [own, problems] = read_lines(path == "-" ? "/dev/stdin" : path);
    if (own.empty() && !problems.empty()) {
      fail(Code::Io, fmt::format("'{}' holds no usable record; at line {}", path, problems.front()), {},
           "give a file from `tilewright records export`");
    }
    for (size_t i = 0; i < std::min(problems.size(), kMostWarningsForAFile); ++i)
      warn(fmt::format("skipping {}:{}", path, problems[i]));
    skipped += std::ssize(problems);
    records.insert(records.end(), own.begin(), own.end());
  }
  const RecordStore store(options.records);
  keep_latest(records);
  const int64_t imported = store.merge(records);
  const int64_t known = std::ssize(records) - imported;
  return report_counts(fmt::format("imported {} into {}; {} known already, {} skipped\n", counted(imported, "record"),
                                   store.path(), known, skipped),
                       {{"imported", imported}, {"known", known}, {"skipped", skipped}});
}

}  // namespace tw
