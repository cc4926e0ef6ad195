#include "cli/convert.h"

#include "cli/interrupts.h"
#include "junco/media.h"

namespace junco::cli {

void convert(const Common& common, const ConvertArguments& arguments) {
  const Model model = load_model(common);
  std::error_code absent;
  if (std::filesystem::equivalent(model.path(), arguments.output, absent)) {
    throw Error(ErrorCategory::invalid_argument, arguments.output + " is the model itself; name another file");
  }
  const std::vector<uint8_t> file = model.to_tflite({common.engine.signature, common.engine.shapes, arguments.weights});
  const Uninterrupted until_written;
  write_file(arguments.output, file);
}

}  // namespace junco::cli
