// Prints the f32 FMA peak in FLOP/s and the memory bandwidth in bytes/s, for the thread count in
// argv[1]. Each is the best of several trials, since interference can only lower it.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { kVectorBytes = 64, kChains = 24 };
#elif defined(__AVX__)
enum { kVectorBytes = 32, kChains = 12 };
#elif defined(__aarch64__)
enum { kVectorBytes = 16, kChains = 24 };
#else
enum { kVectorBytes = 16, kChains = 12 };
#endif

// Each of the two arrays is far larger than a last-level cache.
enum { kArrayBytes = 256 << 20, kFmaSteps = 1 << 21, kStreams = 4 };

typedef float Vector __attribute__((vector_size(kVectorBytes)));

typedef struct {
  pthread_t thread;
  int index;
  size_t length;
  Vector* source;
  Vector* target;
  volatile Vector sink;
  double flops_per_second;
  double bytes_per_second;
} Worker;

static int thread_count;
static cpu_set_t allowed_cpus;
static pthread_barrier_t barrier;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Each trial returns the work it did, in floating-point operations or bytes.
static double fma_trial(Worker* worker) {
  const Vector scale = worker->source[0] * 0.5F;
  const Vector offset = worker->source[1];
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = worker->source[i];
  for (int step = 0; step < kFmaSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * scale + offset;
  }
  for (int i = 0; i < kChains; ++i) worker->sink = chains[i];
  return 2.0 * kFmaSteps * kChains * (double)(kVectorBytes / sizeof(float));
}

// Several streams keep more cache misses in flight than one does.
static double read_trial(Worker* worker) {
  const size_t length = worker->length / kStreams;
  Vector sums[kStreams] = {0};
  for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream) {
      sums[stream] += worker->source[stream * length + i];
    }
  }
  for (int stream = 0; stream < kStreams; ++stream) worker->sink = sums[stream];
  return (double)(length * kStreams * kVectorBytes);
}

// Writing what was just read costs no extra line fill, so every byte moved is counted.
static double update_trial(Worker* worker) {
  const Vector* source = worker->source;
  Vector* target = worker->target;
  for (size_t i = 0, length = worker->length; i < length; ++i) target[i] += source[i];
  return 3.0 * (double)(worker->length * kVectorBytes);
}

static double best_rate(double (*trial)(Worker*), Worker* worker, int trials) {
  double best = 0;
  for (int i = 0; i < trials; ++i) {
    // Reading the clock first means that no thread can start before it.
    const double start = now();
    pthread_barrier_wait(&barrier);
    const double work = trial(worker) * thread_count;
    pthread_barrier_wait(&barrier);
    const double rate = work / (now() - start);
    if (rate > best) best = rate;
  }
  return best;
}

static void pin_to_allowed_cpu(int index) {
  int to_skip = index % CPU_COUNT(&allowed_cpus);
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed_cpus) || to_skip-- > 0) ++cpu;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
}

static Vector* ones(size_t length) {
  Vector* array = aligned_alloc(kVectorBytes, length * kVectorBytes);
  if (array == NULL) {
    perror("peak");
    exit(1);
  }
  for (size_t i = 0; i < length; ++i) array[i] = (Vector){0} + 1.0F;
  return array;
}

static void* measure(void* argument) {
  Worker* worker = argument;
  pin_to_allowed_cpu(worker->index);
  worker->length = (size_t)(kArrayBytes / kVectorBytes / thread_count);
  worker->source = ones(worker->length);
  worker->target = ones(worker->length);
  worker->flops_per_second = best_rate(fma_trial, worker, 60);
  const double reading = best_rate(read_trial, worker, 10);
  const double updating = best_rate(update_trial, worker, 10);
  worker->bytes_per_second = reading > updating ? reading : updating;
  free(worker->source);
  free(worker->target);
  return NULL;
}

int main(int argc, char** argv) {
  thread_count = argc == 2 ? atoi(argv[1]) : 0;
  if (thread_count < 1 || thread_count > CPU_SETSIZE) {
    fputs("usage: peak THREADS\n", stderr);
    return 2;
  }
  static Worker workers[CPU_SETSIZE];
  sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus);
  pthread_barrier_init(&barrier, NULL, (unsigned)thread_count);
  for (int i = 0; i < thread_count; ++i) {
    workers[i].index = i;
    if (pthread_create(&workers[i].thread, NULL, measure, &workers[i]) != 0) {
      fputs("peak: cannot start a thread\n", stderr);
      return 1;
    }
  }
  for (int i = 0; i < thread_count; ++i) pthread_join(workers[i].thread, NULL);
  printf("%g %g\n", workers[0].flops_per_second, workers[0].bytes_per_second);
  return 0;
}
