#pragma once

namespace tw {

/// The verb of a worker's first message, whose one part is `kWorkerProtocol`.
constexpr const char* kWorkerGreeting = "tilewright-worker";
/// It changes with the messages, with runtime/stored_code and with runtime/cpu_abi.h.
constexpr int kWorkerProtocol = 1;

/// Speaks the protocol on standard input and output until the input ends, and then ends the process.
[[noreturn]] void serve_as_worker();

}  // namespace tw
