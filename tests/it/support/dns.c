// Makes every look-up of a host name fail while the file $DNS_IS_DOWN exists.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
  __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
  return access(getenv("DNS_IS_DOWN"), F_OK) == 0 ? EAI_AGAIN : real(name, service, hints, found);
}
