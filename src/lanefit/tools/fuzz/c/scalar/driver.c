/* Compares each program, from the one that the argument numbers, with its reference.
 *
 * The reference is the same source at -O0, and reports each load and store. So the bytes that a
 * run touches are known, and the program is run with those alone in reach: once ending at an
 * unmapped page, once starting at one, and once across the end of a page. Inputs are read-only.
 *
 * In the last of these the output is write-protected at first. The fault of the first store to a
 * page flips the bytes that the reference left alone, as another thread might. A program that loads
 * them, blends and stores them again undoes that.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef unsigned char u8;
typedef unsigned long long u64;
typedef u64 Function(void *o, const void *a, const void *b, const void *t, int n, int k);
enum { O, A, B, T, ARRAYS };
enum { INTEGERS, FINITE, SPECIAL, KINDS };
struct program { Function *function; int sizes[ARRAYS], kind, overlaps, longest, is_terminated; };
extern const struct program programs[], references[];
u8 table[256];

/* PAGE is the largest that a target has. A run may use USED bytes, of which LEAD lie before it. */
enum { PAGE = 65536, USED = 2 * PAGE, ROOM = 2 * USED, LEAD = 4096, MARGIN = 256, RUNS = 20 };
enum { RANDOM, EXTREME, SMALL, STEADY, STRETCHES, RISING, STYLES };
enum { AT_END, AT_START, ACROSS, PLACES };

static struct region {
  const u8 *initial;
  long low, high;  /* what the reference touched */
  long from, to;   /* what is copied and compared */
  long shift;      /* from the reference's offsets to the program's */
  u8 *given, *own; /* two views of the program's memory; ours is always writable */
} regions[ARRAYS];
static _Alignas(16) u8 traced[ARRAYS][USED], is_touched[USED];
static u8 is_protected[ROOM / PAGE];
static sigjmp_buf stopped;
static char complaint[100];

static u64 state;
static u64 next(void) {
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}
static unsigned below(unsigned limit) { return (unsigned)(next() >> 20) % limit; }

static void touch(const u8 *address, int size) {
  size_t distance = address - traced[0];
  if (distance >= sizeof traced) return;
  struct region *r = &regions[distance / USED];
  long at = distance % USED;
  if (at < r->low) r->low = at;
  if (at + size > r->high) r->high = at + size;
  if (r == regions) memset(is_touched + at, 1, size);
}
#define TRACE(size) \
  void __sanitizer_cov_load##size(const u8 *at) { touch(at, size); } \
  void __sanitizer_cov_store##size(const u8 *at) { touch(at, size); }
TRACE(1) TRACE(2) TRACE(4) TRACE(8) TRACE(16)
void __sanitizer_cov_trace_pc(void) {}

static u64 integer(int style, int bits, int index, u64 last) {
  u64 top = 1ull << (bits - 1), extremes[] = {0, 1, -1, -1, top, top - 1};
  switch (style) {
  case EXTREME: return extremes[below(6)];
  case SMALL: return 1 + below(5);
  case STEADY: return below(200) ? -1 : next();
  case STRETCHES: return below(50) ? last : below(3) ? next() : 0;
  case RISING: return index / 3 + below(3);
  default: return next();
  }
}

static double real(int style, int kind, u64 bits) {
  static const double specials[] = {0.0, -0.0, -0.0, 0.0, __builtin_nan(""), -1, 1, -__builtin_inf()};
  if (kind == SPECIAL && style == SMALL) return specials[below(4)];
  if (kind == SPECIAL && (style == EXTREME || !below(150))) return specials[below(8)];
  return (short)bits / 128.0;
}

