/* OpenMP comes first because torch uses it: a second pool would compete with its spinning threads.
 * Without it, Windows lends its own pool, and POSIX systems get a small one here. */

#if !defined(_GNU_SOURCE)
#define _GNU_SOURCE /* For sched_getaffinity. */
#endif

#include "threads.h"

#include <stdlib.h>

#include "platform.h"

/* ---- Forks ---- */

#if !defined(_WIN32) && (defined(_OPENMP) || defined(__unix__) || defined(__APPLE__))
#define HAS_PTHREADS 1
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static bool is_forked; /* Written only while no other thread can call this library. */

static void note_fork(void) { is_forked = true; }

#if defined(_OPENMP)
/* The fork may have come before this library was loaded, and after another one made OpenMP's pool.
 * Linux marks such a process with PF_FORKNOEXEC, in the seventh field after the program's name. */
static bool was_forked_earlier(void) {
  enum { PF_FORKNOEXEC = 0x40 };
  char line[256] = "";
  FILE *file = fopen("/proc/self/stat", "r");
  if (!file) return false;
  line[fread(line, 1, sizeof line - 1, file)] = '\0';
  fclose(file);
  const char *name_end = strrchr(line, ')');
  unsigned int flags = 0;
  return name_end && sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & PF_FORKNOEXEC);
}
#endif

__attribute__((constructor)) static void watch_forks(void) {
#if defined(_OPENMP)
  if (was_forked_earlier()) note_fork();
#endif
  pthread_atfork(NULL, NULL, note_fork);
}

bool og_has_threads(void) { return !is_forked; }
#elif defined(_WIN32)
bool og_has_threads(void) { return true; }
#else
bool og_has_threads(void) { return false; }
#endif

/* ---- OpenMP ---- */

#if defined(_OPENMP)
#include <omp.h>

int32_t og_default_thread_count(void) { return omp_get_max_threads(); }

void og_run_tasks(og_task *run, const void *context, int32_t tasks, int32_t threads) {
  int task; /* OpenMP 2.0 wants an int, declared before the loop. */
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (task = 0; task < tasks; ++task) run(context, task, omp_get_thread_num());
}

#else

static int32_t processor_count(void);

/* Like OpenMP, this looks only once. */
int32_t og_default_thread_count(void) {
  static int32_t count;
  if (!OG_LOAD(count)) {
    const char *setting = getenv("OMP_NUM_THREADS");
    const long asked = setting ? strtol(setting, NULL, 10) : 0;
    OG_STORE(count, asked > 0 && asked < INT32_MAX ? (int32_t)asked : processor_count());
  }
  return OG_LOAD(count);
}

/* ---- Windows ---- */

#if defined(_WIN32)
#include <windows.h>

