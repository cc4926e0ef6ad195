#pragma once

#include "junco/engine.h"
#include "junco/error.h"
#include "junco/model.h"
#include "junco/tensor.h"
