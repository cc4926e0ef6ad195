#include "backends/delegate/edgetpu.h"

#include <charconv>
#include <cstdlib>

#include "backends/delegate/loaded.h"
#include "base/fail.h"

namespace junco::edgetpu {
namespace {

using delegate::Delegate;

// These two match the layouts in edgetpu_c.h.
struct ListedDevice {
  Bus bus;
  const char* path;
};

struct Option {
  const char* name;
  const char* value;
};

#if defined(_WIN32)
constexpr const char* library_name = "edgetpu.dll";
#elif defined(__APPLE__)
constexpr const char* library_name = "libedgetpu.1.dylib";
#else
constexpr const char* library_name = "libedgetpu.so.1";
#endif

SharedLibrary load_library() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Junco never changes the environment.
  const char* named = std::getenv("JUNCO_EDGETPU_LIBRARY");
  return {named != nullptr && *named != '\0' ? named : library_name,
          "an Edge TPU needs Coral's library; install the package libedgetpu1-std"};
}

struct Runtime {
  static constexpr std::string_view kind = "a recent libedgetpu";

  Delegate::Handle open(const Device& device, const delegate::Options& options) const {
    std::vector<Option> listed;
    for (const auto& [name, value] : options) listed.push_back({name.c_str(), value.c_str()});
    return {create(device.bus, device.info.path.c_str(), listed.data(), listed.size()), destroy};
  }

  SharedLibrary library = load_library();
  // Never called, but without it `check_if_edgetpu` could not reject an old library.
  const char* (*version)() = library.require<const char*()>("edgetpu_version", kind);
  ListedDevice* (*list)(size_t*) = library.require<ListedDevice*(size_t*)>("edgetpu_list_devices", kind);
  void (*free_list)(ListedDevice*) = library.require<void(ListedDevice*)>("edgetpu_free_devices", kind);
  TfLiteDelegate* (*create)(Bus, const char*, const Option*, size_t) =
      library.require<TfLiteDelegate*(Bus, const char*, const Option*, size_t)>("edgetpu_create_delegate", kind);
  void (*destroy)(TfLiteDelegate*) = library.require<void(TfLiteDelegate*)>("edgetpu_free_delegate", kind);
};

/// The delegates that `open` has made, one for each engine.
struct Assignments {
  struct Lease {
    std::string path;
    std::weak_ptr<Delegate> delegate;
    int process = process_id();
  };

  int64_t engines_on(const std::string& path) {
    std::erase_if(leases, [](const Lease& lease) { return lease.delegate.expired(); });
    return std::ranges::count(leases, path, &Lease::path);
  }

  /// After a fork the library would share the parent's open device, without the threads that drive it.
  bool is_inherited(const std::string& path) const {
    return std::ranges::any_of(leases,
                               [&](const Lease& lease) { return lease.path == path && lease.process != process_id(); });
  }

