// Preloaded into a glibc program, this counts its allocations in the 8-byte file $ALLOCATIONS.

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

static _Atomic uint64_t before_start, *count = &before_start;

__attribute__((constructor)) static void start(void) {
  count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("ALLOCATIONS"), O_RDWR), 0);
  if (count == MAP_FAILED) abort();
}

void *malloc(size_t bytes) { ++*count; return __libc_malloc(bytes); }
void *calloc(size_t items, size_t bytes) { ++*count; return __libc_calloc(items, bytes); }
void *realloc(void *old, size_t bytes) { ++*count; return __libc_realloc(old, bytes); }
int posix_memalign(void **made, size_t alignment, size_t bytes) { ++*count; return !(*made = __libc_memalign(alignment, bytes)); }
