// The driver for code that runs under qemu-user. programs.py describes its files.
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

enum { PAGE = 1 << 16, MOST_SEGMENTS = 128, FAILED = 99 };
struct job { uint32_t function, repeats, seconds, count; };
struct segment { uint32_t address, size, writable; };

void lanefit_run(uint32_t function, void *frame, uint32_t repeats);

static void require(int holds) {
  static const char message[] = "the driver cannot map its memory or use its files\n";
  if (holds) return;
  write(STDERR_FILENO, message, sizeof message - 1);
  _exit(FAILED);
}

static char *bytes(struct segment s) { return (char *)(uintptr_t)s.address; }
static char *pages(struct segment s) { return bytes(s) - s.address % PAGE; }
static size_t span(struct segment s) { return (s.address % PAGE + s.size + PAGE - 1) / PAGE * PAGE; }

int main(void) {
  int jobs = open("jobs", O_RDONLY), replies = open("replies", O_WRONLY);
  struct segment segments[MOST_SEGMENTS];
  struct job job;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  while (read(jobs, &job, sizeof job) == sizeof job) {
    struct segment *s, *end = segments + job.count;
    require(job.count <= MOST_SEGMENTS);
    for (s = segments; s < end; s++) {
      require(read(jobs, s, sizeof *s) == sizeof *s);
      int flags = MAP_PRIVATE | MAP_ANONYMOUS;
      require(mmap(pages(*s), span(*s), PROT_READ | PROT_WRITE, flags, -1, 0) == pages(*s));
      require(read(jobs, bytes(*s), s->size) == s->size);
      if (!s->writable) mprotect(pages(*s), span(*s), PROT_READ);
    }
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = job.seconds}, 0);
    alarm(10 * job.seconds);  // code that waits takes no processor time
    lanefit_run(job.function, bytes(segments[0]), job.repeats);
    uint64_t untimed = 0;
    require(write(replies, &untimed, sizeof untimed) == sizeof untimed);
    for (s = segments; s < end; s++) {
      if (s->writable) require(write(replies, bytes(*s), s->size) == s->size);
      munmap(pages(*s), span(*s));
    }
  }
  return 0;
}
