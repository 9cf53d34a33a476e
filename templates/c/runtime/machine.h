/* The state of the machine that a call depends on: instruction set, threads and rounding mode. */

#ifndef OG_MACHINE_H
#define OG_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#include "config.h"

#define og_current_isa OG_PRIVATE(current_isa)
#define og_enter_ieee OG_PRIVATE(enter_ieee)
#define og_isa_name OG_PRIVATE(isa_name)
#define og_leave_ieee OG_PRIVATE(leave_ieee)
#define og_prefetching_pays OG_PRIVATE(prefetching_pays)
#define og_set_isa OG_PRIVATE(set_isa)
#define og_set_thread_count OG_PRIVATE(set_thread_count)
#define og_suggest_thread_count OG_PRIVATE(suggest_thread_count)
#define og_thread_count OG_PRIVATE(thread_count)

typedef enum { OG_ISA_BASELINE, OG_ISA_AVX2, OG_ISA_AVX512, OG_ISA_COUNT } og_isa;
typedef uint64_t og_float_mode;

/* A call on fewer elements runs on one thread: waking others would take longer than the work. */
enum { OG_PARALLEL_ELEMENTS = 1 << 16 };

og_isa og_current_isa(void);
const char *og_isa_name(void);
og_status og_set_isa(const char *name);
/* Whether loops should ask for the memory ahead. That speeds up a Xeon and slows an EPYC. */
bool og_prefetching_pays(void);
int32_t og_thread_count(void);
og_status og_set_thread_count(int32_t count);
/* The default count for this thread's calls, or 0 for none. og_set_thread_count overrides it. */
void og_suggest_thread_count(int32_t count);
/* Rounds to nearest, keeps subnormals and masks traps on this thread. Returns the old mode. */
og_float_mode og_enter_ieee(void);
void og_leave_ieee(og_float_mode mode);

#endif
