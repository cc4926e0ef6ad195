#pragma once

#include "junco/audio.h"
#include "junco/datasets.h"
#include "junco/edgetpu.h"
#include "junco/engine.h"
#include "junco/error.h"
#include "junco/landmarks.h"
#include "junco/media.h"
#include "junco/model.h"
#include "junco/tasks.h"
#include "junco/tensor.h"
#include "junco/tracking.h"
