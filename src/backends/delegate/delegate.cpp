#include "backends/delegate/delegate.h"

#include <charconv>
#include <filesystem>

#include "backends/delegate/loaded.h"
#include "base/fail.h"
#include "platform/paths.h"

namespace junco::delegate {
namespace {

// Older versions of libedgetpu were built against a `TfLiteTensor` of another size.
constexpr int oldest_edgetpu_runtime = 14;

/// The last error from the plug-in that this thread is loading. Its callback has no user-data argument.
thread_local std::string plugin_report;

void report_from_plugin(const char* message) noexcept {
  if (message != nullptr) plugin_report = message;
}

}  // namespace

Delegate::Delegate(Handle made, DeviceInfo about) : handle(std::move(made)), info(std::move(about)) {
  require_support(handle->prepare != nullptr,
                  "{} was written for TensorFlow Lite's opaque interface, which only that runtime has", label());
}

Delegate::~Delegate() {
  if (is_left_to_parent()) std::ignore = handle.release();
}

std::string Delegate::label() const {
  if (is_edgetpu()) return text("the Edge TPU ({})", info.path);
  return info.path.empty() ? "the delegate" : text("the delegate from {}", info.path);
}

bool check_if_edgetpu(const SharedLibrary& library) {
  const auto version_of = library.find<const char*()>("edgetpu_version");
  if (version_of == nullptr) return false;
  constexpr std::string_view key = "RuntimeVersion(";
  const char* given = version_of();
  const std::string_view version = given != nullptr ? given : "";
  int number = 0;
  if (const size_t at = version.rfind(key); at != std::string_view::npos) {
    std::from_chars(version.data() + at + key.size(), version.data() + version.size(), number);
  }
  require_support(number >= oldest_edgetpu_runtime,
                  "{} is too old: it says '{}', and Junco needs RuntimeVersion({}) or later; install version 16 of "
                  "libedgetpu1-std",
                  library.name(), version, oldest_edgetpu_runtime);
  return true;
}

std::shared_ptr<Delegate> load(const std::string& name, const Options& options) {
  using Create =
      TfLiteDelegate*(const char* const* keys, const char* const* values, size_t count, void (*)(const char*));
  constexpr std::string_view kind = "a delegate plug-in";
  const SharedLibrary library(name, "cannot load the delegate", ErrorCategory::io);
  const auto create = library.require<Create>("tflite_plugin_create_delegate", kind);
  const auto destroy = library.require<void(TfLiteDelegate*)>("tflite_plugin_destroy_delegate", kind);
  const bool is_edgetpu = check_if_edgetpu(library);

  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  plugin_report.clear();
  // The plug-in would resolve a position in libedgetpu's own order, which can differ from `list_devices`.
  const bool has_position =
      is_edgetpu && options.contains("device") && options.at("device").find(':') != std::string::npos;
  Delegate::Handle handle =
      has_position ? edgetpu::open_at(library, options.at("device"), options)
                   : Delegate::Handle(create(keys.data(), values.data(), keys.size(), report_from_plugin), destroy);
  if (!handle) {
    const char* guess =
        is_edgetpu ? "no such Edge TPU is plugged in, or it is busy" : "check its options and its device";
    fail(ErrorCategory::invalid_argument, "{} made no delegate: {}", name,
         plugin_report.empty() ? guess : plugin_report);
  }
  DeviceInfo info{"delegate", to_utf8(path_from_utf8(name).filename()), name};
  if (is_edgetpu) info = {"edgetpu", "Edge TPU", name};
  return std::make_shared<Delegate>(std::move(handle), std::move(info));
}

std::shared_ptr<Delegate> borrow(void* tflite_delegate) {
  if (tflite_delegate == nullptr) fail(ErrorCategory::invalid_argument, "the delegate is null");
  Delegate::Handle handle(static_cast<TfLiteDelegate*>(tflite_delegate), [](TfLiteDelegate* /*kept*/) {});
  return std::make_shared<Delegate>(std::move(handle), DeviceInfo{"delegate", "the program's own"});
}

void* handle_of(const Delegate& delegate) { return delegate.handle.get(); }

}  // namespace junco::delegate
