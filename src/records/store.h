#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "records/record.h"

namespace tw {

/// Tuning records in a file that any number of processes share. A file that does not exist holds none. One that is
/// damaged, newer or another program's is an `io` error, and is never written.
class RecordStore {
 public:
  /// By default, the user's own.
  explicit RecordStore(const std::optional<std::string>& path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool exists() const;

  /// In the order of `Record::identity`.
  [[nodiscard]] std::vector<Record> read_all() const;
  /// Those with the problem's structure and device.
  [[nodiscard]] std::vector<Record> read_alike(const Record& problem, const std::function<bool()>& gives_up) const;
  /// The winners among those: of that very computation, or else of the others. It hardly waits for a lock.
  [[nodiscard]] std::vector<Record> read_winners(const Record& problem, bool is_exact) const;

  /// Makes the file, or checks all of the one that is there.
  void prepare_to_write(const std::function<bool()>& gives_up) const;
  /// Stores all or none, as the latest of their identities. Only one that is `judged`, or that is at fault, can take
  /// the place of a verdict.
  void save(std::span<const Record> records) const;
  /// Stores those that supersede what is there, and gives their number.
  [[nodiscard]] int64_t merge(std::span<const Record> records) const;

 private:
  std::string path_;
};

}  // namespace tw
