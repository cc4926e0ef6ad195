#include "backends/delegate/edgetpu.h"

#include <unistd.h>

#include <cstdlib>

#include "backends/delegate/loaded.h"
#include "base/fail.h"

namespace junco::edgetpu {
namespace {

using delegate::Delegate;

// These two are as in edgetpu_c.h.
struct ListedDevice {
  Bus bus;
  const char* path;
};

struct Option {
  const char* name;
  const char* value;
};

delegate::Library load_library() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Junco never changes the environment.
  const char* named = std::getenv("JUNCO_EDGETPU_LIBRARY");
  try {
    return delegate::Library(named != nullptr && *named != '\0' ? named : "libedgetpu.so.1");
  } catch (const Error& error) {
    fail(ErrorCategory::unsupported, "an Edge TPU needs Coral's library; install the package libedgetpu1-std ({})",
         error.what());
  }
}

struct Runtime {
  static constexpr std::string_view kind = "libedgetpu, or is too old";

  delegate::Library library = load_library();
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
    pid_t process = getpid();
  };

  int64_t engines_on(const std::string& path) {
    std::erase_if(leases, [](const Lease& lease) { return lease.delegate.expired(); });
    return std::ranges::count(leases, path, &Lease::path);
  }

  /// After a fork the library would share the parent's open device, without the threads that drive it.
  bool is_inherited(const std::string& path) const {
    return std::ranges::any_of(leases,
                               [&](const Lease& lease) { return lease.path == path && lease.process != getpid(); });
  }

  std::mutex mutex;
  std::vector<Lease> leases;
};

Assignments& assignments() {
  static Assignments all;
  return all;
}

std::string_view name_of(Bus bus) { return bus == Bus::pci ? "pci" : "usb"; }

/// The assignments must be locked.
std::vector<Device> devices_of(const Runtime& runtime) {
  delegate::check_if_edgetpu(runtime.library);
  size_t count = 0;
  const std::unique_ptr<ListedDevice, void (*)(ListedDevice*)> listed(runtime.list(&count), runtime.free_list);
  std::vector<Device> devices;
  for (const auto [bus, path] : std::span(listed.get(), listed ? count : 0)) {
    if ((bus != Bus::pci && bus != Bus::usb) || path == nullptr) continue;
    const std::string selector = text("edgetpu:{}:{}", name_of(bus), std::ranges::count(devices, bus, &Device::bus));
    devices.push_back({{selector, bus == Bus::pci ? "Edge TPU (PCIe)" : "Edge TPU (USB)", path},
                       bus,
                       assignments().engines_on(path) > 0});
  }
  return devices;
}

/// The devices that `which` allows, best first.
std::vector<Device> candidates(const std::vector<Device>& devices, std::string_view which) {
  std::vector<Device> found;
  std::vector<std::string> known;
  for (const Device& device : devices) {
    const std::string position = text("{}", known.size());
    const std::string selector = device.info.device.substr(device.info.device.find(':') + 1);
    if (which.empty() || which == name_of(device.bus) || which == selector || which == device.info.path ||
        which == position || which == ":" + position) {
      found.push_back(device);
    }
    known.push_back(text("{} ({})", selector, device.info.path));
  }
  if (found.empty())
    fail(ErrorCategory::invalid_argument, "there is no Edge TPU '{}'; there is {}", which, join(known));
  std::ranges::stable_sort(found, {}, [](const Device& device) {
    return std::pair(assignments().engines_on(device.info.path), device.bus);
  });
  return found;
}

}  // namespace

std::vector<Device> list_devices() {
  const std::lock_guard lock(assignments().mutex);
  try {
    return devices_of({});
  } catch (const Error&) {
    return {};
  }
}

std::string runtime_version() {
  const char* version = Runtime().version();
  return version != nullptr ? version : "";
}

std::unique_ptr<Accelerator> open(std::string_view which, const delegate::Options& options) {
  const std::lock_guard lock(assignments().mutex);
  const Runtime runtime;
  const std::vector<Device> devices = devices_of(runtime);
  require_support(!devices.empty(),
                  "no Edge TPU was found; plug one in, or for a PCIe one install the driver, gasket-dkms");
  std::vector<Option> listed;
  for (const auto& [name, value] : options) listed.push_back({name.c_str(), value.c_str()});
  std::vector<std::string> tried;
  for (const Device& device : candidates(devices, which)) {
    tried.push_back(device.info.path);
    if (assignments().is_inherited(device.info.path)) continue;
    Delegate::Handle handle(runtime.create(device.bus, device.info.path.c_str(), listed.data(), listed.size()),
                            runtime.destroy);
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
