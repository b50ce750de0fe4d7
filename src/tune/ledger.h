#pragma once

#include <vector>

#include "records/store.h"

namespace tw {

/// Writes records as they come. While the file cannot be written it keeps them, and tries again with the next.
class Ledger {
 public:
  explicit Ledger(const RecordStore& store) : store_(store) {}

  void add(Record record) { unsaved_.push_back(std::move(record)); }
  /// Whether all are now saved. It warns of a failure.
  bool flush();

 private:
  const RecordStore& store_;
  std::vector<Record> unsaved_;
};

}  // namespace tw
