#include <fmt/format.h>

#include <algorithm>

#include "sim/ascend/core.h"
#include "support/diagnostic.h"

namespace tw::sim::ascend {
namespace {

std::string_view verb_of(AccessKind kind) { return kind == AccessKind::Write ? "writes" : "reads"; }

/// `forms` has a space on each side of each.
bool has_form(std::string_view forms, std::string_view form) {
  return forms.find(fmt::format(" {} ", form)) != std::string_view::npos;
}

size_t offset_in(const Memory& memory, uintptr_t address) {
  return address - reinterpret_cast<uintptr_t>(memory.data.data());
}

}  // namespace

void Core::fault(std::string_view what, std::string_view hint, uint32_t other_place) const {
  const Unit& self = unit(running());
  std::vector<Witness> witnesses = {{"it", self.place}};
  if (other_place != 0) witnesses.push_back({"the other", other_place});
  throw Error({.code = Code::Crash,
               .message = fmt::format("in the simulated '{}', {} on pipe {} of core {} {}", function_, self.doing,
                                      name_of(running()), block_, what),
               .hint = std::string(hint),
               .notes = image_.module.quote(image_.source, witnesses)});
}

Address Core::locate(const Parameter& parameter, uintptr_t address) {
  if (parameter.space == Space::Global) {
    for (Memory& memory : global_) {
      if (offset_in(memory, address) <= memory.size) return {&memory, offset_in(memory, address)};
    }
    fault(fmt::format("has a '{}' outside every tensor", parameter.name));
  }
  Memory& memory = own_[static_cast<size_t>(parameter.space)];
  const size_t offset = offset_in(memory, address);
  if (offset >= memory.size)
    fault(fmt::format("overflows {}: its '{}' is outside the {} bytes", memory.name, parameter.name, memory.size));
  if (offset % parameter.alignment != 0) {
    fault(fmt::format("is misaligned: its '{}' is at byte {} of {}, and must be on a multiple of {}", parameter.name,
                      offset, memory.name, parameter.alignment));
  }
  return {&memory, offset};
}

void Core::check_arguments(Command& command, size_t count, uint64_t types) {
  const Instruction& instruction = *command.instruction;
  if (count != instruction.parameters.size())
    fault(fmt::format("takes {} arguments, not {}", instruction.parameters.size(), count));
  size_t pointers = 0;
  for (size_t at = 0; at < count; ++at, types >>= 4U) {
    const Parameter& parameter = instruction.parameters[at];
    const int64_t value = command.numbers.at(at);
    if (parameter.space != Space::Number) {
      command.addresses.at(at) = locate(parameter, static_cast<uintptr_t>(value));
      command.types.at(pointers++) = static_cast<ScalarType>(types & 15U);
    } else if (value < parameter.lowest || value > parameter.highest) {
      fault(fmt::format("has '{}' out of range: {} is not from {} to {}", parameter.name, value, parameter.lowest,
                        parameter.highest));
    } else if (parameter.name == "scalar" &&
               is_float(static_cast<ScalarType>(types & 15U)) != is_float(command.types[0])) {
      fault("has a 'scalar' of another type than its 'dst'");
    }
  }
  if (instruction.types.empty() && instruction.types_on_910.empty()) return;
  std::string form(name_of(command.types[0]));
  for (size_t at = 1; at < pointers; ++at) {
    if (command.types.at(at) != command.types.at(at - 1)) form.append(",").append(name_of(command.types.at(at)));
  }
  const bool is_on_910 = has_form(instruction.types_on_910, form);
  if (has_form(instruction.types, form) || (is_on_910 && chip().chip == 910)) return;
  fault(fmt::format("does not exist for {} on the {}", form, chip().chip), is_on_910 ? "the 910 has it" : "");
}

void Core::require_inside(Address at, size_t bytes, AccessKind kind) const {
  const Memory& memory = *at.memory;
  if (kind == AccessKind::Write && !memory.is_writable) fault(fmt::format("writes to the input {}", memory.name));
  using Extent = std::pair<size_t, size_t>;
  const auto [start, size] =
      memory.tensors.empty() ? Extent(0, memory.size) : Extent(*--memory.tensors.upper_bound(at.offset));
  // No copy can write less than a block.
  const size_t end = !memory.is_global ? size : kind == AccessKind::Read ? size + kBlock : std::max(size, kBlock);
  if (at.offset + bytes <= start + end) return;
  fault(fmt::format("overflows {}{}: it {} up to byte {} of {}", memory.tensors.empty() ? "" : "a tensor in ",
                    memory.name, verb_of(kind), at.offset + bytes - start, size),
        memory.is_global ? "copy the whole blocks, and then the block that ends with the tensor" : "");
}

void Core::touch(Address at, size_t bytes, AccessKind kind) {
  require_inside(at, bytes, kind);
  Memory& memory = *at.memory;
  if (kind == AccessKind::Write) memory.written_end = std::max(memory.written_end, at.offset + bytes);
  if (kind == AccessKind::Read) memory.bytes_read += bytes;
  if (!memory.shadow) return;
  const Pipe pipe = running();
  const Unit& self = unit(pipe);
  const Access access{.epoch = self.epoch, .place = self.place, .actor = static_cast<uint16_t>(pipe), .kind = kind};
  const std::optional<Access> other = memory.shadow->record(at.offset, bytes, access, self.observer);
  if (!other) return;
  const std::string own = fmt::format("it {} {} bytes at byte {} of {}", verb_of(kind), bytes, at.offset, memory.name);
  if (other->epoch < start_) {
    fault(fmt::format("is in a race: {}, which another core {}", own, verb_of(other->kind)),
          "cores run in any order, and copies move whole blocks", other->place);
  }
  if (other->epoch == self.epoch) fault(fmt::format("is a hazard to itself: {}, where its operands overlap", own));
  const std::string_view earlier = name_of(static_cast<Pipe>(other->actor));
  fault(fmt::format("is a hazard: {}, and is not ordered after what {} {} there", own, earlier, verb_of(other->kind)),
        other->actor == access.actor ? fmt::format("put pipe_barrier(PIPE_{}) between them", earlier)
                                     : fmt::format("put a flag from {} to {} between them", earlier, name_of(pipe)),
        other->place);
}

void Core::scalar_access(uintptr_t address, size_t bytes, AccessKind kind) {
  const Address at{&own_.front(), offset_in(own_.front(), address)};
  if (at.offset >= at.memory->size) fault(fmt::format("{} outside UB, which is all that it can reach", verb_of(kind)));
  touch(at, bytes, kind);
  if (kind == AccessKind::Write) {
    std::fill_n(at.junk(), bytes, 0);
  } else if (std::count(at.junk(), at.junk() + bytes, 1) > 0) {
    // If another pipe has yet to write there, that is the hazard to report.
    wait_for_queues();
    // Its registers are the host's, in which junk could not be followed.
    fault(fmt::format("reads junk at byte {} of UB", at.offset));
  }
}

}  // namespace tw::sim::ascend