static int32_t processor_count(void) {
  return (int32_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

typedef struct {
  og_task *run;
  const void *context;
  LONG tasks;
  volatile LONG started_tasks, joined_threads;
} job;

static void take_tasks(job *work) {
  const LONG thread = InterlockedIncrement(&work->joined_threads) - 1;
  for (LONG task; (task = InterlockedIncrement(&work->started_tasks) - 1) < work->tasks;) {
    work->run(work->context, task, thread);
  }
}

static void CALLBACK help(PTP_CALLBACK_INSTANCE instance, void *work, PTP_WORK request) {
  (void)instance, (void)request;
  take_tasks(work);
}

void og_run_tasks(og_task *run, const void *context, int32_t tasks, int32_t threads) {
  job work = {run, context, tasks, 0, 0};
  const PTP_WORK request = CreateThreadpoolWork(help, &work, NULL);
  for (int32_t i = 1; request && i < threads && i < tasks; ++i) SubmitThreadpoolWork(request);
  take_tasks(&work);
  if (!request) return;
  WaitForThreadpoolWorkCallbacks(request, TRUE); /* Cancels those that have not started. */
  CloseThreadpoolWork(request);
}

/* ---- POSIX ---- */

#elif defined(HAS_PTHREADS)
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static int32_t processor_count(void) {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  const long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (int32_t)online : 1;
}

/* One call of og_run_tasks. It lies on the stack of that caller. */
typedef struct job {
  og_task *run;
  const void *context;
  int32_t tasks, started_tasks;
  int32_t threads, joined_threads, busy_workers;
  struct job *next;
} job;

/* All callers share the workers. The lock guards the pool and its jobs. */
static struct {
  pthread_mutex_t lock;
  pthread_cond_t job_posted, job_finished;
  job *jobs;
  pthread_t *workers;
  int32_t worker_count;
  bool is_closed;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .job_posted = PTHREAD_COND_INITIALIZER,
          .job_finished = PTHREAD_COND_INITIALIZER};

static void take_tasks(job *work) {
  const int32_t thread = work->joined_threads++;
  while (work->started_tasks < work->tasks) {
    const int32_t task = work->started_tasks++;
    pthread_mutex_unlock(&pool.lock);
    work->run(work->context, task, thread);
    pthread_mutex_lock(&pool.lock);
  }
}

static bool needs_help(const job *work) {
  return work->joined_threads < work->threads && work->started_tasks < work->tasks;
}

static void *serve(void *unused) {
  pthread_mutex_lock(&pool.lock);
  while (!pool.is_closed) {
    job *work = pool.jobs;
    while (work && !needs_help(work)) work = work->next;
    if (!work) {
      pthread_cond_wait(&pool.job_posted, &pool.lock);
      continue;
    }
    ++work->busy_workers;
    take_tasks(work);
    if (--work->busy_workers == 0) pthread_cond_broadcast(&pool.job_finished);
  }
  pthread_mutex_unlock(&pool.lock);
  return unused;
}

/* Workers start with signals blocked, so that the program's handlers run on its own threads. */
static void grow_pool(int32_t count) {
  if (pool.is_closed || pool.worker_count >= count) return;
  pthread_t *workers = realloc(pool.workers, (size_t)count * sizeof *workers);
  if (!workers) return;
  pool.workers = workers;
  sigset_t all, callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  while (pool.worker_count < count &&
         pthread_create(&workers[pool.worker_count], NULL, serve, NULL) == 0) {
    ++pool.worker_count;
  }
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

/* Unloading the library must leave no thread in its code. A later call, as from another destructor,
 * runs on its caller alone. */
__attribute__((destructor)) static void close_pool(void) {
  if (is_forked) return;
  pthread_mutex_lock(&pool.lock);
  pool.is_closed = true;
  pthread_cond_broadcast(&pool.job_posted);
  pthread_mutex_unlock(&pool.lock);
  for (int32_t i = 0; i < pool.worker_count; ++i) pthread_join(pool.workers[i], NULL);
  free(pool.workers);
}

void og_run_tasks(og_task *run, const void *context, int32_t tasks, int32_t threads) {
  if (threads > tasks) threads = tasks;
  pthread_mutex_lock(&pool.lock);
  grow_pool(threads - 1);
  job work = {.run = run, .context = context, .tasks = tasks, .threads = threads};
  work.next = pool.jobs;
  pool.jobs = &work;
  for (int32_t i = 1; i < threads; ++i) pthread_cond_signal(&pool.job_posted);
  take_tasks(&work);
  while (work.busy_workers) pthread_cond_wait(&pool.job_finished, &pool.lock);
  job **link = &pool.jobs;
  while (*link != &work) link = &(*link)->next;
  *link = work.next;
  pthread_mutex_unlock(&pool.lock);
}

/* ---- Systems without threads ---- */

#else

static int32_t processor_count(void) { return 1; }

void og_run_tasks(og_task *run, const void *context, int32_t tasks, int32_t threads) {
  (void)threads;
  for (int32_t task = 0; task < tasks; ++task) run(context, task, 0);
}

#endif
#endif
