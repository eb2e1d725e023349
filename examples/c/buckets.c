#include <stdint.h>
#include <string.h>

enum { COUNT = 100 };
typedef uint32_t Hashes __attribute__((ext_vector_type(COUNT)));

void buckets(uint32_t *hashes, uint32_t size) {
  Hashes x;
  memcpy(&x, hashes, COUNT * sizeof *hashes);  // the type itself is padded to 128 lanes
  x %= size;
  memcpy(hashes, &x, COUNT * sizeof *hashes);
}