static const u8 *data(int array, int size, int kind, int style) {
  static u8 *made[ARRAYS][9][KINDS][STYLES];
  u8 **bytes = &made[array][size][kind][style];
  if (*bytes) return *bytes;
  u64 kept = state, value = 0;
  state = 88172645463325252 + 977 * (array + 5 * size + 50 * style);
  void *p = *bytes = malloc(USED);
  for (int i = 0; i < USED / size; i++) {
    value = integer(style, kind ? 16 : 8 * size, i, value);
    if (kind && size == 4) ((float *)p)[i] = real(style, kind, value);
    else if (kind) ((double *)p)[i] = real(style, kind, value);
    else if (size == 1) ((u8 *)p)[i] = value;
    else if (size == 2) ((short *)p)[i] = value;
    else if (size == 4) ((int *)p)[i] = value;
    else ((u64 *)p)[i] = value;
  }
  state = kept;
  return p;
}

static void flip_untouched(int page) {
  struct region *r = &regions[O];
  for (long at = r->from; at < r->to; at++)
    if (!is_touched[at] && (at + r->shift) / PAGE == page) r->own[at + r->shift] ^= 255;
  is_protected[page] = 0;
  mprotect(r->given + page * PAGE, PAGE, PROT_READ | PROT_WRITE);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  size_t at = (u8 *)info->si_addr - regions[O].given;
  if (number == SIGSEGV && at < ROOM && is_protected[at / PAGE]) {
    flip_untouched(at / PAGE);
    return;
  }
  sprintf(complaint, "signal %d", number);
  for (int i = 0; i < ARRAYS; i++) {
    long offset = (u8 *)info->si_addr - regions[i].given;
    if (number == SIGSEGV && -PAGE <= offset && offset < ROOM + PAGE)
      sprintf(complaint, "a fault at byte %ld of %c", offset - regions[i].shift - LEAD, "oabt"[i]);
  }
  siglongjmp(stopped, 1);
}

static void place(struct region *r, int size, int where) {
  if (r->low > r->high) { /* nothing of it may be read */
    r->from = r->to = 0, r->shift = -PAGE / 2;
    return;
  }
  long low = r->low / size * size, high = (r->high + size - 1) / size * size;
  long cut = low + below((high - low) / size + 1) * size;
  r->shift = where == AT_END ? ROOM - high : where == AT_START ? -low : USED - cut;
  r->from = where == AT_START ? low : low - MARGIN;
  r->to = where == AT_END ? high : high + MARGIN;
  memcpy(r->own + r->shift + r->from, r->initial + r->from, r->to - r->from);
}

struct call { int n, k, home[ARRAYS]; long offset[ARRAYS]; };

static u64 call(Function *function, const struct call *c, int is_reference) {
  u8 *p[ARRAYS];
  for (int i = 0; i < ARRAYS; i++) {
    struct region *r = &regions[c->home[i]];
    p[i] = (is_reference ? traced[c->home[i]] : r->given + r->shift) + c->offset[i];
  }
  return function(p[O], p[A], p[B], p[T], c->n, c->k);
}

static int is_right(const struct program *p, const struct call *c, u64 expected, int where) {
  struct region *out = &regions[O];
  for (int i = 0; i < ARRAYS; i++) {
    int size = p->sizes[i];
    for (int j = 0; j < ARRAYS; j++)
      if (c->home[j] == i && p->sizes[j] > size) size = p->sizes[j];
    place(&regions[i], size, where);
  }
  if (where == ACROSS) {
    memset(is_protected, 1, sizeof is_protected);
    mprotect(out->given, ROOM, PROT_READ);
#ifdef __hexagon__ /* qemu does not resume a packet correctly after a signal */
    for (int page = 0; page < ROOM / PAGE; page++) flip_untouched(page);
#endif
  }
  volatile u64 result = 0;
  complaint[0] = 0;
  if (!sigsetjmp(stopped, 1)) result = call(p->function, c, 0);
  for (int page = 0; page < ROOM / PAGE; page++)
    if (is_protected[page]) flip_untouched(page);
  for (long at = out->from; at < out->to && !complaint[0]; at++) {
    u8 wanted = traced[O][at] ^ (where == ACROSS && !is_touched[at] ? 255 : 0);
    if (out->own[at + out->shift] != wanted)
      sprintf(complaint, "byte %ld of o is %s", at - LEAD, is_touched[at] ? "wrong" : "written");
  }
  if (!complaint[0] && result != expected) sprintf(complaint, "%llx for %llx", result, expected);
  return !complaint[0];
}

