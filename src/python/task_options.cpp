#include "python/task_options.h"

#include "python/devices.h"
#include "python/media.h"

namespace junco {

TaskOptions options_from(const nb::dict& given) {
  TaskOptions options;
  const auto take = [&]<typename T>(const char* name, T& field) {
    if (!nb::try_cast(given[name], field))
      throw nb::type_error((std::string("the option ") + name + " has the wrong type").c_str());
  };
  take("threshold", options.threshold);
  take("top", options.top);
  take("labels", options.labels);
  take("label_names", options.label_names);
  take("allow", options.allow);
  take("deny", options.deny);
  take("device", options.device);
  take("threads", options.threads);
  take("signature", options.signature);
  take("input", options.input);
  take("outputs", options.outputs);
  take("layout", options.layout);
  take("mean", options.mean);
  take("deviation", options.deviation);
  take("pixels", options.pixels);
  take("antialias", options.antialias);
  take("anchors", options.anchors);
  take("bgr", options.bgr);
  take("overlap", options.overlap);
  take("normalize", options.normalize);
  std::optional<std::string> precision;
  take("precision", precision);
  options.precision = precision_from(precision);
  DeviceFields devices;
  take("devices", devices);
  set_device_fields(options, devices);
  std::optional<int> aspect;
  take("aspect", aspect);
  if (aspect) options.aspect = static_cast<Aspect>(*aspect);
  std::map<std::string, std::vector<int64_t>> shapes;
  take("shapes", shapes);
  for (const auto& [name, sizes] : shapes) options.shapes[name] = Shape(sizes);
  return options;
}

}  // namespace junco
