#include "records/database.h"

#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "support/diagnostic.h"
#include "support/extension.h"

namespace tw {
namespace {

constexpr int kSmallestDatabaseBytes = 512;
constexpr int kMicrosecondsBetweenTries = 2000;
constexpr const char* kImportHint = "load exported records with `tilewright records import FILE`";
constexpr const char* kMoveAside = "it has been left as it is: move it away, or name another file";

}  // namespace

Database::Query::Query(const Database& database, sqlite3_stmt* statement)
    : database_(database), statement_(statement, sqlite3_finalize) {}

Database::Query& Database::Query::bind(const std::string& text) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant
  database_.check(
      sqlite3_bind_text64(statement_.get(), ++bound_, text.data(), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
  return *this;
}

Database::Query& Database::Query::bind(double real) {
  database_.check(sqlite3_bind_double(statement_.get(), ++bound_, real));
  return *this;
}

Database::Query& Database::Query::bind(int64_t integer) {
  database_.check(sqlite3_bind_int64(statement_.get(), ++bound_, integer));
  return *this;
}

bool Database::Query::step() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.check(status);
  return status == SQLITE_ROW;
}

void Database::Query::read(int column, std::string& text) const {
  const auto* first = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  text.assign(first, first + sqlite3_column_bytes(statement_.get(), column));
}

void Database::Query::read(int column, double& real) const { real = sqlite3_column_double(statement_.get(), column); }

void Database::Query::read(int column, int64_t& integer) const {
  integer = sqlite3_column_int64(statement_.get(), column);
}

Database::Database(std::string path, bool may_create, std::function<bool()> gives_up)
    : path_(std::move(path)), gives_up_(std::move(gives_up)), connection_(nullptr, sqlite3_close_v2) {
  if (has_extension(path_, ".jsonl"))
    refuse("that is a name for exported records, and not for a database", kImportHint);
  // SQLite would wait for ever on a pipe, and takes a file of one byte for an empty one.
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) refuse("it is not a regular file", "name a file");
    if (status.st_size > 0 && status.st_size < kSmallestDatabaseBytes) check(SQLITE_NOTADB);
  }
  // Some relative names are special to SQLite.
  const std::string plain = path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(plain.c_str(), &opened, SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(opened);
  check(status);
  const auto waits_on = [](void* self, int /*turns*/) {
    usleep(kMicrosecondsBetweenTries);
    return static_cast<Database*>(self)->gives_up_() ? 0 : 1;
  };
  sqlite3_busy_handler(opened, waits_on, this);
}

Database::Query Database::prepare(std::string_view sql) const {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
  return {*this, statement};
}

void Database::execute(const std::string& sql) const {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::string Database::ask(std::string_view sql) const {
  Query query = prepare(sql);
  std::string answer;
  if (query.step()) query.read(0, answer);
  return answer;
}

void Database::refuse(std::string_view reason, std::string hint) const {
  fail(Code::Io, fmt::format("cannot use the records in '{}': {}", path_, reason), {},
       hint.empty() ? kMoveAside : std::move(hint));
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  if (status == SQLITE_NOTADB) {
    refuse("it is damaged, or is no database", "");
  }
  if (status == SQLITE_CORRUPT || status == SQLITE_ERROR)
    refuse(fmt::format("it is damaged ({})", sqlite3_errmsg(connection_.get())), "");
  if (status == SQLITE_BUSY) refuse("another process keeps it locked", "try again");
  if (status == SQLITE_FULL) refuse("the disk is full", "make room, or name a file on another disk");
  const int cause = sqlite3_system_errno(connection_.get());
  const bool has_cause = cause != 0 && (status == SQLITE_IOERR || status == SQLITE_CANTOPEN);
  refuse(has_cause ? std::generic_category().message(cause) : sqlite3_errstr(status),
         "see that it and its folder can be written and have room, or name another file");
}

}  // namespace tw
