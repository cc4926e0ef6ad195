#pragma once

#include <string>

namespace junco {

/// Something that can run a model, or a part of one.
struct DeviceInfo {
  std::string device;     ///< What selects it, as in "cpu", "gpu:0", "edgetpu:usb:0" or "nnapi".
  std::string name;       ///< As its driver calls it.
  std::string path = {};  ///< Its device file, or the library that drives it.
};

}  // namespace junco
