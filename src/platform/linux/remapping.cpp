#include "platform/posix/remapping.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>

namespace junco {

bool take_read_lease(int descriptor) {
  // A waiting writer sends SIGIO to a lease's holder, which would kill the process. SIGURG is ignored by default, and
  // covers the moment until F_SETOWN turns the signal off.
  return fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0 &&
         fcntl(descriptor, F_SETOWN, 0) == 0;
}

void end_read_lease(int descriptor) { fcntl(descriptor, F_SETLEASE, F_UNLCK); }

void populate_pages(void* pages, size_t size) {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack and Linux before 5.14 refuses.
  madvise(pages, size, populate_write);
}

bool move_pages(void* from, size_t size, void* to) {
  return mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

timespec modification_time(const struct stat& file) { return file.st_mtim; }

}  // namespace junco
