#include "platform/shared_library.h"

#include <dlfcn.h>

namespace junco {

SharedLibrary::SharedLibrary(std::string name, std::string_view failure, ErrorCategory category)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the C library keeps a message for each thread.
  if (handle_ == nullptr) fail(category, "{}: {}", failure, dlerror());
}

void* SharedLibrary::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace junco
