#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewright {

/// A schedule, written a step at a time:
///
///     auto schedule = tilewright::Schedule().split("C.i", 32, "rows").parallel("rows").vectorize("C.j", 8);
///
/// Each method appends the step of its name, which docs/schedules.md describes, and returns this same object. Nothing
/// is checked until the text meets a kernel.
class Schedule {
 public:
  /// A name, a whole number, or a hole as "$name". Text that is not one plain word is written escaped and in quotes, so
  /// it cannot add a step or hide one, and compiling refuses it.
  class Word {
   public:
    Word(std::string_view text) : text_(is_plain(text) ? std::string(text) : quoted(text)) {}
    Word(const std::string& text) : Word(std::string_view(text)) {}
    Word(const char* text) : Word(std::string_view(text == nullptr ? "" : text)) {}
    template <std::integral Number>
      requires(!std::same_as<Number, bool> && !std::same_as<Number, char>)
    Word(Number number) : text_(std::to_string(number)) {}

   private:
    friend Schedule;

    static bool ends_word(char byte) { return static_cast<unsigned char>(byte) <= ' ' || byte == '#'; }

    static bool is_plain(std::string_view text) {
      for (const char byte : text) {
        if (ends_word(byte)) return false;
      }
      return !text.empty() && text.front() != '"';
    }

    static std::string quoted(std::string_view text) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      std::string escaped = "\"";
      for (const char byte : text) {
        const auto code = static_cast<unsigned char>(byte);
        escaped += ends_word(byte) ? std::string{'\\', 'x', kDigits[code / 16], kDigits[code % 16]} : std::string{byte};
      }
      return escaped + '"';
    }

