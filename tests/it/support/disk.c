/* Preloaded, it has syncs do what the first byte of the file DISK_STATE says. disk.rs names those. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WORKS, FAILS, HANGS, IS_SLOW };

static volatile char *state;

__attribute__((constructor)) static void start(void) {
  state = mmap(NULL, 1, PROT_READ, MAP_SHARED, open(getenv("DISK_STATE"), O_RDONLY), 0);
}

static int sync_by(long call, int file) {
  while (*state == HANGS) usleep(10000);
  if (*state == IS_SLOW) usleep(700000);
  if (*state != FAILS) return syscall(call, file);
  errno = EIO;
  return -1;
}

int fsync(int file) { return sync_by(SYS_fsync, file); }

int fdatasync(int file) { return sync_by(SYS_fdatasync, file); }
