// Lets LeakSanitizer tell Junco's leaks from those of the libraries that the tests load.

#ifdef __SANITIZE_ADDRESS__
#pragma GCC visibility push(default)
extern "C" {

/// An unloaded library's globals would count as leaks, and its frames would have no name to suppress.
int dlclose(void* /*library*/) noexcept { return 0; }

/// Debian 12's lavapipe and validation layer leak even when every Vulkan object is destroyed. One that Junco does not
/// destroy still fails the test, through that layer.
const char* __lsan_default_suppressions() { return "leak:libvulkan_lvp.so\nleak:libVkLayer_khronos_validation.so"; }

/// GCC 12's runtime guesses the extent of a loaded library's thread-local storage, and crashes on a wrong guess.
const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }
}
#pragma GCC visibility pop
#endif
