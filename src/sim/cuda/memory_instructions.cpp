#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/numbers.h"

namespace tw::sim {
namespace {

constexpr std::string_view kStorable = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";

uint64_t load(const std::byte* from, size_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, from, bytes);
  return value;
}

int take_vector_size(Instruction& instruction, PtxType type) {
  const std::optional<int> choice = instruction.take_any({"v2", "v4"});
  const int count = choice ? 2 << *choice : 1;
  if (count * type.register_bits() > 128) instruction.refuse("moves more than 16 bytes");
  return count;
}

/// A relaxed or volatile access does not race with atomic ones. Stronger orders are not simulated.
bool take_relaxed(Instruction& instruction) {
  if (!instruction.take("relaxed")) return instruction.take("volatile");
  instruction.require_any({"cta", "cluster", "gpu", "sys"});
  return true;
}

void take_cache_hints(Instruction& instruction) {
  instruction.take_any(
      {"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::no_allocate", "L1::evict_first", "L1::evict_last"});
  instruction.take_any({"L2::64B", "L2::128B", "L2::256B"});
}

Operation decode_load(Instruction& instruction) {
  const AccessKind kind = take_relaxed(instruction) ? AccessKind::Atomic : AccessKind::Read;
  const Space space = instruction.take_space();
  if (space == Space::Global) instruction.take("nc");
  take_cache_hints(instruction);
  const PtxType type = instruction.take_type(kStorable);
  const int count = take_vector_size(instruction, type);
  count == 1 ? instruction.output(type.bits, true) : instruction.outputs(count, type.bits, true);
  instruction.address(space);
  const size_t bytes = type.bits / 8;
  return {.execute = [=](Machine& machine, Thread& thread) {
    const Location from = machine.locate(thread, space, thread.in[0], count * bytes, count * bytes, AccessKind::Read);
    machine.check(thread, from, kind);
    for (int i = 0; i < count; ++i) thread.out[i] = extended(load(from.data() + i * bytes, bytes), type);
  }};
}

Operation decode_store(Instruction& instruction) {
  const AccessKind kind = take_relaxed(instruction) ? AccessKind::Atomic : AccessKind::Write;
  const Space space = instruction.take_space();
  take_cache_hints(instruction);
  const PtxType type = instruction.take_type(kStorable);
  const int count = take_vector_size(instruction, type);
  instruction.address(space);
  count == 1 ? instruction.input(type.bits, true) : instruction.inputs(count, type.bits, true);
  const size_t bytes = type.bits / 8;
  return {.execute = [=](Machine& machine, Thread& thread) {
    const Location to = machine.locate(thread, space, thread.in[0], count * bytes, count * bytes, AccessKind::Write);
    machine.check(thread, to, kind);
    for (int i = 0; i < count; ++i) std::memcpy(to.data() + i * bytes, &thread.in[1 + i], bytes);
  }};
}

enum class Update : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, CompareAndSwap, Increment };

/// An `f32` sum in global memory flushes subnormals.
uint64_t add_reals(uint64_t old, uint64_t term, PtxType type, bool is_global) {
  const auto flush = [&](uint64_t bits) { return is_global && type.bits == 32 ? flushed(bits, type) : bits; };
  uint64_t sum = 0;
  for (int shift = 0; shift < type.register_bits(); shift += type.bits) {
    sum |= flush(bits_of_real(real_of(flush(old >> shift), type) + real_of(flush(term >> shift), type), type)) << shift;
  }
  return sum;
}

uint64_t updated(Update update, PtxType type, uint64_t old, const uint64_t* values, bool is_global) {
  switch (update) {
    case Update::Add: return type.is_float() ? add_reals(old, values[0], type, is_global) : old + values[0];
    case Update::Min: return is_less(values[0], old, type) ? values[0] : old;
    case Update::Max: return is_less(old, values[0], type) ? values[0] : old;
    case Update::And: return old & values[0];
    case Update::Or: return old | values[0];
    case Update::Xor: return old ^ values[0];
    case Update::CompareAndSwap: return old == low_bits(values[0], type.bits) ? values[1] : old;
    case Update::Increment: return is_less(old, values[0], type) ? old + 1 : 0;
    case Update::Exchange: break;
  }
  return values[0];
}

PtxType take_atomic_type(Instruction& instruction, Update update) {
  if (update == Update::Min || update == Update::Max) return instruction.take_type("u32 s32 u64 s64");
  if (update == Update::Increment) return instruction.take_type("u32");
  if (update != Update::Add) return instruction.take_type(update == Update::CompareAndSwap ? "b16 b32 b64" : "b32 b64");
  const PtxType type = instruction.take_type("u32 s32 u64 f16 f16x2 bf16 bf16x2 f32 f64");
  if (type.bits == 16) instruction.require({"noftz"});
  if (type.kind == PtxType::Kind::Brain) instruction.needs(90);
  return type;
}

