#include "share.h"

#include "machine.h"
#include "threads.h"

/* Enough that a thread which loses its core does not hold up the rest. */
enum { TASKS_PER_THREAD = 64 };

typedef struct {
  og_worker *work;
  const void *context;
  int64_t pieces, task_pieces;
} division;

static void run_task(const void *context, int32_t task, int32_t thread) {
  const division *it = context;
  const int64_t first = task * it->task_pieces;
  const og_float_mode mode = og_enter_ieee();
  it->work(it->context, first, og_lesser(first + it->task_pieces, it->pieces), thread);
  og_leave_ieee(mode);
}

void og_share(og_worker *work, const void *context, int64_t pieces, int32_t threads) {
  if (threads == 1 || pieces < 2) {
    work(context, 0, pieces, 0);
    return;
  }
  const division it = {work, context, pieces, (pieces - 1) / (threads * TASKS_PER_THREAD) + 1};
  og_run_tasks(run_task, &it, (int32_t)((pieces - 1) / it.task_pieces + 1), threads);
}