    std::string text_;
  };

  /// One word, several in braces, or a vector of them.
  class Words {
   public:
    Words() = default;
    Words(std::initializer_list<Word> words) : words_(words) {}
    template <std::convertible_to<Word> Item>
    Words(const Item& word) : words_{Word(word)} {}
    template <std::convertible_to<Word> Item>
    Words(const std::vector<Item>& words) : words_(words.begin(), words.end()) {}

   private:
    friend Schedule;
    std::vector<Word> words_;
  };

  // Without its initializer, GCC warns of each member that a caller leaves out.
  // NOLINTBEGIN(readability-redundant-member-init)
  struct CacheOptions {
    std::optional<Word> at = std::nullopt;
    std::optional<Word> type = std::nullopt;
    std::optional<Word> align = std::nullopt;
    Words layout = Words();
  };

  struct PolyhedralOptions {
    std::optional<Word> to = std::nullopt;
    std::optional<Word> cache = std::nullopt;
    std::optional<Word> threads = std::nullopt;
    std::optional<Word> blocks = std::nullopt;
    std::vector<Words> tiles = std::vector<Words>();  // the sizes of each level
    std::optional<Word> budget = std::nullopt;
  };
  // NOLINTEND(readability-redundant-member-init)

  Schedule() = default;
  /// Starts from the steps of `text`.
  explicit Schedule(std::string text) : text_(std::move(text)) {
    if (!text_.empty() && text_.back() != '\n') text_ += '\n';
  }

  [[nodiscard]] std::string text() const { return text_; }

  // Holes.

  Schedule& choose(const Word& name, const Words& values, const std::optional<Word>& preferred = std::nullopt) {
    return add({"choose", name, "from", values, option("default", preferred)});
  }
  Schedule& choose_dividing(const Word& name, const Word& whole, const std::optional<Word>& preferred = std::nullopt) {
    return add({"choose", name, "dividing", whole, option("default", preferred)});
  }

  // Loops and axes.

  Schedule& split(const Words& levels, const Word& by, const Word& name) {
    return add({"split", levels, "by", by, "as", name});
  }
  Schedule& tile(const Words& levels, const Words& by, const Words& names) {
    return add({"tile", levels, "by", by, "as", names});
  }
  Schedule& reorder(const Words& levels) { return add({"reorder", levels}); }
  Schedule& fuse(const Words& levels, const Word& name) { return add({"fuse", levels, "as", name}); }
  Schedule& unfuse(const Word& axis, const Word& by, const Word& name) {
    return add({"unfuse", axis, "by", by, "as", name});
  }
  Schedule& skew(const Word& level, const Word& along, const Word& by) {
    return add({"skew", level, "along", along, "by", by});
  }
  Schedule& distribute(const Word& loop) { return add({"distribute", loop}); }
  Schedule& parallel(const Words& levels) { return add({"parallel", levels}); }
  Schedule& vectorize(const Word& level, const Word& by) { return add({"vectorize", level, "by", by}); }
  Schedule& unroll(const Word& level, const Word& by) { return add({"unroll", level, "by", by}); }
  Schedule& polyhedral(const Word& first) { return add({"polyhedral", first}); }
  Schedule& polyhedral(const Word& first, const PolyhedralOptions& options) {
    Words levels;
    for (const Words& sizes : options.tiles) {
      levels.words_.emplace_back("tile");
      levels.words_.insert(levels.words_.end(), sizes.words_.begin(), sizes.words_.end());
    }
    return add({"polyhedral", first, option("to", options.to), option("cache", options.cache),
                option("threads", options.threads), option("blocks", options.blocks), levels,
                option("budget", options.budget)});
  }

  // Where values are computed and kept.

  Schedule& compute_at(const Word& op, const Word& level) { return add({"compute_at", op, level}); }
  /// The step `inline`, whose own name C++ reserves.
  Schedule& compute_inline(const Word& op) { return add({"inline", op}); }
  Schedule& cache_read(const Word& operand, const Word& name) { return add({"cache_read", operand, "as", name}); }
  Schedule& cache_read(const Word& operand, const Word& name, const CacheOptions& options) {
    return add({"cache_read", operand, "as", name, option("at", options.at), option("type", options.type),
                option("align", options.align), options.layout.words_.empty() ? Words() : Words("layout"),
                options.layout});
  }
  Schedule& cache_write(const Word& op, const Word& name) { return add({"cache_write", op, "as", name}); }
  Schedule& keep(const Word& tensor, const Word& name) { return add({"keep", tensor, "as", name}); }
  Schedule& arrange(const Word& op, const Words& layout) { return add({"arrange", op, "layout", layout}); }
  Schedule& overlay(const Word& tensor) { return add({"overlay", tensor}); }

  // Reductions.

  Schedule& factor(const Word& axis, const Word& by, const Word& name) {
    return add({"factor", axis, "by", by, "as", name});
  }
  Schedule& online(const Word& axis, const Word& by, const Word& name) {
    return add({"online", axis, "by", by, "as", name});
  }

  // For CPUs.

  Schedule& pair(const Word& axis) { return add({"pair", axis}); }
  Schedule& prefetch(const Word& tensor, const Word& along, const Word& by) {
    return add({"prefetch", tensor, "along", along, "by", by});
  }
  Schedule& stream(const Word& op) { return add({"stream", op}); }

  // For GPUs.

  Schedule& bind(const Words& levels, const Word& to) { return add({"bind", levels, "to", to}); }
  Schedule& spread(const Word& level, const Word& over) { return add({"spread", level, "over", over}); }
  Schedule& atomic(const Word& op) { return add({"atomic", op}); }
  Schedule& privatize(const Word& op, const Word& name) { return add({"privatize", op, "as", name}); }
  Schedule& elect(const Word& op, const Word& name) { return add({"elect", op, "as", name}); }
  Schedule& interleave(const Word& index, const Word& by, const Word& name) {
    return add({"interleave", index, "by", by, "as", name});
  }
  Schedule& batch(const Words& loops, const Word& by, const Word& name) {
    return add({"batch", loops, "by", by, "as", name});
  }
  Schedule& instruction(const Word& op, const Word& shape) { return add({"instruction", op, shape}); }
  Schedule& pipeline(const Word& loop, const Word& by) { return add({"pipeline", loop, "by", by}); }
  Schedule& group(const Word& loop, const Word& by) { return add({"group", loop, "by", by}); }
  Schedule& persist(const Word& loop, const std::optional<Word>& by = std::nullopt) {
    return add({"persist", loop, option("by", by)});
  }

 private:
  static Words option(const char* keyword, const std::optional<Word>& value) {
    return value ? Words{keyword, *value} : Words();
  }

  Schedule& add(std::initializer_list<Words> parts) {
    std::string line;
    for (const Words& part : parts) {
      for (const Word& word : part.words_) line += word.text_ + ' ';
    }
    line.back() = '\n';
    text_ += line;
    return *this;
  }

  std::string text_;
};

}  // namespace tilewright
