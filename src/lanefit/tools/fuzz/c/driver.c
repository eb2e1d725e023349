/* Runs each program from the one that the argument numbers, and prints a digest of all it did. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long u64;
struct program { void *function; int size_of_a, size_of_b, has_floats, may_overlap; };
typedef u64 Function(void *o, const void *a, const void *b, int n, int k);
extern const struct program programs[];

enum { WORDS = 5000, MARGIN = 256 }; /* room for the farthest access, and for indices below 0 */
static u64 memory[3][WORDS], integers[3][WORDS];
unsigned char table[256];
jmp_buf back;
static volatile int seen;

void jump(int value) { seen = value; _longjmp(back, 1); }

static u64 next(void) {
  static u64 state = 88172645463325252;
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}

static void fill_with_floats(int array, int size) {
  for (int i = 0; i < 2000 * 8 / size; i++) {
    double value = ((short *)integers[array])[i] / 128.0;
    if (size == 4) ((float *)memory[array])[i] = value;
    else ((double *)memory[array])[i] = value;
  }
}

int main(int count, char **arguments) {
  static const int lengths[] = {0, 5, 64, 131, 300}, leads[] = {1, -3, 0, 17, 2};
  for (int i = 0; i < 256; i++) table[i] = next();
  /* Some bytes are all zeros or all ones, where arithmetic saturates and carries. */
  for (size_t i = 0; i < sizeof integers; i++) {
    unsigned random = next() >> 20;
    ((unsigned char *)integers)[i] = random % 8 ? random >> 8 : random & 8 ? 0 : 255;
  }
  for (const struct program *p = programs + atoi(arguments[1]); p->function; p++) {
    u64 digest = 0;
    for (int run = 0; run < (p->may_overlap ? 10 : 5); run++) {
      memcpy(memory, integers, sizeof memory);
      if (p->has_floats) fill_with_floats(1, p->size_of_a), fill_with_floats(2, p->size_of_b);
      char *o = (char *)(memory[0] + MARGIN), *a = (char *)(memory[1] + MARGIN + run % 2);
      if (run >= 5) a = o - leads[run - 5] * p->size_of_a;
      int n = run < 5 ? lengths[run] : 70 + 23 * run;
      seen = 0;
      digest += ((Function *)p->function)(o, a, memory[2] + MARGIN, n, 1 + run % 4);
      digest += seen;
      for (int i = 0; i < WORDS; i++) digest = (digest ^ digest >> 31 ^ memory[0][i]) * 1000003;
    }
    printf("%llx\n", digest);
    fflush(stdout);
  }
}
