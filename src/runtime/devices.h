#pragma once

#include <functional>

#include "runtime/program.h"

namespace junco {

/// What an engine runs, and on what.
struct DeviceChoice {
  Model model;  ///< The caller's, or its twin.
  Accelerators accelerators;
  DeviceInfo device;
  bool has_opened_device = false;  ///< Whether one of the accelerators is not a delegate of the caller's.
};

/// Opens the device that an engine's options name, or tries those that they allow, the best first.
class DeviceChooser {
 public:
  /// Builds the engine, in place of any earlier one, or throws.
  using Build = std::function<Placement(DeviceChoice)>;

  DeviceChooser(const Model& model, const EngineOptions& options, Build build);

  /// The last choice that it builds is the one to keep. Returns why nothing better was taken.
  std::string choose();

 private:
  void use_named(std::string_view kind, std::string_view which);
  bool try_edgetpu();

  /// Each returns whether the device took any node. `attempt` also turns an error into a reason.
  bool attempt(std::string_view kind, const std::function<bool()>& use);
  bool use_edgetpu(std::string_view which);
  bool use(const Model& model, std::shared_ptr<Accelerator> device);

  const Model& model_;
  const EngineOptions& options_;
  Build build_;
  std::filesystem::path twin_;
  std::vector<std::string> reasons_;
};

/// Whether Coral's compiler has put a part of the graph out of a CPU's reach.
bool is_compiled_for_edgetpu(const Model& model, std::string_view signature = {});

}  // namespace junco
