#pragma once

#include <string>

#include "cli/commands.h"

namespace junco::cli {

struct ConvertArguments {
  std::string output;
  DType weights = DType::float32;
};

void convert(const Common& common, const ConvertArguments& arguments);

}  // namespace junco::cli
