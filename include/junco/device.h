#pragma once

#include <string>
#include <vector>

#include "junco/export.h"

namespace junco {

/// Something that can run a model, or a part of one.
struct DeviceInfo {
  std::string device;     ///< What selects it, as in "cpu", "gpu:0", "edgetpu:usb:0" or "nnapi".
  std::string name;       ///< As its driver calls it.
  std::string path = {};  ///< Its device file, or the library that drives it.
};

/// The CPU, and then each GPU, Edge TPU and NNAPI device whose library is installed.
JUNCO_API std::vector<DeviceInfo> devices();

}  // namespace junco
