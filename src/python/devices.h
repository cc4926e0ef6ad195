#pragma once

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "python/common.h"

namespace junco {

/// Delegates, twin and GPU cache, as `device_fields` in python/junco/_devices.py returns them.
using DeviceFields = std::tuple<std::vector<Delegate>, std::optional<std::filesystem::path>, std::filesystem::path>;

/// `Options` are those of an engine or of a task.
template <typename Options>
void set_device_fields(Options& options, const DeviceFields& fields) {
  std::tie(options.delegates, options.twin, options.gpu.cache) = fields;
}

inline nb::tuple device_info_fields(const DeviceInfo& info) {
  return nb::make_tuple(decoded(info.device), decoded(info.name), decoded(info.path));
}

void bind_devices(nb::module_& module);

}  // namespace junco