  StateMutex mutex;
  std::vector<Lease> leases;
};

Assignments& assignments() {
  static Assignments all;
  return all;
}

std::string_view name_of(Bus bus) { return bus == Bus::pci ? "pci" : "usb"; }

/// A key for natural sorting, so that port 2-9 comes before 2-10, and apex_9 before apex_10.
std::vector<unsigned> numbers_in(std::string_view path) {
  std::vector<unsigned> numbers;
  for (const char *at = path.data(), *end = at + path.size(); at != end;) {
    unsigned number = 0;
    const char* next = std::from_chars(at, end, number).ptr;
    if (next != at) numbers.push_back(number);
    at = std::max(next, at + 1);
  }
  return numbers;
}

/// The caller must hold the mutex of `assignments()`.
std::vector<Device> devices_of(const Runtime& runtime) {
  delegate::check_if_edgetpu(runtime.library);
  size_t count = 0;
  const std::unique_ptr<ListedDevice, void (*)(ListedDevice*)> listed(runtime.list(&count), runtime.free_list);
  std::vector<Bus> buses;
  std::map<Bus, std::vector<std::string>> paths;
  for (const auto [bus, path] : std::span(listed.get(), listed ? count : 0)) {
    if ((bus != Bus::pci && bus != Bus::usb) || path == nullptr) continue;
    buses.push_back(bus);
    paths[bus].emplace_back(path);
  }
  // libedgetpu lists USB devices without firmware first, so opening one changes its position. Sorting keeps it fixed.
  for (auto& [bus, on_bus] : paths) std::ranges::stable_sort(on_bus, {}, numbers_in);
  std::vector<Device> devices;
  for (const Bus bus : buses) {
    const ptrdiff_t position = std::ranges::count(devices, bus, &Device::bus);
    const std::string& path = paths[bus][position];
    devices.push_back(
        {{text("edgetpu:{}:{}", name_of(bus), position), bus == Bus::pci ? "Edge TPU (PCIe)" : "Edge TPU (USB)", path},
         bus,
         assignments().engines_on(path) > 0});
  }
  return devices;
}

/// As in "usb:0".
std::string selector_of(const Device& device) { return device.info.device.substr(device.info.device.find(':') + 1); }

/// `position` counts the devices of all buses.
bool is_named(const Device& device, size_t position, std::string_view which) {
  return which == selector_of(device) || which == device.info.path || which == text("{}", position) ||
         which == text(":{}", position);
}

/// The devices that `which` allows, best first.
std::vector<Device> candidates(const std::vector<Device>& devices, std::string_view which) {
  std::vector<Device> found;
  std::vector<std::string> known;
  for (const Device& device : devices) {
    if (which.empty() || which == name_of(device.bus) || is_named(device, known.size(), which)) found.push_back(device);
    known.push_back(text("{} ({})", selector_of(device), device.info.path));
  }
  if (found.empty())
    fail(ErrorCategory::invalid_argument, "there is no Edge TPU '{}'; choose from {}", which, join(known));
  std::ranges::stable_sort(found, {}, [](const Device& device) {
    return std::pair(assignments().engines_on(device.info.path), device.bus);
  });
  return found;
}

}  // namespace

std::vector<Device> list_devices() {
  try {
    const std::lock_guard lock(assignments().mutex);
    return devices_of({});
  } catch (const Error&) {
    return {};
  }
}

Delegate::Handle open_at(const SharedLibrary& library, std::string_view position, const delegate::Options& options) {
  const std::lock_guard lock(assignments().mutex);
  const Runtime runtime{library};
  for (size_t index = 0; const Device& device : devices_of(runtime)) {
    if (is_named(device, index++, position) && !assignments().is_inherited(device.info.path))
      return runtime.open(device, options);
  }
  return {nullptr, runtime.destroy};
}

std::unique_ptr<Accelerator> open(std::string_view which, const delegate::Options& options) {
  const std::lock_guard lock(assignments().mutex);
  const Runtime runtime;
  const std::vector<Device> devices = devices_of(runtime);
  require_support(!devices.empty(),
                  "no Edge TPU was found; plug one in, or for a PCIe one install the driver, gasket-dkms");
  std::vector<std::string> tried;
  for (const Device& device : candidates(devices, which)) {
    tried.push_back(device.info.path);
    if (assignments().is_inherited(device.info.path)) continue;
    Delegate::Handle handle = runtime.open(device, options);
    if (!handle) continue;
    const auto opened = std::make_shared<Delegate>(std::move(handle), device.info);
    assignments().leases.push_back({device.info.path, opened});
    return delegate::make_accelerator(opened);
  }
  fail(ErrorCategory::runtime,
       "the Edge TPU at {} is busy or cannot be opened; close the program that has it, and check {}that you may write "
       "to the device",
       join(tried, " or "), options.empty() ? "" : "the options and ");
}

}  // namespace junco::edgetpu
