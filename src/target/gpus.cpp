#include "target/gpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "support/diagnostic.h"
#include "target/cuda_driver.h"

namespace tw {
namespace {

/// A typical card of one compute capability.
struct Chip {
  int capability;
  std::string_view name;
  int multiprocessors;
  int l2_mib;
  int multiprocessor_shared_kib;
  int multiprocessor_threads;
  int multiprocessor_blocks;
};

constexpr auto kChips = std::to_array<Chip>({
    {75, "T4", 40, 4, 64, 1024, 16},
    {80, "A100", 108, 40, 164, 2048, 32},
    {86, "GeForce RTX 3090", 82, 6, 100, 1536, 16},
    {87, "Jetson AGX Orin", 16, 4, 164, 1536, 16},
    {89, "GeForce RTX 4090", 128, 72, 100, 1536, 24},
    {90, "H100", 132, 50, 228, 2048, 32},
    {100, "B200", 148, 126, 228, 2048, 32},
    {103, "B300", 148, 126, 228, 2048, 32},
    {110, "Jetson AGX Thor", 20, 32, 228, 1536, 24},
    {120, "GeForce RTX 5090", 170, 96, 100, 1536, 24},
    {121, "GB10", 48, 24, 100, 1536, 24},
});

GpuDescription describe(const Chip& chip) {
  const int64_t shared_bytes = int64_t{chip.multiprocessor_shared_kib} << 10U;
  return {.capability = chip.capability,
          .multiprocessors = chip.multiprocessors,
          .shared_bytes = chip.capability >= 80 ? shared_bytes - 1024 : shared_bytes,
          .l2_bytes = int64_t{chip.l2_mib} << 20U,
          .multiprocessor_threads = chip.multiprocessor_threads,
          .multiprocessor_blocks = chip.multiprocessor_blocks,
          .multiprocessor_shared_bytes = shared_bytes};
}

std::string spellings_hint() {
  std::vector<std::string> names(kChips.size());
  std::ranges::transform(kChips, names.begin(), [](const Chip& chip) { return describe(chip).architecture(); });
  return fmt::format("write cuda or cuda:N for a GPU that is present, or after 'cuda:' one of {}",
                     fmt::join(names, ", "));
}

std::optional<int> parse_digits(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && !text.starts_with('-') ? std::optional(value) : std::nullopt;
}

[[noreturn]] void fail_too_old(std::string_view what) {
  fail(Code::Device, fmt::format("{} is too old: the oldest GPUs that Tilewright supports are sm_75 (Turing)", what),
       {}, "use a newer GPU, or the target 'cpu'");
}

std::optional<Target> find_described(std::string_view spelling, std::string_view architecture) {
  const bool suffixed = architecture.ends_with('a');
  const std::optional<int> capability = parse_digits(architecture.substr(0, architecture.size() - (suffixed ? 1 : 0)));
  if (!capability || (suffixed && *capability < 90)) return std::nullopt;
  if (*capability < kOldestCapability) fail_too_old(fmt::format("'{}'", spelling));
  const auto* chip = std::ranges::find(kChips, *capability, &Chip::capability);
  if (chip == kChips.end()) return std::nullopt;
  return Target{.kind = TargetKind::Cuda,
                .spelling = std::string(spelling),
                .name = fmt::format("a GPU like NVIDIA's {}", chip->name),
                .gpu = describe(*chip)};
}

int count_gpus() {
  const cuda::Driver& driver = cuda::driver();
  int count = 0;
  driver.check(driver.count_devices(&count), "count the GPUs");
  return count;
}

Target query_gpu(int ordinal) {
  const cuda::Driver& driver = cuda::driver();
  constexpr std::string_view kAction = "read the GPU's properties";
  int device = 0;
  driver.check(driver.get_device(&device, ordinal), kAction);
  std::array<char, 256> name{};
  driver.check(driver.get_device_name(name.data(), name.size() - 1, device), kAction);
  const auto read = [&](cuda::DeviceAttribute attribute) {
    int value = 0;
    driver.check(driver.get_device_attribute(&value, attribute, device), kAction);
    return value;
  };
  using enum cuda::DeviceAttribute;
  return {.kind = TargetKind::Cuda,
          .spelling = ordinal == 0 ? "cuda" : fmt::format("cuda:{}", ordinal),
          .name = name.data(),
          .gpu = {.capability = 10 * read(CapabilityMajor) + read(CapabilityMinor),
                  .multiprocessors = read(Multiprocessors),
                  .max_threads = read(BlockThreads),
                  .shared_bytes = read(BlockSharedBytes),
                  .l2_bytes = read(L2Bytes),
                  .multiprocessor_threads = read(MultiprocessorThreads),
                  .multiprocessor_blocks = read(MultiprocessorBlocks),
                  .multiprocessor_registers = read(MultiprocessorRegisters),
                  .multiprocessor_shared_bytes = read(MultiprocessorSharedBytes)},
          .ordinal = ordinal};
}

std::string introduce(const Target& card) {
  return fmt::format("cuda:{} ({}, {})", card.ordinal, card.name, card.gpu.architecture());
}

Target find_present(std::string_view spelling, int ordinal) {
  if (const int count = count_gpus(); ordinal >= count) {
    fail(Code::Device,
         fmt::format("there is no '{}': this process sees {} GPU{}", spelling, count, count == 1 ? "" : "s"), {},
         "GPUs are numbered from 0, and `tilewright devices` lists them; CUDA_VISIBLE_DEVICES may hide some");
  }
  Target target = query_gpu(ordinal);
  if (target.gpu.capability < kOldestCapability) fail_too_old(introduce(target));
  target.spelling = spelling;
  return target;
}

/// The counts of multiprocessors and of resident blocks, and the cache's size, decide only how fast code runs.
bool matches(const GpuDescription& described, const GpuDescription& card) {
  return described.capability == card.capability && described.max_threads <= card.max_threads &&
         described.shared_bytes <= card.shared_bytes &&
         described.multiprocessor_registers <= card.multiprocessor_registers;
}

[[noreturn]] void fail_mismatch(const Target& target, std::string_view cards) {
  fail(Code::Device,
       fmt::format("'{}' needs an {} with {} threads and {} bytes of shared memory for a block, and does not match {}",
                   target.spelling, target.gpu.architecture(), target.gpu.max_threads, target.gpu.shared_bytes, cards),
       {}, fmt::format("run on 'cuda', or on the simulator with '{}+sim'", target.spelling));
}

}  // namespace

Target find_gpu(std::string_view spelling) {
  if (spelling == "cuda") return find_present(spelling, 0);
  const std::string_view detail = spelling.substr(spelling.find(':') + 1);
  if (const std::optional<int> ordinal = parse_digits(detail)) return find_present(spelling, *ordinal);
  if (detail.starts_with("sm_")) {
    if (std::optional<Target> target = find_described(spelling, detail.substr(3))) return std::move(*target);
  }
  fail(Code::Device, fmt::format("there is no target '{}'", spelling), {}, spellings_hint());
}

std::vector<Target> present_gpus() {
  std::vector<Target> cards;
  try {
    for (int ordinal = 0; ordinal < count_gpus(); ++ordinal) {
      if (Target card = query_gpu(ordinal); card.gpu.capability >= kOldestCapability) cards.push_back(std::move(card));
    }
  } catch (const Error&) {
    // The reason is given to whoever asks for `cuda`.
    return cards;
  }
  return cards;
}

int choose_gpu(const Target& target) {
  if (target.ordinal >= 0) return target.ordinal;
  std::vector<std::string> others;
  for (int ordinal = 0; ordinal < count_gpus(); ++ordinal) {
    const Target card = query_gpu(ordinal);
    if (matches(target.gpu, card.gpu)) return ordinal;
    others.push_back(introduce(card));
  }
  fail_mismatch(target, others.empty() ? "any GPU here" : fmt::format("{}", fmt::join(others, " or ")));
}

Target place_on_gpu(const Target& target, int ordinal) {
  if (target.ordinal == ordinal) return target;
  Target card = find_present(fmt::format("cuda:{}", ordinal), ordinal);
  if (target.spelling == "cuda") return card;
  if (target.ordinal >= 0) {
    fail(Code::Device, fmt::format("the kernel is for {}, but its tensors are on {}", target.spelling, card.spelling),
         {}, "move the tensors, or leave out the target to run where they are");
  }
  if (!matches(target.gpu, card.gpu)) fail_mismatch(target, introduce(card));
  Target placed = target;
  placed.ordinal = ordinal;
  return placed;
}

}  // namespace tw
