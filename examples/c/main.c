#include <stdint.h>
#include <stdio.h>

void buckets(uint32_t *hashes, uint32_t size);

int main(void) {
  uint32_t hashes[100];
  for (uint32_t n = 0; n < 100; n++) hashes[n] = n * 2654435761u;
  buckets(hashes, 1009);
  printf("%u %u %u\n", hashes[1], hashes[47], hashes[99]);
}
