#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace tw {

/// Keeps the values that were used last. A look-up allocates nothing. The owner does any locking.
template <typename Value>
class LruCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// Null when the key is absent.
  Pointer find(std::string_view key) {
    if (!entries_.empty() && entries_.front().first == key) return entries_.front().second;
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  /// Returns the value that it displaced, if any, so that the owner can drop it outside its lock.
  Pointer insert(std::string_view key, Pointer value) {
    if (const auto found = index_.find(key); found != index_.end()) {
      return std::exchange(found->second->second, std::move(value));
    }
    entries_.emplace_front(key, std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() <= capacity_) return nullptr;
    Pointer oldest = std::move(entries_.back().second);
    index_.erase(entries_.back().first);
    entries_.pop_back();
    return oldest;
  }

  /// Returns the values, for the same reason.
  std::list<std::pair<std::string, Pointer>> clear() {
    index_.clear();
    return std::exchange(entries_, {});
  }

 private:
  using Entries = std::list<std::pair<std::string, Pointer>>;

  size_t capacity_;
  Entries entries_;  // the newest first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace tw
