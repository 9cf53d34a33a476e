/* A loop sees packed arrays of its own precision. Dense, aligned tensors of that precision are
 * handed to it as they are. Others pass through tiles that stay in the first-level cache, so one
 * loop serves every dtype combination, layout and address. */

#include "sweep.h"

#include <string.h>

#include "convert.h"
#include "fold.h"
#include "layout.h"

enum {
  /* The extra line keeps the tiles out of each other's cache sets. */
  TILE_BYTES = OG_LANES * sizeof(double) + OG_CACHE_LINE,
  /* Elements that are converted at a time. */
  TILE_ELEMENTS = 128
};

_Static_assert(TILE_ELEMENTS % 2 == 0 && OG_LANES % TILE_ELEMENTS == 0,
               "tiles must divide the lanes, in pairs");

typedef struct {
  char *address, *next_address; /* In this entry and in the next. */
  int64_t itemsize;
  bool read, written, misaligned;
  const og_tensor *scattered;   /* Unless it is dense in the entry's order. */
  og_converter *widen, *narrow; /* Unless it has the loop's precision. */
  void *tile;                   /* Unless the loop can work on the tensor itself. */
} operand;

typedef struct {
  og_entry entry;
  int64_t size;
  og_loop *loop, *pair_loop; /* The second only if it can take the entry's tensors. */
  og_dtype precision;
  og_order order;
  int32_t operand_count;
  operand operands[OG_MAX_KERNEL_TENSORS];
  bool uses_tiles, uses_dummy_buffer;
  void *packed;      /* A scattered or misaligned tensor's elements, in its own dtype. */
  int64_t lead;      /* How many elements before it is needed memory is asked for. */
  char *lanes;       /* A set for each reduction. */
  void **tile_lanes; /* For each reduction, where the current tile's lanes start. */
} job;

size_t og_scratch_size(const og_plan *plan, const og_step *step) {
  const size_t reductions = (size_t)step->reduction_count;
  const size_t tiles = 1 + (size_t)plan->op->tensor_count + reductions;
  return OG_CACHE_LINE + tiles * TILE_BYTES + reductions * sizeof(void *);
}

static void set_up(job *work, const og_pass *pass, int64_t index, char *scratch) {
  const og_plan *plan = pass->plan;
  const og_op *op = plan->op;
  const og_step *step = pass->step;
  const int64_t scattered = og_row(plan, index)[OG_SCATTERED];

  work->entry = og_entry_at(plan, index);
  work->size = og_row(plan, index)[OG_SIZE];
  uint32_t optional = 0, absent = 0;
  for (int32_t field = 0; field < op->tensor_count; ++field) {
    if (op->tensors[field].extent != OG_PER_ELEMENT) continue;
    optional |= (uint32_t)(op->tensors[field].type->kind == OG_KIND_OPTIONAL) << field;
    absent |= (uint32_t)!og_row_address(plan, index, field) << field;
  }
  const uint32_t widening = op->kernel->widening[og_row(plan, index)[OG_COMBINATION]];
  work->precision = widening & ~absent ? OG_FLOAT64 : OG_FLOAT32;
  optional &= step->reads | step->writes;
  const bool without_optionals = optional && !(optional & ~absent);
  const og_loops *loops = without_optionals ? &step->without_optionals : &step->loops;
  work->uses_dummy_buffer = !without_optionals && (optional & absent);
  work->loop = (work->precision == OG_FLOAT64 ? loops->float64 : loops->float32)[pass->isa];
  work->pair_loop = work->precision == OG_FLOAT32 ? loops->bfloat16_pairs[pass->isa] : NULL;
  if (scattered) og_memory_order(og_tensor_at(plan, og_leading_field(op), index), &work->order);

  char *tiles = scratch + (OG_CACHE_LINE - (uintptr_t)scratch % OG_CACHE_LINE);
  work->packed = tiles;
  work->operand_count = op->tensor_count;
  work->uses_tiles = false;
  int64_t used = 0;
  for (int32_t field = 0; field < op->tensor_count; ++field) {
    const og_dtype dtype = og_row_dtype(plan, index, field);
    operand *it = &work->operands[field];
    tiles += TILE_BYTES;
    if ((optional & absent) >> field & 1) {
      *it = (operand){.tile = without_optionals ? NULL
                                                : memset(tiles, 0, TILE_ELEMENTS * sizeof(double))};
      continue;
    }
    *it = (operand){.read = step->reads >> field & 1, .written = step->writes >> field & 1};
    if (!it->read && !it->written) continue;
    it->address = og_row_address(plan, index, field);
    it->next_address = og_row_address(plan, og_lesser(index + 1, plan->rows - 1), field);
    it->itemsize = (int64_t)og_dtype_size(dtype);
    if (scattered >> field & 1) it->scattered = og_tensor_at(plan, field, index);
    if (dtype != work->precision) {
      it->widen = og_widener(dtype, work->precision, pass->isa);
      it->narrow = og_narrower(dtype, work->precision, pass->isa);
    }
    it->misaligned = ((uintptr_t)it->address & (uintptr_t)(it->itemsize - 1)) != 0;
    if (it->scattered || it->misaligned || it->widen) {
      it->tile = tiles;
      work->uses_tiles = true;
    }
    if (dtype != OG_BFLOAT16 || it->scattered || (uintptr_t)it->address % 4) work->pair_loop = NULL;
    ++used;
  }
  work->lanes = tiles + TILE_BYTES;
  work->tile_lanes = (void *)(work->lanes + step->reduction_count * TILE_BYTES);
  work->lead = used > 1 ? OG_LANES : 2 * OG_LANES; /* A lone tensor goes by faster. */
}

