#include "records/store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "records/database.h"
#include "support/diagnostic.h"
#include "support/folders.h"
#include "support/stopwatch.h"
#include "support/warning.h"

namespace tw {
namespace {

constexpr int kApplication = 0x54575243;  // "TWRC"
/// A compile or a search would rather go on without the file. What cannot go on waits longer.
constexpr double kShortPatienceSeconds = 1;
constexpr double kLongPatienceSeconds = 30;

// A rollback journal, and not WAL, since that works on network disks and leaves one file to copy.
constexpr const char* kSchema = R"(
CREATE TABLE records (
  computation TEXT NOT NULL, device TEXT NOT NULL, space TEXT NOT NULL, choice TEXT NOT NULL,
  structure TEXT NOT NULL, extents TEXT NOT NULL, kernel TEXT NOT NULL, names TEXT NOT NULL, schedule TEXT NOT NULL,
  outcome TEXT NOT NULL, seconds REAL NOT NULL, relative REAL NOT NULL, speedup REAL NOT NULL, time INTEGER NOT NULL,
  judged INTEGER NOT NULL, release TEXT NOT NULL,
  PRIMARY KEY (computation, device, space, choice));
CREATE INDEX alike ON records (structure, device, speedup);
)";

std::function<bool()> after(double seconds, const std::function<bool()>& gives_up = {}) {
  return [seconds, gives_up, waited = Stopwatch()] { return waited.seconds() > seconds || (gives_up && gives_up()); };
}

std::string list_columns() {
  std::string columns;
  const Record any;
  for_each_field(any, [&](const char* name, const auto&) { columns.append(columns.empty() ? "" : ", ").append(name); });
  return columns;
}

/// False for an empty database. It must be called in a transaction.
bool has_records(const Database& database) {
  const std::string application = database.ask("PRAGMA application_id");
  if (application == "0" && database.ask("SELECT count(*) FROM sqlite_master") == "0") return false;
  if (application != std::to_string(kApplication)) database.refuse("it is another program's database", "");
  if (const std::string version = database.ask("PRAGMA user_version"); version != std::to_string(kRecordsVersion)) {
    database.refuse(fmt::format("its version is {}, and this Tilewright reads up to {}", version, kRecordsVersion),
                    "it has been left as it is: use a newer Tilewright, or name another file");
  }
  return true;
}

void begin_writing(const Database& database) {
  database.execute("BEGIN IMMEDIATE");
  if (has_records(database)) return;
  database.execute(
      fmt::format("{}PRAGMA application_id = {}; PRAGMA user_version = {}", kSchema, kApplication, kRecordsVersion));
}

std::vector<Record> select(const Database& database, std::string_view condition,
                           std::initializer_list<std::string> values) {
  Database::Query query = database.prepare(fmt::format(
      "SELECT {} FROM records WHERE {} ORDER BY computation, device, space, choice", list_columns(), condition));
  for (const std::string& value : values) query.bind(value);
  std::vector<Record> records;
  while (query.step()) {
    int column = 0;
    for_each_field(records.emplace_back(), [&](const char*, auto& field) { query.read(column++, field); });
  }
  return records;
}

std::optional<Record> find_twin(const Database& database, const Record& record) {
  const std::vector<Record> found = select(database, "computation = ? AND device = ? AND space = ? AND choice = ?",
                                           {record.computation, record.device, record.space, record.choice});
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void put(const Database& database, const Record& record) {
  std::string marks;
  for_each_field(record, [&](const char*, const auto&) { marks += marks.empty() ? "?" : ", ?"; });
  Database::Query query =
      database.prepare(fmt::format("INSERT OR REPLACE INTO records ({}) VALUES ({})", list_columns(), marks));
  for_each_field(record, [&](const char*, const auto& field) { query.bind(field); });
  query.step();
}

/// Another machine's clock may be ahead, and what is done here must still come after what it did.
int64_t time_after(const std::optional<Record>& twin) {
  const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
  const int64_t now = std::chrono::duration_cast<std::chrono::microseconds>(since_1970).count();
  return twin ? std::max(now, std::min(std::max(twin->time, twin->judged), INT64_MAX - 1) + 1) : now;
}

std::vector<Record> read(const RecordStore& store, const std::function<bool()>& gives_up, std::string_view condition,
                         std::initializer_list<std::string> values) {
  if (!store.exists()) return {};
  const Database database(store.path(), false, gives_up);
  database.execute("BEGIN");
  std::vector<Record> records = has_records(database) ? select(database, condition, values) : std::vector<Record>();
  if (const size_t count = std::erase_if(records, [](const Record& record) { return !record.has_possible_figures(); }))
    warn(fmt::format("skipping {} of the records in '{}', whose times are impossible", count, store.path()));
  return records;
}

}  // namespace

RecordStore::RecordStore(const std::optional<std::string>& path) {
  if (path && (path->empty() || path->find('\0') != std::string::npos))
    fail(Code::Io, "the name of the records file is empty, or holds a null character");
  if (path) {
    path_ = *path;
  } else if (const std::string folder = data_folder(); !folder.empty()) {
    path_ = folder + "/records.sqlite";
  }
}

bool RecordStore::exists() const { return access(path_.c_str(), F_OK) == 0; }

std::vector<Record> RecordStore::read_all() const { return read(*this, after(kLongPatienceSeconds), "1", {}); }

std::vector<Record> RecordStore::read_alike(const Record& problem, const std::function<bool()>& gives_up) const {
  return read(*this, after(kLongPatienceSeconds, gives_up), "structure = ? AND device = ?",
              {problem.structure, problem.device});
}

std::vector<Record> RecordStore::read_winners(const Record& problem, bool is_exact) const {
  // A file that stays locked must not hold up every new shape.
  static constinit std::atomic<bool> was_locked = false;
  const auto gives_up = [is_late = after(kShortPatienceSeconds)] { return was_locked = was_locked || is_late(); };
  std::vector<Record> winners =
      is_exact ? read(*this, gives_up, "computation = ? AND device = ? AND +speedup > 0",
                      {problem.computation, problem.device})
               : read(*this, gives_up, "structure = ? AND device = ? AND speedup > 0 AND computation != ?",
                      {problem.structure, problem.device, problem.computation});
  was_locked = false;
  return winners;
}

void RecordStore::prepare_to_write(const std::function<bool()>& gives_up) const {
  if (path_.empty()) {
    fail(Code::Io, "there is no home folder to keep tuning records in", {}, "set TILEWRIGHT_HOME, or name a file");
  }
  make_parent_folders(path_);
  const Database database(path_, true, after(kLongPatienceSeconds, gives_up));
  begin_writing(database);
  if (database.ask("PRAGMA quick_check(1)") != "ok") database.refuse("it is damaged", "");
  // Only a write shows whether the folder can take a journal.
  database.execute(fmt::format("PRAGMA user_version = {}; COMMIT", kRecordsVersion));
}

void RecordStore::save(std::span<const Record> records) const {
  const Database database(path_, true, after(kShortPatienceSeconds));
  begin_writing(database);
  for (Record record : records) {
    const std::optional<Record> twin = find_twin(database, record);
    // Another process may have judged what this one has only tried.
    const bool has_verdict = twin && twin->judged != 0;
    if (has_verdict && record.judged == 0 && (!record.has_failed() || record.is_worth_retrying())) continue;
    record.time = time_after(twin);
    if (has_verdict || record.judged != 0) record.judged = record.time;
    put(database, record);
  }
  database.execute("COMMIT");
}

int64_t RecordStore::merge(std::span<const Record> records) const {
  prepare_to_write({});
  const Database database(path_, true, after(kLongPatienceSeconds));
  begin_writing(database);
  int64_t count = 0;
  for (const Record& record : records) {
    if (const std::optional<Record> twin = find_twin(database, record); twin && !record.supersedes(*twin)) continue;
    put(database, record);
    ++count;
  }
  database.execute("COMMIT");
  return count;
}

}  // namespace tw
