#include <windows.h>

#include "junco/fork.h"
#include "platform/futex.h"

namespace junco {

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

void wait_on_address(void* address, void* old, size_t size) { WaitOnAddress(address, old, size, INFINITE); }

void wake_by_address(void* address) { WakeByAddressAll(address); }

}  // namespace junco
