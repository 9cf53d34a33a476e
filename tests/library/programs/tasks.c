/* Uses threads.c from several threads at once, and then in a forked child. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/threads.h"

enum { CALLERS = 3, THREADS = 4, TASKS = 50, ROUNDS = 40 };

typedef struct {
  int by_task[TASKS], by_thread[THREADS]; /* Not atomic, so that a sanitizer sees any sharing. */
} tally;

static void count(const void *context, int32_t task, int32_t thread) {
  tally *it = (tally *)context;
  ++it->by_task[task];
  sched_yield();
  ++it->by_thread[thread];
}

/* Adds up the tasks that ran exactly once. */
static void *call(void *total) {
  for (int round = 0; round < ROUNDS; ++round) {
    tally it = {{0}, {0}};
    og_run_tasks(count, &it, TASKS, 1 + round % THREADS);
    for (int task = 0; task < TASKS; ++task) *(int *)total += it.by_task[task] == 1;
  }
  return NULL;
}

static atomic_int arrived;

/* Ends only if all the tasks run at once. */
static void meet(const void *context, int32_t task, int32_t thread) {
  (void)context, (void)task, (void)thread;
  for (++arrived; arrived < THREADS;) sched_yield();
}

int main(void) {
  alarm(60);
  printf("%d by default\n", (int)og_default_thread_count());
  og_run_tasks(meet, NULL, THREADS, THREADS);
  printf("%d met\n", (int)arrived);

  pthread_t callers[CALLERS];
  int totals[CALLERS] = {0};
  for (int i = 0; i < CALLERS; ++i) pthread_create(&callers[i], NULL, call, &totals[i]);
  for (int i = 0; i < CALLERS; ++i) {
    pthread_join(callers[i], NULL);
    printf("%d ran once\n", totals[i]);
  }

  fflush(stdout);
  if (fork() == 0) {
    int total = 0;
    alarm(60);
    call(&total);
    printf("%d ran once in the child\n", total);
    return 0;
  }
  int status;
  wait(&status);
  return status != 0;
}