static void *load(const job *work, const operand *it, int64_t start, int64_t count) {
  if (!it->address) return it->tile;
  if (!it->tile) return it->address + start * it->itemsize;
  if (!it->read) return it->tile;
  void *packed = it->widen ? work->packed : it->tile;
  if (it->scattered) {
    og_gather(it->scattered, &work->order, start, count, packed);
  } else if (it->misaligned) {
    memcpy(packed, it->address + start * it->itemsize, (size_t)(count * it->itemsize));
  } else {
    packed = it->address + start * it->itemsize;
  }
  if (it->widen) it->widen(it->tile, packed, count);
  return it->tile;
}

static void store(const job *work, const operand *it, int64_t start, int64_t count) {
  if (!it->written || !it->tile) return;
  if (!it->scattered && !it->misaligned) {
    it->narrow(it->address + start * it->itemsize, it->tile, count);
    return;
  }
  void *packed = it->narrow ? work->packed : it->tile;
  if (it->narrow) it->narrow(packed, it->tile, count);
  if (it->scattered) {
    og_scatter(it->scattered, &work->order, start, count, packed);
  } else {
    memcpy(it->address + start * it->itemsize, packed, (size_t)(count * it->itemsize));
  }
}

static bool goes_in_pairs(const job *work, int64_t count) {
  return work->pair_loop && count % 2 == 0;
}

/* Lists what will be needed after the elements from `start` on: near the end, the next entry. */
static void look_ahead(const job *work, int64_t start, uintptr_t *ahead) {
  const int64_t beyond = start + og_lesser(work->lead - work->size, 0);
  for (const operand *it = work->operands; it < work->operands + work->operand_count; ++it) {
    if (it->address && !it->scattered) {
      *ahead++ = beyond < 0 ? (uintptr_t)(it->address + (start + work->lead) * it->itemsize)
                            : (uintptr_t)it->next_address + (uintptr_t)(beyond * it->itemsize);
    } else if (it->tile) {
      *ahead++ = (uintptr_t)it->tile;
    }
  }
}

static void run(const job *work, int64_t start, int64_t count) {
  void *data[OG_MAX_KERNEL_TENSORS];
  uintptr_t ahead[OG_MAX_KERNEL_TENSORS];
  look_ahead(work, start, ahead);
  if (goes_in_pairs(work, count)) {
    for (int32_t i = 0; i < work->operand_count; ++i) {
      const operand *it = &work->operands[i];
      data[i] = it->address ? it->address + 2 * start : it->tile;
    }
    work->pair_loop(&work->entry, data, NULL, ahead, count / 2);
    return;
  }
  for (int32_t i = 0; i < work->operand_count; ++i) {
    data[i] = load(work, &work->operands[i], start, count);
  }
  work->loop(&work->entry, data, work->tile_lanes, ahead, count);
  for (int32_t i = 0; work->uses_tiles && i < work->operand_count; ++i) {
    store(work, &work->operands[i], start, count);
  }
}

static void *lanes_of(const job *work, int32_t reduction) {
  return work->lanes + reduction * TILE_BYTES;
}

static void sweep_chunk(const job *work, const og_pass *pass, int64_t chunk) {
  const og_step *step = pass->step;
  const bool wide = work->precision == OG_FLOAT64;
  const int64_t size = og_lesser(work->size - chunk * OG_CHUNK, OG_CHUNK);
  const int64_t used = og_lesser(size, OG_LANES);
  for (int32_t i = 0; i < step->reduction_count; ++i) {
    if (wide) {
      og_clear_lanes(step->reductions[i].reducer, lanes_of(work, i), used);
    } else {
      og_clear_lanesf(step->reductions[i].reducer, lanes_of(work, i), used);
    }
  }
  const bool tiled = work->uses_dummy_buffer || (work->uses_tiles && !goes_in_pairs(work, size));
  const int64_t at_once = tiled ? TILE_ELEMENTS : OG_LANES;
  for (int64_t offset = 0; offset < size; offset += at_once) {
    for (int32_t i = 0; i < step->reduction_count; ++i) {
      work->tile_lanes[i] = (char *)lanes_of(work, i) + offset % OG_LANES * (wide ? 8 : 4);
    }
    run(work, chunk * OG_CHUNK + offset, og_lesser(size - offset, at_once));
  }
  const int64_t first = og_row(pass->plan, work->entry.index)[OG_FIRST_CHUNK];
  for (int32_t i = 0; i < step->reduction_count; ++i) {
    const og_reducer reducer = step->reductions[i].reducer;
    pass->partials[i * pass->plan->chunks + first + chunk] =
        wide ? og_fold_lanes(reducer, lanes_of(work, i), used)
             : (double)og_fold_lanesf(reducer, lanes_of(work, i), used);
  }
}

/* The last entry that starts at or before the chunk. Empty entries before it start there too. */
static int64_t entry_of(const og_plan *plan, int64_t chunk) {
  int64_t low = 0, high = plan->entries;
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    if (og_row(plan, middle)[OG_FIRST_CHUNK] <= chunk) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

void og_sweep(const og_pass *pass, int64_t first, int64_t end, char *scratch) {
  job work;
  for (int64_t index = entry_of(pass->plan, first); first < end; ++index) {
    const int64_t *row = og_row(pass->plan, index);
    const int64_t base = row[OG_FIRST_CHUNK], size = row[OG_SIZE];
    const int64_t last = og_lesser(end, base + og_chunks_in(size));
    if (size == 0) continue;
    if (og_entry_needs(pass->plan, index, pass->step)) {
      set_up(&work, pass, index, scratch);
      for (int64_t chunk = first; chunk < last; ++chunk) sweep_chunk(&work, pass, chunk - base);
    }
    first = last;
  }
}
