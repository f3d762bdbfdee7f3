/* Preloaded, it shifts the wall clock by the microseconds in the file CLOCK_OFFSET, and the
   monotonic clock by those that follow. libfaketime does not get on with Redis's allocator. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *offset;

static int ask_the_kernel(clockid_t clock, struct timespec *time) {
  return syscall(SYS_clock_gettime, clock, time);
}

/* The allocator reads the clock before libc's can be found. That one is many times faster. */
static int (*read_clock)(clockid_t, struct timespec *) = ask_the_kernel;

__attribute__((constructor)) static void start(void) {
  read_clock = dlsym(RTLD_NEXT, "clock_gettime");
  offset = mmap(NULL, 2 * sizeof *offset, PROT_READ, MAP_SHARED, open(getenv("CLOCK_OFFSET"), O_RDONLY), 0);
}

static int64_t shifted(clockid_t clock) {
  struct timespec real;
  read_clock(clock, &real);
  return real.tv_sec * 1000000 + real.tv_nsec / 1000 + (offset ? offset[clock == CLOCK_MONOTONIC] : 0);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return read_clock(clock, time);
  int64_t micros = shifted(clock);
  *time = (struct timespec){micros / 1000000, micros % 1000000 * 1000};
  return 0;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone) {
  (void)zone;
  int64_t micros = shifted(CLOCK_REALTIME);
  *time = (struct timeval){micros / 1000000, micros % 1000000};
  return 0;
}

time_t time(time_t *result) {
  time_t seconds = shifted(CLOCK_REALTIME) / 1000000;
  return result ? *result = seconds : seconds;
}
