// Calls a kernel once, on one thread, without a C library. It mirrors src/runtime/cpu_abi.h.
// Standard input holds 64-bit words: the shared scratch's size, the number of tensors and each one's size. The tensors'
// bytes follow, and go to standard output after the call.

#include <stdint.h>

enum { kRead = 63, kWrite = 64, kExit = 93, kAlignment = 64, kMostTensors = 16 };

typedef struct Call Call;
typedef void (*Task)(Call* call, const void* closure, int64_t turn, char* scratch);

struct Call {
  void (*parallel_for)(Call* call, Task task, const void* closure, int64_t turns);
  void (*report_index)(Call* call, int64_t site, int64_t value);
  char* const* data;
  char* scratch;
  int64_t failed;
  int64_t (*should_stop)(Call* call);
};

void tilewright_entry(Call* call);

static _Alignas(kAlignment) char memory[1 << 27];
static char* unused = memory;

static int64_t system_call(int64_t number, int64_t first, void* second, int64_t third) {
  register int64_t x8 __asm__("x8") = number;
  register int64_t x0 __asm__("x0") = first;
  register void* x1 __asm__("x1") = second;
  register int64_t x2 __asm__("x2") = third;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

static void transfer(int64_t direction, void* bytes, int64_t count) {
  for (int64_t done = 0; done < count;) {
    const int64_t moved = system_call(direction, direction == kWrite, (char*)bytes + done, count - done);
    if (moved <= 0) system_call(kExit, 2, 0, 0);
    done += moved;
  }
}

static int64_t read_word(void) {
  int64_t word = 0;
  transfer(kRead, &word, sizeof word);
  return word;
}

static char* allocate(int64_t bytes) {
  char* block = unused;
  unused += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return block;
}

// Backwards, as turns may run in any order. The thread's scratch is all the memory that is left.
static void parallel_for(Call* call, Task task, const void* closure, int64_t turns) {
  while (turns-- > 0) task(call, closure, turns, unused);
}

static void report_index(Call* call, int64_t site, int64_t value) { call->failed = 1; }

static int64_t should_stop(Call* call) { return call->failed; }

void _start(void) {
  char* data[kMostTensors];
  int64_t sizes[kMostTensors];
  Call call = {parallel_for, report_index, data, allocate(read_word()), 0, should_stop};
  const int64_t count = read_word();
  transfer(kRead, sizes, count * sizeof *sizes);
  for (int64_t i = 0; i < count; ++i) {
    data[i] = allocate(sizes[i]);
    transfer(kRead, data[i], sizes[i]);
  }
  tilewright_entry(&call);
  for (int64_t i = 0; i < count; ++i) transfer(kWrite, data[i], sizes[i]);
  system_call(kExit, call.failed, 0, 0);
}
