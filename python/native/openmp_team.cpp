#include "openmp_team.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>

#include "runtime/cpu_call.h"
#include "runtime/turn_shares.h"

namespace tw::python {
namespace {

/// GCC's entry points, which LLVM's and Intel's runtimes have too.
struct OpenMp {
  void (*parallel)(void (*work)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*most_threads)() = nullptr;
};

constinit OpenMp openmp;

// GCC's runtime would wait for ever for threads that a child of `fork` does not have.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { openmp = {}; });

void work_on(void* loop) { static_cast<GuestLoop*>(loop)->work(openmp.thread_number()); }

void run_on_team(int64_t turns, Parallelism parallelism, TurnRange body, void* context) noexcept {
  const int team = openmp.most_threads();
  const int threads = std::min(parallelism.threads, team);
  if (threads == 1 || turns <= 1) {
    run_in_parallel(turns, {}, body, context);
    return;
  }
  const auto slots = static_cast<int>(std::min<int64_t>(threads, turns));
  GuestLoop loop(turns, slots, body, context);
  // Always the whole team: GCC's runtime ends the threads that a smaller one leaves out.
  openmp.parallel(work_on, &loop, 0, 0);
}

void borrow_team(nb::handle path) {
  void* library = dlopen(string_of(path).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  const OpenMp found{reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(library, "GOMP_parallel")),
                     reinterpret_cast<int (*)()>(dlsym(library, "omp_get_thread_num")),
                     reinterpret_cast<int (*)()>(dlsym(library, "omp_get_max_threads"))};
  if (found.parallel != nullptr && found.thread_number != nullptr && found.most_threads != nullptr) openmp = found;
}

nb::object on_team(nb::handle kernel, const nb::tuple& arguments, const nb::dict& sizes) {
  const LoopRunner before = exchange_loop_runner(openmp.parallel != nullptr ? run_on_team : run_in_parallel);
  PyObject* results = PyObject_Call(kernel.ptr(), arguments.ptr(), sizes.ptr());
  exchange_loop_runner(before);
  return checked(results);
}

}  // namespace

void define_openmp_team(nb::module_& module) {
  module.def("borrow_team", borrow_team);
  module.def("on_team", on_team);
}

}  // namespace tw::python
