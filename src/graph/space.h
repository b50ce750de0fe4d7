#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compile/specialization.h"
#include "target/target.h"

namespace tw::graph {

/// A memory that tasks work in. All CPU targets and the interpreter share the host's.
struct Place {
  enum class Kind : uint8_t { Host, Simulator, Cuda, OpenCl };

  Kind kind = Kind::Host;
  int ordinal = 0;
  std::string identity = "host";
  std::string name = "host";  // as the first task there spells it
  int64_t bytes = INT64_MAX;  // where its driver would accept more and fail later
};

/// Fails with `device` unless code for the target runs on this machine.
Place place_of(const Target& target);

/// Work that a device can be given again in one call.
class Recording {
 public:
  Recording() = default;
  virtual ~Recording() = default;
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  Recording(Recording&&) = delete;
  Recording& operator=(Recording&&) = delete;

  virtual void replay() const = 0;
};

/// One graph's use of a Place. Its work is done in order.
class Space {
 public:
  Space() = default;
  virtual ~Space() = default;
  Space(const Space&) = delete;
  Space& operator=(const Space&) = delete;
  Space(Space&&) = delete;
  Space& operator=(Space&&) = delete;

  /// Memory that lasts as long as the space. Fails with `resources`. On a device, the host must not follow the address.
  virtual std::byte* allocate(int64_t bytes, std::string_view purpose) = 0;
  /// Takes what `run` will need beside the arguments, for all the code that it will be given.
  virtual void reserve(std::span<const Specialization* const> /*codes*/) {}

  /// These return when the host's side may be used again.
  virtual void upload(std::byte* to, const std::byte* from, int64_t bytes) = 0;
  virtual void download(std::byte* to, std::byte* from, int64_t bytes) = 0;

  /// May return before the work is done, but not before a subscript out of range is reported.
  virtual void run(const Specialization& code, std::span<std::byte* const> data) = 0;
  virtual void wait() {}

  /// Keeps the calls of `run` that `work` makes, with their arguments, and does not make them. All the code must have
  /// `recordable_launches`. The result must not outlive the space.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& work);
};

std::unique_ptr<Space> open_space(const Place& place);

/// The launches of one call, if its space can record it.
std::optional<int64_t> recordable_launches(const Specialization& code);

}  // namespace tw::graph
