/* Shares numbered tasks among threads: OpenMP's if the build has it, else the system's. */

#ifndef OG_THREADS_H
#define OG_THREADS_H

#include <stdbool.h>
#include <stdint.h>

#include "config.h"

#define og_default_thread_count OG_PRIVATE(default_thread_count)
#define og_has_threads OG_PRIVATE(has_threads)
#define og_run_tasks OG_PRIVATE(run_tasks)

/* `thread` is below the count that was asked for, and no two tasks that run at once share it. */
typedef void og_task(const void *context, int32_t task, int32_t thread);

/* Runs tasks 0 up to `tasks` on at most `threads` threads. The
 * caller is one of them, so this cannot fail: if no other can be had, it does all the work. */
void og_run_tasks(og_task *run, const void *context, int32_t tasks, int32_t threads);

/* False in a forked child, which inherits a pool but not its threads. */
bool og_has_threads(void);
/* OMP_NUM_THREADS, or else the processors that the process may use. */
int32_t og_default_thread_count(void);

#endif
