// {"family": "net", "tolerance": 0, "branchy": true, "out": {"elem": "bits", "stride": 1, "extent": 1}, "a": {"elem": "bits", "stride": 16, "extent": 16}, "b": {"elem": "bits", "stride": 0, "extent": 4}}
// A firewall's verdict on each flow record.
#include <stddef.h>
#include <stdint.h>

struct flow {
  uint32_t source, destination;
  uint16_t source_port, destination_port;
  uint8_t protocol, ttl;
  uint16_t length;
};
enum { DROP, ACCEPT, INSPECT };

void kernel(uint8_t *out, const struct flow *a, const uint32_t *b, size_t n) {
  uint32_t network = *b & 0xc0000000;
  for (size_t i = 0; i < n; i++) {
    const struct flow *f = &a[i];
    if (f->ttl < 2)
      out[i] = DROP;
    else if ((f->source & 0xc0000000) == network && f->destination_port >= 1024)
      out[i] = ACCEPT;
    else
      out[i] = f->length > 1500 ? INSPECT : DROP;
  }
}
