/* The part of XRT's libxrt_core.so that PYNQ calls on a Zynq, over the file that is the pool.
 *
 * The pool holds one buffer, so a leak fails the next allocation. The processor sees a copy that
 * only xclSyncBO moves, so a missing flush or invalidation gives wrong data.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TO_DEVICE = 0, BUFFER = 1, FAILED = -1 };
struct properties {
    uint32_t handle, flags;
    uint64_t size, address;
};

static long device;
static char *cache;
static size_t allocated;

unsigned xclProbe(void) { return 0; } /* no PCIe cards */
void *xclOpen(void) { return &device; }
void xclClose(void) {}
int xclGetDeviceInfo2(void) { return 0; }
int xclLockDevice(void) { return 0; }
int xclUnlockDevice(void) { return 0; }
int xclLoadXclBin(void) { return 0; }

unsigned xclAllocBO(void *handle, size_t size) {
    if (allocated || size > POOL_BYTES) return FAILED;
    allocated = size;
    cache = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return BUFFER;
}

void xclFreeBO(void) {
    if (!allocated) abort();
    allocated = 0;
}

void *xclMapBO(void) { return cache; }

int xclGetBOProperties(void *handle, unsigned buffer, struct properties *found) {
    *found = (struct properties){buffer, 0, allocated, POOL_ADDRESS};
    return 0;
}

int xclSyncBO(void *handle, unsigned buffer, int direction, size_t size, size_t offset) {
    if (offset + size > allocated) return FAILED;
    const int pool = open(POOL_FILE, O_RDWR);
    const ssize_t moved = direction == TO_DEVICE ? pwrite(pool, cache + offset, size, offset)
                                                 : pread(pool, cache + offset, size, offset);
    close(pool);
    return moved == (ssize_t)size ? 0 : FAILED;
}
