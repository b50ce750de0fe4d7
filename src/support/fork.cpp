#include "support/fork.h"

#include <pthread.h>

namespace tw {
namespace {

constinit std::mutex state_mutex;
// A waiting `fork` goes before new sections, or threads that compile in turns would starve it.
pthread_rwlock_t delay_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local int delay_depth = 0;

void before_fork() {
  if (delay_depth > 0) pthread_rwlock_unlock(&delay_lock);
  pthread_rwlock_wrlock(&delay_lock);
  state_mutex.lock();
}

void after_fork_in_parent() {
  state_mutex.unlock();
  pthread_rwlock_unlock(&delay_lock);
  if (delay_depth > 0) pthread_rwlock_rdlock(&delay_lock);
}

void after_fork_in_child() {
  state_mutex.unlock();
  // The lock records its writer's thread id and its waiters, and the child has neither.
  delay_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  if (delay_depth > 0) pthread_rwlock_rdlock(&delay_lock);
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

std::unique_lock<std::mutex> lock_process_state() { return std::unique_lock(state_mutex); }

ForkDelay::ForkDelay() {
  if (delay_depth++ == 0) pthread_rwlock_rdlock(&delay_lock);
}

ForkDelay::~ForkDelay() {
  if (--delay_depth == 0) pthread_rwlock_unlock(&delay_lock);
}

void ForkDelay::wait_for_all() {
  before_fork();
  after_fork_in_parent();
}

}  // namespace tw
