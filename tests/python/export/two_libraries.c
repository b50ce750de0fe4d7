/* Calls the libraries of first.tw and second.tw from several threads, with their pools and with threads of its own. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first.h"
#include "second.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

enum { M = 96, K = 48, N = 400, LONG = 70000, CALLERS = 4, OWN_THREADS = 3 };

static float a[LONG];
static float b[LONG];
static float wanted[M * N];

typedef struct {
  int blocks, loops;
} Counts;

typedef struct {
  void (*task)(void*, int64_t);
  void* closure;
  int64_t index;
} Turn;

/* Off any alignment. */
static void* allocate(void* user, int64_t bytes) {
  ++((Counts*)user)->blocks;
  return (char*)malloc((size_t)bytes + 1) + 1;
}

static void deallocate(void* user, void* memory) {
  (void)user;
  free((char*)memory - 1);
}

static void* take(void* turn) {
  ((Turn*)turn)->task(((Turn*)turn)->closure, ((Turn*)turn)->index);
  return NULL;
}

static void parallel_for(void* user, int64_t count, void (*task)(void*, int64_t), void* closure) {
  pthread_t threads[OWN_THREADS];
  Turn turns[OWN_THREADS];
  CHECK(count <= OWN_THREADS);
  ++((Counts*)user)->loops;
  for (int64_t index = 0; index < count; ++index) {
    turns[index] = (Turn){task, closure, index};
    CHECK(pthread_create(&threads[index], NULL, take, &turns[index]) == 0);
  }
  while (count-- > 0) pthread_join(threads[count], NULL);
}

static void check_first(const first_context* context) {
  float* c = malloc(sizeof wanted);
  CHECK(first_product(context, a, b, c) == 0);
  CHECK(memcmp(c, wanted, sizeof wanted) == 0);
  free(c);
}

static void check_failure(void) {
  char text[200];
  const first_context context = {.version = TILEWRIGHT_CONTEXT_VERSION_1, .error = text, .error_bytes = sizeof text};
  int64_t indices[N] = {0};
  float picked[N];
  CHECK(first_pick(&context, a, indices, picked) == 0 && picked[N - 1] == a[0]);
  indices[9] = K;
  CHECK(first_pick(&context, a, indices, picked) == TILEWRIGHT_ERROR_INDEX);
  CHECK(strstr(text, "first_pick: 'X' is accessed out of range: the subscript is 48") == text);
}

static void check_second(void) {
  float* below = malloc(sizeof(float) * LONG);
  double* above = malloc(sizeof(double) * LONG);
  float* nearest = malloc(sizeof(float) * LONG);
  CHECK(second_product(NULL, a, b, below, above, nearest) == 0);
  for (int i = 0; i < LONG; ++i) {
    const int quarters = (int)(a[i] * b[i]) + 400;
    CHECK(below[i] == quarters / 4 - 100 && above[i] == (quarters + 3) / 4 - 100);
    CHECK(nearest[i] == (quarters + 1 + quarters / 4 % 2) / 4 - 100);
  }
  free(below);
  free(above);
  free(nearest);

  const double values[] = {-1, 2.5,  3,   4.5,  1,   6.5,  -7,  8.5,  -9e9, 10.5,
                           11, 12.5, -13, 14.5, 4e9, 16.5, -17, 18.5, 2048};
  double listed[19];
  CHECK(second_list(NULL, -1, 2.5F, 3, 4.5, true, 6.5F, -7, 8.5F, -9000000000, 10.5F, 11, 12.5, -13, 14.5F, 4000000000U,
                    16.5, -17, 18.5F, 2049.0F, listed) == 0);
  CHECK(memcmp(listed, values, sizeof values) == 0);
}

static void* call(void* unused) {
  Counts counts = {0, 0};
  const first_context own = {.threads = OWN_THREADS,
                             .user = &counts,
                             .allocate = allocate,
                             .deallocate = deallocate,
                             .parallel_for = parallel_for};
  check_first(NULL);
  check_second();
  check_first(&own);
  CHECK(counts.blocks == 1 && counts.loops > 0);
  check_failure();
  check_first(&(first_context){.threads = 3});
  return unused;
}

int main(void) {
  for (int i = 0; i < LONG; ++i) {
    a[i] = (float)(i * 7 % 11 - 5);
    b[i] = (float)(i * 5 % 13 - 6);
  }
  for (float* row = wanted; row < wanted + M * N; row += N) {
    float top = -1e9F;
    for (int j = 0; j < N; ++j) {
      for (int k = 0; k < K; ++k) row[j] += a[(row - wanted) / N * K + k] * b[k * N + j];
      if (row[j] > top) top = row[j];
    }
    for (int j = 0; j < N; ++j) row[j] -= top;
  }
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; ++i) CHECK(pthread_create(&callers[i], NULL, call, NULL) == 0);
  for (int i = 0; i < CALLERS; ++i) pthread_join(callers[i], NULL);
  puts("right");
  return 0;
}
