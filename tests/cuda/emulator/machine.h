/* What translated PTX runs on. A register holds the bits of whatever was last put in it. */

#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

typedef union { f16 value; u16 bits; } f16_bits;
typedef union { f32 value; u32 bits; } f32_bits;
typedef union { f64 value; u64 bits; } f64_bits;

/* A register's bits as a type, and back. As functions, these would take gcc most of its time. */
#define as_u8 (u8)
#define of_u8 (u64)(u8)
#define as_u16 (u16)
#define of_u16 (u64)(u16)
#define as_u32 (u32)
#define of_u32 (u64)(u32)
#define as_u64 (u64)
#define of_u64 (u64)(u64)
#define as_s8 (s8)
#define of_s8 (u64)(s8)
#define as_s16 (s16)
#define of_s16 (u64)(s16)
#define as_s32 (s32)
#define of_s32 (u64)(s32)
#define as_s64 (s64)
#define of_s64 (u64)(s64)
#define as_f16(x) ((f16_bits){.bits = (x)}).value
#define of_f16(x) (u64)((f16_bits){.value = (x)}).bits
#define as_f32(x) ((f32_bits){.bits = (x)}).value
#define of_f32(x) (u64)((f32_bits){.value = (x)}).bits
#define as_f64(x) ((f64_bits){.bits = (x)}).value
#define of_f64(x) (u64)((f64_bits){.value = (x)}).bits

static inline u32 permute(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const u8 byte = (u8)(((u64)high << 32 | low) >> 8 * (selector & 7));
    result |= (u32)(selector & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return result;
}

static jmp_buf on_fault;
static char fault[200];
static const u64 *regions; /* Sorted pairs: a first address, and the one after the last. */
static s64 region_count;
static _Alignas(16) char shared[SHARED_BYTES + 1];
static u32 offered[1024]; /* By each thread, to a shuffle. */

#define FAULT(...) (snprintf(fault, sizeof fault, __VA_ARGS__), longjmp(on_fault, 1))

static void *at_global(u64 address, u64 size) {
  s64 low = 0, high = region_count;
  while (high - low > 1) {
    const s64 middle = (low + high) / 2;
    *(regions[2 * middle] <= address ? &low : &high) = middle;
  }
  if (address < regions[2 * low] || address + size > regions[2 * low + 1]) FAULT("out of bounds");
  if (address % size) FAULT("misaligned access to %d bytes", (int)size);
  return (void *)address;
}

static void *at_shared(u32 address, u64 size) {
  if (address + size > SHARED_BYTES || address % size) FAULT("bad access to shared memory");
  return shared + address;
}

/* Runs one thread from a barrier, or 0 for the start. Returns the next, or -1 at the end. */
static int run_thread(u64 *restrict r, int barrier, const u64 *params, u64 thread, u64 block);

const char *run_blocks(const u64 *params, const s64 *blocks, s64 block_count, int threads,
                       const u64 *known, s64 known_count) {
  static u64 registers[1024][REGISTERS];
  regions = known;
  region_count = known_count;
  if (setjmp(on_fault)) return fault;
  for (s64 b = 0; b < block_count; ++b) {
    memset(shared, 0x7F, sizeof shared);
    for (int barrier = 0, next = 0, round = 0; barrier >= 0; barrier = next, ++round) {
      for (int i = 0; i < threads; ++i) {
        const int thread = (b + round) % 2 ? i : threads - 1 - i;
        const int reached = run_thread(registers[thread], barrier, params, thread, blocks[b]);
        if (i && reached != next) FAULT("the threads of a block part at a barrier");
        next = reached;
      }
    }
  }
  return NULL;
}
