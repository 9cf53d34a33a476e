#include "machine.h"

#include <string.h>

#include "runtime.h"
#include "threads.h"

/* ---- Instruction sets ---- */

#if defined(OG_AVX2)
#include <cpuid.h>

static og_isa best_isa(void) {
  unsigned int a, b, c, d;
  const unsigned int needed = bit_OSXSAVE | bit_AVX | bit_F16C;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return OG_ISA_BASELINE;
  unsigned int saved; /* The registers that the system saves. */
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if ((saved & 0x6) != 0x6) return OG_ISA_BASELINE;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return OG_ISA_BASELINE;
#if defined(OG_AVX512)
  const unsigned int wide = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  if ((saved & 0xE0) == 0xE0 && (b & wide) == wide) return OG_ISA_AVX512;
#endif
  return OG_ISA_AVX2;
}

static bool is_amd(void) {
  unsigned int a, b, c, d;
  return __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
}
#else
static bool is_amd(void) { return false; }
static og_isa best_isa(void) { return OG_ISA_BASELINE; }
#endif

static const char *const ISA_NAMES[OG_ISA_COUNT] = {"baseline", "avx2", "avx512"};
static int32_t chosen_isa = -1;

og_isa og_current_isa(void) {
  if (OG_LOAD(chosen_isa) < 0) OG_STORE(chosen_isa, (int32_t)best_isa());
  return (og_isa)OG_LOAD(chosen_isa);
}

bool og_prefetching_pays(void) {
  static int32_t answer = -1; /* Kept, since cpuid takes microseconds in a virtual machine. */
  if (OG_LOAD(answer) < 0) OG_STORE(answer, !is_amd());
  return OG_LOAD(answer);
}

const char *og_isa_name(void) { return ISA_NAMES[og_current_isa()]; }

og_status og_set_isa(const char *name) {
  const int32_t best = (int32_t)best_isa();
  for (int32_t isa = 0; name && isa <= best; ++isa) {
    if (strcmp(name, ISA_NAMES[isa]) == 0) {
      OG_STORE(chosen_isa, isa);
      return OG_OK;
    }
  }
  og_fail(OG_BAD_VALUE, "set_instruction_set", "'%.64s' is not available here; choose from",
          name ? name : "");
  for (int32_t isa = 0; isa <= best; ++isa) og_append("%s %s", isa ? "," : "", ISA_NAMES[isa]);
  return OG_BAD_VALUE;
}

/* ---- Threads ---- */

enum { MAX_THREADS = 1024 };
static int32_t chosen_threads;
static OG_THREAD_LOCAL int32_t suggested_threads;

void og_suggest_thread_count(int32_t count) { suggested_threads = count; }

int32_t og_thread_count(void) {
  if (!og_has_threads()) return 1;
  const int32_t chosen = OG_LOAD(chosen_threads);
  if (chosen) return chosen;
  const int32_t count = suggested_threads > 0 ? suggested_threads : og_default_thread_count();
  return (int32_t)og_lesser(count, MAX_THREADS);
}

og_status og_set_thread_count(int32_t count) {
  if (count < 0 || count > MAX_THREADS) {
    return og_fail(OG_BAD_VALUE, "set_num_threads",
                   "count is %d, but must be 1 to %d, or 0 for the default", (int)count,
                   MAX_THREADS);
  }
  OG_STORE(chosen_threads, count);
  return OG_OK;
}

/* ---- The floating-point mode ---- */

#if defined(OG_X86)
#include <xmmintrin.h>

/* The x87 unit has a mode of its own. MinGW's and 32-bit C libraries compute there, and 32-bit code
 * converts 64-bit integers there. */
#if defined(__GNUC__) && (defined(__i386__) || defined(_WIN32))
static uint16_t x87_control(void) {
  uint16_t word;
  __asm__ volatile("fnstcw %0" : "=m"(word));
  return word;
}

static void set_x87_control(uint16_t word) { __asm__ volatile("fldcw %0" ::"m"(word) : "memory"); }
#else
static uint16_t x87_control(void) { return 0; }
static void set_x87_control(uint16_t word) { (void)word; }
#endif

og_float_mode og_enter_ieee(void) {
  const unsigned int sse = _mm_getcsr();
  const uint16_t x87 = x87_control();
  _mm_setcsr(0x1F80);                         /* All traps masked, and nothing else set. */
  set_x87_control((x87 & 0xF0FFu) | 0x0300u); /* To nearest, in full precision. */
  return (og_float_mode)x87 << 32 | sse;
}

void og_leave_ieee(og_float_mode mode) {
  _mm_setcsr((unsigned int)mode);
  set_x87_control((uint16_t)(mode >> 32));
}

#elif defined(OG_NEON)

og_float_mode og_enter_ieee(void) {
  og_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  if (mode) __asm__ volatile("msr fpcr, xzr" ::: "memory");
  return mode;
}

void og_leave_ieee(og_float_mode mode) {
  if (mode) __asm__ volatile("msr fpcr, %0" ::"r"(mode) : "memory");
}

#else
#include <fenv.h>

/* An fenv_t need not fit in a word. Uses nest, so the outermost one keeps it. */
static OG_THREAD_LOCAL fenv_t callers_mode;
static OG_THREAD_LOCAL og_float_mode depth;

og_float_mode og_enter_ieee(void) {
  if (depth == 0) {
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);
  }
  return depth++;
}

void og_leave_ieee(og_float_mode mode) {
  depth = mode;
  if (depth == 0) fesetenv(&callers_mode);
}

#endif
