// Preloaded into a glibc program, this counts its allocations, and the bytes not yet freed, in the 16-byte file $ALLOCATIONS.

#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static struct { _Atomic int64_t allocations, bytes; } before_start, *counts = &before_start;

__attribute__((constructor)) static void start(void) {
  counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("ALLOCATIONS"), O_RDWR), 0);
  if (counts == MAP_FAILED) abort();
}

static void *counted(void *made) { ++counts->allocations; counts->bytes += malloc_usable_size(made); return made; }
static void *released(void *old) { counts->bytes -= malloc_usable_size(old); return old; }

void *malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void *calloc(size_t items, size_t bytes) { return counted(__libc_calloc(items, bytes)); }
void *realloc(void *old, size_t bytes) { return counted(__libc_realloc(released(old), bytes)); }
int posix_memalign(void **made, size_t alignment, size_t bytes) { return !(*made = counted(__libc_memalign(alignment, bytes))); }
void free(void *old) { __libc_free(released(old)); }
