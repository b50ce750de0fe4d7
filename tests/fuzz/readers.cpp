// libFuzzer's entry to each parser. TILEWRIGHT_FUZZ names the one to feed. A refusal is a right outcome, unless its
// code is `internal`.
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "compile/kernel.h"
#include "model/steps.h"
#include "onnx/check.h"
#include "onnx/import.h"
#include "runtime/stored_code.h"
#include "support/large_stack.h"
#include "support/npy.h"
#include "support/phrases.h"
#include "support/read_file.h"
#include "target/devices.h"
#include "worker/scratch_tensor.h"

namespace tw {
namespace {

constexpr std::array kTargets = {"cpu:x86-64-v3", "cuda:sm_80+sim", "cuda:sm_90a+sim", "ascend:910"};
constexpr int64_t kMostBytes = 1 << 20;
constexpr int64_t kAnyExtent = 5;

/// A file with these contents, for a reader that takes a path or a descriptor.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("input", 0)) {
    if (pwrite(descriptor_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  MemoryFile(MemoryFile&&) = delete;
  MemoryFile& operator=(MemoryFile&&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

void compile(const Kernel& kernel, const Signature& signature) {
  static_cast<void>(kernel.emit(signature, Stage::Source));
}

void read_kernel(std::string_view bytes) {
  const SourceFile source{"fuzz.tw", std::string(bytes)};
  const Module module = parse_module(source);
  for (const std::string& name : module.kernel_names()) {
    Signature signature;
    for (const std::string& type : module.find_kernel(name).type_parameters) signature.types[type] = ScalarType::F32;
    for (const Size& size : elaborate(module, module.find_kernel(name), signature.types).sizes) {
      if (!size.default_value) signature.sizes[size.var->name] = kAnyExtent;
    }
    compile(Kernel(source, {.kernel = name, .target = kTargets.at(bytes.size() % kTargets.size())}), signature);
  }
}

/// The first line is `KERNEL TARGET TYPE SIZE=VALUE...`, for one of the workloads. The rest is its schedule.
void read_schedule(std::string_view bytes) {
  static const SourceFile workloads{"workloads.tw", try_read_file(TILEWRIGHT_WORKLOADS, kMostBytes).value_or("")};
  const std::string_view heading = bytes.substr(0, bytes.find('\n'));
  const std::vector<std::string> words = split_words(heading);
  if (words.size() < 3 || std::ranges::count(kTargets, words[1]) == 0) return;
  Signature signature{.types = {{"T", parse_scalar_type(words[2]).value_or(ScalarType::F32)}}};
  for (const std::string& word : std::span(words).subspan(3)) {
    const size_t sign = word.find('=');
    signature.sizes[word.substr(0, sign)] = std::strtoll(word.substr(sign + 1).c_str(), nullptr, 10);
  }
  const SourceFile schedule{"fuzz.schedule", std::string(bytes.substr(heading.size()))};
  compile(Kernel(workloads, {.kernel = words[0], .target = words[1], .schedule = schedule}), signature);
}

void read_array(std::string_view bytes) {
  const MemoryFile file(bytes);
  NpyReader reader(file.path());
  std::vector<std::byte> elements(static_cast<size_t>(reader.header().data_bytes));
  reader.read(elements.data());
}

void read_model(std::string_view bytes) {
  static const std::vector<std::byte> zeros(kMostBytes);
  const onnx::File file = onnx::read_bytes(bytes);
  onnx::check_model(file);
  std::vector<std::string> names;
  std::vector<model::HostTensor> inputs;
  for (const onnx::Port& port : file.graph.inputs) {
    model::HostTensor input{{.type = port.type.value_or(ScalarType::F32)}, zeros.data()};
    for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>{}))
      input.shape.push_back(dimension.extent.value_or(kAnyExtent));
    if (input.bytes() < 0 || input.bytes() > kMostBytes) return;
    if (std::ranges::count(names, port.name) > 0) continue;
    names.push_back(port.name);
    inputs.push_back(std::move(input));
  }
  model::SharedConstants constants;
  onnx::Imported imported = onnx::import_model(file, names, inputs, model::Folder(constants, 1));
  for (const model::Step& step : make_steps(std::move(imported.network), find_target(kTargets.front())).steps)
    static_cast<void>(Kernel({"step.tw", step.source}, {.target = "interp"}).program({}));
}

/// As far as a worker goes before it loads code, which it must trust.
void read_messages(std::string_view bytes) {
  const MemoryFile file(bytes);
  Channel channel(file.descriptor(), -1);
  while (true) {
    Message message = channel.receive();
    if (message.verb == "open") {
      static_cast<void>(target_from_json(message.text(1), message.text(0)));
    } else if (message.verb == "error") {
      static_cast<void>(diagnostic_in(message));
    } else if (message.verb == "load") {
      GpuCode code;
      from_bytes(message.text(1), code);
    } else if (message.verb == "tensor") {
      const ScratchTensor tensor(std::move(message));
      tensor.poison();
      static_cast<void>(tensor.elements());
      if (tensor.is_written()) tensor.require_no_strays();
    } else {
      static_cast<void>(message.reals(0));
    }
  }
}

auto chosen_reader() {
  const std::map<std::string_view, void (*)(std::string_view)> readers = {{"kernel", read_kernel},
                                                                          {"schedule", read_schedule},
                                                                          {"array", read_array},
                                                                          {"model", read_model},
                                                                          {"worker", read_messages}};
  const char* name = std::getenv("TILEWRIGHT_FUZZ");  // NOLINT(concurrency-mt-unsafe)
  return readers.at(name == nullptr ? "kernel" : name);
}

}  // namespace
}  // namespace tw

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto read = tw::chosen_reader();
  try {
    tw::run_on_large_stack([&] { read({reinterpret_cast<const char*>(data), size}); });
  } catch (const tw::Error& error) {
    if (error.code() != tw::Code::Internal) return 0;
    fmt::print(stderr, "{}\n", error.what());
    std::abort();
  }
  return 0;
}
