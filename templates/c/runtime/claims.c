/* Sorting by comparisons alone would take longer than all the other checks together. So claims are
 * dealt into buckets by address, again and again, until only a few share a bucket. */

#include "claims.h"

#include <stdlib.h>
#include <string.h>

enum { FEW = 16, MAX_BUCKETS = 512 };

static bool is_after(const og_claim *a, const og_claim *b) {
  if (a->bytes.first != b->bytes.first) return a->bytes.first > b->bytes.first;
  return og_is_later_argument(a, b);
}

static int compare(const void *a, const void *b) { return is_after(a, b) - is_after(b, a); }

static void sort_by_insertion(og_claim *claims, size_t count) {
  for (size_t sorted = 1; sorted < count; ++sorted) {
    if (!is_after(&claims[sorted - 1], &claims[sorted])) continue;
    const og_claim next = claims[sorted];
    size_t at = sorted;
    for (; at > 0 && is_after(&claims[at - 1], &next); --at) claims[at] = claims[at - 1];
    claims[at] = next;
  }
}

/* Leaves each claim fewer than FEW places from its own. A round divides the span of addresses by
 * more than FEW, which bounds the depth. */
static void sort_roughly(og_claim *claims, og_claim *spare, size_t count) {
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (const og_claim *it = claims; it < claims + count; ++it) {
    if (it->bytes.first < lowest) lowest = it->bytes.first;
    if (it->bytes.first > highest) highest = it->bytes.first;
  }
  if (lowest == highest) { /* One tensor, given many times. */
    qsort(claims, count, sizeof *claims, compare);
    return;
  }
  const size_t buckets = 2 * count < MAX_BUCKETS ? 2 * count : MAX_BUCKETS;
  int shift = 0;
  while ((highest - lowest) >> shift >= buckets) ++shift;

  size_t next[MAX_BUCKETS + 1]; /* Where each bucket's next claim goes, and so at last its end. */
  memset(next, 0, (buckets + 1) * sizeof *next);
  for (size_t i = 0; i < count; ++i) ++next[((claims[i].bytes.first - lowest) >> shift) + 1];
  for (size_t bucket = 1; bucket < buckets; ++bucket) next[bucket] += next[bucket - 1];
  for (size_t i = 0; i < count; ++i) {
    spare[next[(claims[i].bytes.first - lowest) >> shift]++] = claims[i];
  }
  memcpy(claims, spare, count * sizeof *claims);

  for (size_t bucket = 0, start = 0; bucket < buckets; start = next[bucket++]) {
    if (next[bucket] - start > FEW) sort_roughly(claims + start, spare, next[bucket] - start);
  }
}

void og_sort_claims(og_claim *claims, og_claim *spare, size_t count) {
  if (count > FEW) sort_roughly(claims, spare, count);
  sort_by_insertion(claims, count);
}
