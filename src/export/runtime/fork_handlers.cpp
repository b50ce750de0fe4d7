// glibc keeps `pthread_atfork` in a static library, which the shared object is linked without.

#include <cxxabi.h>
#include <pthread.h>

// NOLINTNEXTLINE(readability-identifier-naming): glibc's name
extern "C" int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* owner);

namespace {

char owner;

/// A later `fork` must not call into code that has been unloaded.
[[gnu::destructor]] void forget_fork_handlers() { abi::__cxa_finalize(&owner); }

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_atfork(void (*prepare)(), void (*parent)(), void (*child)()) noexcept {
  return __register_atfork(prepare, parent, child, &owner);
}
