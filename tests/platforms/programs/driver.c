/* Makes the calls in the file "script" on the tensors in the file "memory", which it then rewrites.
 * All else that it learns goes to the file "report", as pairs of null-terminated strings.
 * script.py writes the script, in this machine's byte order, and calls.h. */

#define _CRT_SECURE_NO_WARNINGS
#include <fenv.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "optimops.h"

/* ---- The floating-point mode ---- */

#if defined(__x86_64__) || defined(__i386__) || defined(_M_X64)
#include <xmmintrin.h>
static uint64_t control(void) { return _mm_getcsr() & ~0x3Fu; /* Without the exception flags. */ }
static void flush_to_zero(void) { _mm_setcsr(_mm_getcsr() | 0x8040u); }
#elif defined(__aarch64__)
static uint64_t control(void) {
  uint64_t word;
  __asm__ volatile("mrs %0, fpcr" : "=r"(word));
  return word;
}
static void flush_to_zero(void) { __asm__ volatile("msr fpcr, %0" ::"r"(control() | 1u << 24)); }
#else
static uint64_t control(void) { return 0; }
static void flush_to_zero(void) {}
#endif

static uint64_t float_mode(void) { return control() << 32 | (uint32_t)fegetround(); }

static const char *subnormals(void) {
  volatile float least_normal = FLT_MIN, quarter = least_normal / 4;
  return quarter * 4 == FLT_MIN ? "kept" : "flushed";
}

static const char *rounding(void) {
  volatile float one = 1, nudge = FLT_EPSILON / 4, up = one + nudge, down = one - nudge / 2;
  return up > 1 ? "up" : down < 1 ? "down" : "nearest";
}

/* ---- Files ---- */

static char *cursor, *memory;
static FILE *report;

static void require(int holds) {
  if (!holds) exit(2);
}

static char *read_file(const char *name, size_t *size) {
  FILE *file = fopen(name, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0);
  *size = (size_t)ftell(file);
  char *bytes = malloc(*size + 1);
  require(bytes && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, *size, file) == *size);
  fclose(file);
  return bytes;
}

static void say(const char *key, const char *value) {
  fwrite(key, 1, strlen(key) + 1, report);
  fwrite(value, 1, strlen(value) + 1, report);
}

static void say_digit(const char *key, int32_t digit) {
  const char text[] = {(char)('0' + digit), '\0'};
  say(key, text);
}

/* ---- Arguments. Their memory is never freed. ---- */

static const void *take(size_t size) {
  const char *start = cursor;
  cursor += (size + 7) / 8 * 8;
  return start;
}

static int64_t word(void) { return *(const int64_t *)take(8); }

static const char *text(void) { return take((size_t)word()); }

static void read_string(const char **to) { *to = text(); }

static void read_tensor(optimops_tensor *to) {
  to->data = memory;
  to->byte_offset = (uint64_t)word();
  to->device.device_type = 1;
  to->device.device_id = 0;
  to->dtype.code = (uint8_t)word();
  to->dtype.bits = (uint8_t)word();
  to->dtype.lanes = 1;
  to->ndim = (int32_t)word();
  to->shape = take(8 * (size_t)to->ndim);
  to->strides = take(8 * (size_t)to->ndim);
}

#define NUMBER_READER(name, type) \
  static void name(type *to) { memcpy(to, take(sizeof *to), sizeof *to); }

#define OPTIONAL_READER(name, type, read_item) \
  static void name(type *to) {                 \
    to->present = (int32_t)word();             \
    if (to->present) read_item(&to->value);    \
  }

#define SPAN_READER(name, type, item, read_item)                 \
  static void name(type *to) {                                   \
    to->size = word();                                           \
    item *items = calloc((size_t)to->size + 1, sizeof *items);   \
    require(items != NULL);                                      \
    for (int64_t i = 0; i < to->size; ++i) read_item(items + i); \
    to->data = items;                                            \
  }

static int32_t call_stochastically(const void *args) {
  const uint64_t seed = (uint64_t)word();
  return optimops_call_stochastically(args, seed, (uint64_t)word());
}

#include "calls.h"

int main(void) {
  size_t script_size, memory_size;
  cursor = read_file("script", &script_size);
  memory = read_file("memory", &memory_size);
  const char *end = cursor + script_size;
  report = fopen("report", "wb");
  require(report != NULL);

  for (int32_t i = 0; i < optimops_operator_count(); ++i) say("signature", optimops_signature(i));

  const char *mode = text(), *instruction_set = text();
  if (strstr(mode, "flush")) flush_to_zero();
  if (strstr(mode, "up")) fesetround(FE_UPWARD);
  if (strstr(mode, "down")) fesetround(FE_DOWNWARD);
  const uint64_t callers_mode = float_mode();

  if (*instruction_set && optimops_set_instruction_set(instruction_set) != OPTIMOPS_OK) {
    say("refusal", optimops_last_error());
  }
  say("instruction set", optimops_get_instruction_set());
  require(optimops_set_num_threads((int32_t)word()) == OPTIMOPS_OK);
  say_digit("threads", optimops_get_num_threads());

  while (cursor < end) {
    const int32_t status = CALLS[word()]();
    say_digit("status", status);
    if (status != OPTIMOPS_OK) say("message", optimops_last_error());
    say("mode", float_mode() == callers_mode ? "restored" : "changed");
  }
  say("subnormals", subnormals());
  say("rounding", rounding());

  FILE *file = fopen("memory", "wb");
  require(file && fwrite(memory, 1, memory_size, file) == memory_size);
  return fclose(file) | fclose(report);
}