static struct call draw(const struct program *p, int run) {
  static const int lengths[] = {0, 1, 8, 16, 33, 64, 127, 128, 256, 257};
  static const int leads[] = {0, 0, 0, 1, -1, 2, -3, 8, -16, 31, -32, 63, 64, -64, -65, 128, -200};
  struct call c = {run < 10 ? lengths[run] : 2 + below(400), below(2) ? 1 : 1 + below(4)};
  if (run == RUNS - 1 || c.n > p->longest) c.n = p->longest;
  for (int i = 0; i < ARRAYS; i++) {
    c.home[i] = i, c.offset[i] = LEAD;
    if (p->overlaps >> i & 1 && run > 4 && !below(i == A ? 2 : 4))
      c.home[i] = O, c.offset[i] += leads[below(sizeof leads / sizeof *leads)] * p->sizes[i];
  }
  return c;
}

static void check(const struct program *p, const struct program *reference) {
  static u8 terminated[USED];
  state = 2463534242; /* so that a program meets the same data in any batch */
  for (int run = 0; run < RUNS; run++) {
    struct call c = draw(p, run);
    for (int i = 0; i < ARRAYS; i++) {
      int style = run == RUNS - 1 && i ? STEADY : i == A ? run % STYLES : below(STYLES);
      const u8 *initial = data(i, p->sizes[i], i == T ? INTEGERS : p->kind, style);
      if (i == A && p->is_terminated) {
        initial = memcpy(terminated, initial, USED);
        memset(terminated + LEAD + c.n * p->sizes[A], 0, p->sizes[A]);
      }
      regions[i].initial = initial, regions[i].low = USED, regions[i].high = 0;
      memcpy(traced[i], initial, USED);
    }
    memset(is_touched, 0, USED);
    if (sigsetjmp(stopped, 1)) {
      printf("undefined: %s\n", complaint);
      return;
    }
    u64 expected = call(reference->function, &c, 1);
    for (int where = 0; where < PLACES; where++) {
      if (is_right(p, &c, expected, where)) continue;
      static const char *const places[] = {"before an unmapped page", "after one", "across pages"};
      printf("%s, with n = %d and k = %d, %s", complaint, c.n, c.k, places[where]);
      for (int i = A; i < ARRAYS; i++)
        if (c.home[i] == O) printf(", %c %ld bytes from o", "oabt"[i], c.offset[i] - LEAD);
      printf("\n");
      return;
    }
  }
  printf("same\n");
}

static void map(struct region *r, int protection) {
  int file = fileno(tmpfile());
  u8 *fenced = mmap(0, ROOM + 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fenced == MAP_FAILED || ftruncate(file, ROOM)) perror("no memory"), exit(2);
  u8 *start = fenced + 2 * PAGE - (size_t)fenced % PAGE;
  r->given = mmap(start, ROOM, protection, MAP_SHARED | MAP_FIXED, file, 0);
  r->own = mmap(0, ROOM, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (r->given == MAP_FAILED || r->own == MAP_FAILED) perror("no memory"), exit(2);
}

int main(int count, char **arguments) {
  memcpy(table, data(T, 1, INTEGERS, RANDOM), sizeof table);
  for (int i = 0; i < ARRAYS; i++) map(&regions[i], PROT_READ | (i == O ? PROT_WRITE : 0));
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  for (int i = 0; i < 5; i++) sigaction(signals[i], &action, 0);
  for (int i = atoi(arguments[1]); programs[i].function; i++) {
    check(&programs[i], &references[i]);
    fflush(stdout);
  }
}
