/* Runs one kernel: driver INDEX PLACE BLOCKS OUT_BYTES A_BYTES B_BYTES < a+b > packets+out
 *
 * Each buffer lies between unmapped pages. PLACE is how far from the first of them it begins, or
 * -1 for it to end at the second. The packets are those of one call, as a 32-bit number. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 65536, FILL = 0x5A };
extern void (*const kernels[])(void *out, void *a, void *b, int blocks);

static unsigned packets(void) {
  unsigned count;
  /* The word is r0 = c20, which the assembler does not know. There qemu counts packets. */
  __asm__ volatile(".word 0x6a14c000\n%0 = r0" : "=r"(count) : : "r0", "memory");
  return count;
}

int main(int argc, char **argv) {
  if (argc != 7) return 2;
  int place = atoi(argv[2]);
  size_t size[3], room[3];
  unsigned char *mapped[3], *buffer[3];
  for (int n = 0; n < 3; n++) {
    size[n] = atoi(argv[4 + n]);
    room[n] = (size[n] + abs(place) + PAGE) / PAGE * PAGE;
    mapped[n] = (unsigned char *)mmap(0, room[n] + 2 * PAGE, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    if (mprotect(mapped[n], room[n], PROT_READ | PROT_WRITE)) return 2;
    memset(mapped[n], FILL, room[n]);
    buffer[n] = mapped[n] + (place < 0 ? room[n] - size[n] : place);
    if (n && fread(buffer[n], 1, size[n], stdin) != size[n]) return 2;
  }
  void (*kernel)(void *, void *, void *, int) = kernels[atoi(argv[1])];
  int blocks = atoi(argv[3]);
  unsigned before = packets();
  kernel(buffer[0], buffer[1], buffer[2], blocks);
  unsigned spent = packets() - before;
  for (unsigned char *p = mapped[0]; p < mapped[0] + room[0]; p++)
    if (*p != FILL && (p < buffer[0] || p >= buffer[0] + size[0])) return 3;
  fwrite(&spent, sizeof spent, 1, stdout);
  fwrite(buffer[0], 1, size[0], stdout);
  return 0;
}
