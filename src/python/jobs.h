#pragma once

// The parts of the vision module that are not tasks of one model and one image.

#include "python/common.h"

namespace junco {

void bind_tracking(nb::module_& module);
void bind_landmarks(nb::module_& module);
void bind_sound(nb::module_& module);
void bind_datasets(nb::module_& module);

}  // namespace junco
