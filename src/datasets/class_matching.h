#pragma once

#include "datasets/dataset.h"
#include "junco/task.h"

namespace junco::datasets {

/// For each of a model's class ids that a data set has, the category. With the option `allow` or `deny`, only for the
/// classes that those keep. Throws, and does not guess, if a category with examples has no class.
std::map<int, int> match_classes(const TaskBase& task, const Dataset& dataset, const TaskOptions& options);

}  // namespace junco::datasets
