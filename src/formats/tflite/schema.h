#pragma once

#include "base/flat_vectors.h"
#include "tflite_generated.h"
