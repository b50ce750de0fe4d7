#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "support/fork.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tw {

/// One connection to an SQLite file. SQLite does not survive `fork`, which therefore waits for it to close. Every
/// failure is an `io` error.
class Database {
 public:
  class Query {
   public:
    /// These fill the next parameter.
    Query& bind(const std::string& text);
    Query& bind(double real);
    Query& bind(int64_t integer);
    /// Whether there is another row.
    bool step();
    void read(int column, std::string& text) const;
    void read(int column, double& real) const;
    void read(int column, int64_t& integer) const;

   private:
    friend class Database;
    Query(const Database& database, sqlite3_stmt* statement);

    const Database& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
    int bound_ = 0;
  };

  /// It waits for another's lock until it `gives_up`. A transaction that is left open is rolled back.
  Database(std::string path, bool may_create, std::function<bool()> gives_up);

  [[nodiscard]] Query prepare(std::string_view sql) const;
  void execute(const std::string& sql) const;
  /// The first column of the first row.
  [[nodiscard]] std::string ask(std::string_view sql) const;
  [[noreturn]] void refuse(std::string_view reason, std::string hint) const;

 private:
  void check(int status) const;

  ForkDelay delay_;
  std::string path_;
  std::function<bool()> gives_up_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace tw
