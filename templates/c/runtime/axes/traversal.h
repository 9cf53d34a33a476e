/* One thread's share of a traversal: the instructions that run, on one box after another. */

#ifndef OG_TRAVERSAL_H
#define OG_TRAVERSAL_H

#include "agenda.h"

#define og_cell_count OG_PRIVATE(cell_count)
#define og_traversal_bytes OG_PRIVATE(traversal_bytes)
#define og_traverse OG_PRIVATE(traverse)

/* The scratch memory that each thread needs for the agenda's present traversal. */
int64_t og_traversal_bytes(const og_agenda *agenda);
/* A cell is the boxes that share a chunk of a reduction, which one thread must take in order. */
int64_t og_cell_count(const og_agenda *agenda);
void og_traverse(const og_agenda *agenda, int64_t first_cell, int64_t end_cell, char *scratch);

#endif
