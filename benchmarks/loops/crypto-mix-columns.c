// {"family": "crypto", "tolerance": 0, "out": {"elem": "bits", "stride": 4, "extent": 4}, "a": {"elem": "bits", "stride": 4, "extent": 4}, "b": {"elem": "bits", "stride": 0, "extent": 0}}
// The MixColumns step of AES, on each column of four bytes.
#include <stddef.h>
#include <stdint.h>

static uint8_t twice(uint8_t x) { return x << 1 ^ (x & 0x80 ? 0x1b : 0); }

void kernel(uint8_t *out, const uint8_t *a, const void *b, size_t n) {
  for (size_t i = 0; i < n; i++, a += 4, out += 4) {
    uint8_t p = a[0], q = a[1], r = a[2], s = a[3], all = p ^ q ^ r ^ s;
    out[0] = p ^ all ^ twice(p ^ q);
    out[1] = q ^ all ^ twice(q ^ r);
    out[2] = r ^ all ^ twice(r ^ s);
    out[3] = s ^ all ^ twice(s ^ p);
  }
}
