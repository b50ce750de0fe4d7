#pragma once

#include <cstdint>

#include "target/target.h"

namespace tw {

constexpr int kMostThreadRegisters = 255;

struct BlockNeeds {
  int threads = 1;
  int registers = 1;  // of each thread
  int64_t shared_bytes = 0;
};

/// How many such blocks a multiprocessor holds at once. With 0 the launch would fail.
int resident_blocks(const GpuDescription& gpu, const BlockNeeds& needs);

/// The most registers that each thread can have, if `blocks` blocks of `threads` are to be resident.
int register_budget(const GpuDescription& gpu, int threads, int blocks = 1);

}  // namespace tw