/// `atom`, and `red`, which returns nothing.
Operation decode_atomic(Instruction& instruction) {
  const bool returns = instruction.opcode() == "atom";
  instruction.take("relaxed");
  instruction.take_any({"gpu", "sys"});
  const Space space = instruction.take_space();
  const auto update =
      static_cast<Update>(instruction.require_any({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc"}));
  if (!returns && (update == Update::Exchange || update == Update::CompareAndSwap))
    instruction.refuse("must be 'atom'");
  const PtxType type = take_atomic_type(instruction, update);
  const int bits = type.register_bits();
  const int count = take_vector_size(instruction, type);
  if (count > 1) instruction.needs(90);
  if (count > 1 && (!type.is_float() || bits == 64)) instruction.refuse("has vectors only of f32 and of halves");
  if (returns) count == 1 ? instruction.output(bits) : instruction.outputs(count, bits);
  instruction.address(space);
  count == 1 ? instruction.input(bits) : instruction.inputs(count, bits);
  if (update == Update::CompareAndSwap) instruction.input(bits);
  const size_t bytes = bits / 8;
  return {.execute = [=](Machine& machine, Thread& thread) {
    const Location at = machine.locate(thread, space, thread.in[0], count * bytes, count * bytes, AccessKind::Atomic);
    const bool is_global = !at.memory->block;
    if (count > 1 && !is_global) machine.fault(thread, "updates a vector in shared memory, which only global allows");
    machine.check(thread, at, AccessKind::Atomic);
    for (int i = 0; i < count; ++i) {
      thread.out[i] = load(at.data() + i * bytes, bytes);
      const uint64_t value = updated(update, type, thread.out[i], &thread.in[1 + i], is_global);
      std::memcpy(at.data() + i * bytes, &value, bytes);
    }
  }};
}

void start_async_copy(Machine& machine, Thread& thread, uint32_t bytes, uint32_t source_bytes) {
  if (source_bytes > bytes) {
    machine.fault(thread, fmt::format("gives cp.async a source size of {}, above its {} bytes",
                                      static_cast<int32_t>(source_bytes), bytes));
  }
  AsyncCopy copy{.to = machine.locate(thread, Space::Shared, thread.in[0], bytes, bytes, AccessKind::Write),
                 .group = thread.copy_groups.open,
                 .place = thread.place};
  Access write = Machine::access_by(thread, AccessKind::Write, Engine::AsyncCopy);
  write.epoch = kInFlight;
  machine.check(thread, copy.to, write);
  if (source_bytes > 0) {
    copy.from = machine.locate(thread, Space::Global, thread.in[1], source_bytes, bytes, AccessKind::Read);
    machine.check(thread, copy.from, Machine::access_by(thread, AccessKind::Read, Engine::AsyncCopy));
  }
  thread.copies.push_back(copy);
}

Operation decode_async_copy(Instruction& instruction) {
  instruction.needs(80);
  const bool bypasses_l1 = instruction.require_any({"ca", "cg"}) == 1;
  instruction.require_any({"shared", "shared::cta"});
  instruction.require({"global"});
  instruction.take_any({"L2::64B", "L2::128B", "L2::256B"});
  instruction.address(Space::Shared);
  instruction.address(Space::Global);
  instruction.constant();
  const bool has_size = instruction.has_operand();
  const bool may_ignore = instruction.next_is_predicate();
  if (has_size) instruction.input(may_ignore ? 1 : 32);
  return {.execute = [=](Machine& machine, Thread& thread) {
    const auto bytes = static_cast<uint32_t>(thread.in[2]);
    if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) {
      machine.fault(thread, fmt::format("copies {} bytes with {}", bytes, thread.operation->name),
                    "cp.async.ca copies 4, 8 or 16 bytes, and cp.async.cg only 16");
    }
    const uint32_t size = has_size ? static_cast<uint32_t>(thread.in[3]) : bytes;
    start_async_copy(machine, thread, bytes, may_ignore ? (size != 0 ? 0 : bytes) : size);
  }};
}

Operation decode_commit_copies(Instruction& instruction) {
  instruction.needs(80);
  return {.execute = [](Machine& machine, Thread& thread) { machine.advance(thread.copy_groups.open); }};
}

Operation decode_await_copies(Instruction& instruction) {
  instruction.needs(80);
  const bool for_all = instruction.name().ends_with("wait_all");
  if (!for_all) instruction.constant();
  return {.execute = [=](Machine& machine, Thread& thread) {
    if (for_all) machine.advance(thread.copy_groups.open);
    thread.copy_groups.retire(for_all ? 0 : thread.in[0]);
    land_async_copies(machine, thread, thread.copy_groups.retired);
  }};
}

Operation decode_prefetch(Instruction& instruction) {
  instruction.take("global");
  instruction.require_any({"L1", "L2"});
  instruction.address(Space::Global);
  return {.execute = [](Machine&, Thread&) {}};
}

}  // namespace

void land_async_copies(Machine& machine, Thread& thread, Epoch last_group) {
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group <= last_group; ++copy) {
    thread.place = copy->place;
    std::memset(copy->to.data(), 0, copy->to.bytes);
    if (copy->from.bytes > 0) {
      machine.check(thread, copy->from, Machine::access_by(thread, AccessKind::Read, Engine::AsyncCopy));
      std::memcpy(copy->to.data(), copy->from.data(), copy->from.bytes);
    }
    copy->to.memory->shadow->land(copy->to.shadow_offset(), copy->to.bytes,
                                  Machine::access_by(thread, AccessKind::Write, Engine::AsyncCopy));
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

std::vector<Decoder> memory_decoders() {
  return {{"ld", decode_load},
          {"st", decode_store},
          {"atom", decode_atomic},
          {"red", decode_atomic},
          {"prefetch", decode_prefetch},
          {"cp.async.commit_group", decode_commit_copies},
          {"cp.async.wait_group", decode_await_copies},
          {"cp.async.wait_all", decode_await_copies},
          {"cp.async", decode_async_copy}};
}

}  // namespace tw::sim
