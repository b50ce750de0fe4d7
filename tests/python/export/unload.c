/* Loads a library that holds first.tw, forks and unloads it, and counts the process's threads along the way. */

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "first.h"

static float a[96 * 48], b[48 * 400], c[96 * 400];
static int (*product)(const first_context*, const float*, const float*, float*);

/* A thread that has been joined may be listed for a moment more. */
static int await_threads(int wanted) {
  int count = 0;
  for (int tries = 0; count != wanted && tries < 2000; ++tries, usleep(1000)) {
    DIR* folder = opendir("/proc/self/task");
    for (count = -2; readdir(folder) != NULL;) ++count;
    closedir(folder);
  }
  return count;
}

static int call(int threads) {
  c[96 * 400 - 1] = 1;
  return product(&(first_context){.threads = threads}, a, b, c) == 0 && c[96 * 400 - 1] == 0;
}

static int in_child(int calls) {
  int status = 0;
  fflush(stdout);
  if (fork() == 0) exit(calls && !(call(2) && await_threads(2) == 2));
  wait(&status);
  return status;
}

int main(int count, char** arguments) {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(arguments[count - 1], RTLD_NOW);
    *(void**)&product = dlsym(library, "first_product");
    printf("alone %d, ", call(1) ? await_threads(1) : -1);
    printf("pooled %d, ", call(2) ? await_threads(2) : -1);
    printf("child %d, ", in_child(1));
    dlclose(library);
    printf("closed %d, ", await_threads(1));
    printf("child %d\n", in_child(0));
  }
  return 0;
}
