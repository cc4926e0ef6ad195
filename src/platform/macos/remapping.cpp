#include "platform/posix/remapping.h"

#include <mach/mach.h>
#include <sys/mman.h>

#include <cerrno>

namespace junco {

// macOS grants leases only to programs that Apple has entitled.
bool take_read_lease(int /*descriptor*/) { return false; }

void end_read_lease(int /*descriptor*/) {}

void populate_pages(void* /*pages*/, size_t /*size*/) {}

bool move_pages(void* from, size_t size, void* to) {
  auto target = reinterpret_cast<vm_address_t>(to);
  vm_prot_t protection = 0;
  vm_prot_t max_protection = 0;
  if (vm_remap(mach_task_self(), &target, round_page(size), 0, VM_FLAGS_FIXED | VM_FLAGS_OVERWRITE, mach_task_self(),
               reinterpret_cast<vm_address_t>(from), FALSE, &protection, &max_protection,
               VM_INHERIT_COPY) != KERN_SUCCESS) {
    errno = ENOMEM;
    return false;
  }
  munmap(from, size);
  return true;
}

timespec modification_time(const struct stat& file) { return file.st_mtimespec; }

}  // namespace junco
