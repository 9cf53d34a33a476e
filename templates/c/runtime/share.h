/* Shares numbered pieces of work among the threads of a call. */

#ifndef OG_SHARE_H
#define OG_SHARE_H

#include "call.h"

#define og_share OG_PRIVATE(share)

/* Does the pieces from `first` up to `end`. No two that run at once have the same `thread`. */
typedef void og_worker(const void *context, int64_t first, int64_t end, int32_t thread);

/* The caller has entered IEEE mode, and the other threads do so here. */
void og_share(og_worker *work, const void *context, int64_t pieces, int32_t threads);

#endif
