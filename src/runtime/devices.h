#pragma once

#include <functional>

#include "runtime/program.h"

namespace junco {

/// A model and the devices to run it on.
struct DeviceChoice {
  Model model;  ///< The caller's model, or its twin (the same model compiled for an Edge TPU).
  Accelerators accelerators;
  DeviceInfo device;
  bool has_opened_device = false;  ///< Whether Junco opened a device, apart from the caller's delegates.
};

/// Opens the device that an engine's options name, or tries those that they allow, the best first.
class DeviceChooser {
 public:
  /// Builds the engine, in place of any earlier one, or throws.
  using Build = std::function<Placement(DeviceChoice)>;

  DeviceChooser(const Model& model, const EngineOptions& options, Build build);

  /// Builds the engine on each candidate until one works. Returns the fallback reason, which may be empty.
  std::string choose();

 private:
  void use_named(std::string_view kind, std::string_view which);
  bool try_edgetpu();

  /// Each returns whether the device took any node. `attempt` also records an error as a fallback reason.
  bool attempt(std::string_view kind, const std::function<bool()>& use);
  bool use_gpu(size_t index);
  bool use_edgetpu(std::string_view which);
  bool use(const Model& model, std::shared_ptr<Accelerator> device);

  const Model& model_;
  const EngineOptions& options_;
  Build build_;
  std::filesystem::path twin_;
  std::vector<std::string> reasons_;
};

/// Whether the graph has an edgetpu-custom-op, which a CPU cannot run.
bool is_compiled_for_edgetpu(const Model& model, std::string_view signature = {});

}  // namespace junco
