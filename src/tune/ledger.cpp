#include "tune/ledger.h"

#include "support/diagnostic.h"
#include "support/warning.h"

namespace tw {

bool Ledger::flush() {
  try {
    if (!unsaved_.empty()) store_.save(unsaved_);
    unsaved_.clear();
  } catch (const Error& error) {
    warn(error.diagnostic().message + "; tuning goes on, and will save its trials when it can");
  }
  return unsaved_.empty();
}

}  // namespace tw
