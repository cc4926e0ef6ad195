// The vision tasks' stages and the media library, for python/junco. Python runs the stages itself, so that a subclass
// overrides them as it would any method.

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "junco/junco.h"
#include "python/shared_engine.h"

namespace junco {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
using Pair = std::array<int, 2>;
using Quad = std::array<int, 4>;
using TransformFields = std::tuple<Pair, Quad, Pair, Quad>;

std::span<const uint8_t> span_of(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }
Size size_from(const Pair& pair) { return {pair[0], pair[1]}; }
Region region_from(const Quad& quad) { return {quad[0], quad[1], quad[2], quad[3]}; }
nb::tuple to_python(Size size) { return nb::make_tuple(size.width, size.height); }
nb::tuple to_python(const Region& region) { return nb::make_tuple(region.x, region.y, region.width, region.height); }
nb::tuple to_python(const Box& box) { return nb::make_tuple(box.x, box.y, box.width, box.height); }

Transform transform_from(const TransformFields& fields) {
  const auto& [source, crop, tensor, placed] = fields;
  const Transform transform{size_from(source), region_from(crop), size_from(tensor), region_from(placed)};
  transform.check();
  return transform;
}

/// A view of a `junco.Image`'s pixels, which that keeps alive.
Image image_from(nb::handle image) {
  using Fields = std::tuple<std::vector<std::pair<Bytes, size_t>>, int, Pair, int, int, bool, std::optional<Quad>>;
  const auto [planes, format, size, colors, rotation, mirrored, region] = nb::cast<Fields>(image.attr("_fields")());
  Image view{static_cast<PixelFormat>(format), size_from(size)};
  if (planes.size() == 1) view = Image::view(span_of(planes[0].first), view.format, view.size, planes[0].second);
  for (size_t index = 0; planes.size() > 1 && index < std::min(planes.size(), view.planes.size()); ++index) {
    view.planes[index] = {span_of(planes[index].first), planes[index].second};
  }
  view.colors = static_cast<YuvColors>(colors);
  view.rotation = rotation;
  view.mirrored = mirrored;
  if (region) view.region = region_from(*region);
  view.check();
  return view;
}

nb::tuple to_python(const Image& image) {
  nb::list planes;
  for (const Plane& plane : image.planes) {
    if (!plane.bytes.empty())
      planes.append(nb::make_tuple(bytes_owned_by(image.owner, plane.bytes.data(), plane.bytes.size()), plane.stride));
  }
  return nb::make_tuple(planes, static_cast<int>(image.format), to_python(image.size), static_cast<int>(image.colors),
                        image.rotation, image.mirrored);
}

template <typename Number>
nb::object array_of(std::vector<Number> numbers) {
  const auto held = std::make_shared<std::vector<Number>>(std::move(numbers));
  return bytes_owned_by(held, held->data(), held->size());
}

nb::tuple to_python(const Classification& found) { return nb::make_tuple(found.id, decoded(found.label), found.score); }
nb::tuple to_python(const Detection& found) {
  return nb::make_tuple(found.id, decoded(found.label), found.score, to_python(found.box));
}
nb::tuple to_python(const Segment& found) { return nb::make_tuple(found.id, decoded(found.label), found.pixels); }
nb::tuple to_python(const Keypoint& point) {
  return nb::make_tuple(decoded(point.name), point.x, point.y, point.score);
}
nb::tuple to_python(const Finding& finding) {
  return nb::make_tuple(finding.topic, decoded(finding.value), finding.assumed);
}
nb::tuple to_python(const StepProfile& step) {
  return nb::make_tuple(decoded(step.ops), step.kernel,
                        nb::tuple(nb::cast(std::vector(step.shape.begin(), step.shape.end()))), step.macs,
                        step.time.count());
}
nb::tuple to_python(const Pose& pose);
nb::object to_python(std::vector<float> embedding) { return array_of(std::move(embedding)); }

template <typename Item>
nb::object to_python(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(to_python(item));
  return list;
}

nb::tuple to_python(const Pose& pose) { return nb::make_tuple(pose.score, to_python(pose.keypoints)); }

nb::object to_python(Segmentation segmentation) {
  return nb::make_tuple(array_of(std::move(segmentation.mask)), to_python(segmentation.size),
                        to_python(segmentation.classes));
}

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
  take("bgr", options.bgr);
  take("overlap", options.overlap);
  take("normalize", options.normalize);
  std::optional<int> aspect;
  take("aspect", aspect);
  if (aspect) options.aspect = static_cast<Aspect>(*aspect);
  std::map<std::string, std::vector<int64_t>> shapes;
  take("shapes", shapes);
  for (const auto& [name, sizes] : shapes) options.shapes[name] = Shape(sizes);
  return options;
}

/// A C++ task whose stages are called one by one, each under its engine's lock.
class Stages {
 public:
  Stages(const std::string& kind, const Model& model, const nb::dict& given) {
    const TaskOptions options = options_from(given);
    without_gil([&] {
      if (kind == "classify") return build<Classifier>(model, options);
      if (kind == "detect") return build<Detector>(model, options);
      if (kind == "segment") return build<Segmenter>(model, options);
      if (kind == "pose") return build<PoseEstimator>(model, options);
      if (kind == "embed") return build<Embedder>(model, options);
      task_ = std::make_shared<Bare>(model, options);
    });
    engine_ = new SharedEngine({task_, &task_->engine()});
    engine_object_ = nb::cast(engine_, nb::rv_policy::take_ownership);
  }

  const TaskBase& task() const { return *task_; }
  nb::object engine() const { return engine_object_; }

  void convert_pixels(nb::handle image, const TransformFields& transform,
                      const nb::ndarray<uint8_t, nb::c_contig>& target) const {
    const Image view = image_from(image);
    engine_->with([&](Engine& engine) {
      const ImageInput& input = task_->image_input();
      const TensorInfo info = engine.input(input.position).info();
      if (target.size() != info.byte_size())
        throw Error(ErrorCategory::invalid_argument, "the tensor is not like the model's image input");
      junco::convert_pixels(view, transform_from(transform), input,
                            Tensor(info, {task_, reinterpret_cast<std::byte*>(target.data())}));
    });
  }

  nb::object infer(const std::stop_source& stop, bool profile) const {
    return to_python(engine_->with([&](Engine& engine) {
      if (profile) return engine.profile(stop.get_token());
      engine.run_cancellable(stop.get_token());
      return std::vector<StepProfile>();
    }));
  }

  nb::object decode(const TransformFields& transform) const {
    return decode_ ? decode_(*this, transform_from(transform)) : nb::none();
  }

 private:
  struct Bare final : TaskBase {
    Bare(const Model& model, const TaskOptions& options) : TaskBase(model, options) {}
  };

  template <typename Task>
  void build(const Model& model, const TaskOptions& options) {
    struct Open final : Task {
      using Task::decode;
      using Task::Task;
    };
    task_ = std::make_shared<Open>(model, options);
    decode_ = [](const Stages& self, const Transform& transform) {
      return to_python(
          self.engine_->with([&](Engine& /*engine*/) { return static_cast<Open&>(*self.task_).decode(transform); }));
    };
  }

  std::shared_ptr<TaskBase> task_;
  nb::object (*decode_)(const Stages&, const Transform&) = nullptr;
  SharedEngine* engine_ = nullptr;
  nb::object engine_object_;
};

void bind_tasks(nb::module_& module) {
  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); })
      .def("requested", [](const std::stop_source& stop) { return stop.stop_requested(); });
  nb::class_<Stages>(module, "Stages")
      .def(nb::init<const std::string&, const Model&, const nb::dict&>())
      .def("engine", &Stages::engine)
      .def("aspect", [](const Stages& self) { return static_cast<int>(self.task().aspect()); })
      .def("findings", [](const Stages& self) { return to_python(self.task().findings()); })
      .def("image_input",
           [](const Stages& self) {
             const ImageInput& input = self.task().image_input();
             return nb::make_tuple(input.position, input.size.width, input.size.height, input.channels,
                                   input.channels_first);
           })
      .def("convert_pixels", &Stages::convert_pixels)
      .def("infer", &Stages::infer)
      .def("decode", &Stages::decode);
  module.def("lay_out", [](nb::handle image, const Pair& tensor, int aspect) {
    const Transform transform = Transform::of(image_from(image), size_from(tensor), static_cast<Aspect>(aspect));
    return nb::make_tuple(to_python(transform.source), to_python(transform.crop), to_python(transform.tensor),
                          to_python(transform.placed));
  });
  module.def("point_to_source", [](const TransformFields& transform, float x, float y) {
    const Point point = transform_from(transform).to_source(Point{x, y});
    return std::pair(point.x, point.y);
  });
  module.def("box_to_source", [](const TransformFields& transform, const std::array<float, 4>& box) {
    return to_python(transform_from(transform).to_source(Box{box[0], box[1], box[2], box[3]}));
  });
}

template <typename Results>
nb::tuple drawn(nb::handle image, const Results& results) {
  const Image view = image_from(image);
  return to_python(without_gil([&] { return draw(view, results); }));
}

void bind_drawing(nb::module_& module) {
  module.def("draw_classes", [](nb::handle image, const std::vector<std::tuple<int, std::string, float>>& rows) {
    std::vector<Classification> classes;
    classes.reserve(rows.size());
    for (const auto& [id, label, score] : rows) classes.push_back({id, label, score});
    return drawn(image, classes);
  });
  module.def("draw_detections",
             [](nb::handle image, const std::vector<std::tuple<int, std::string, float, std::array<float, 4>>>& rows) {
               std::vector<Detection> detections;
               detections.reserve(rows.size());
               for (const auto& [id, label, score, box] : rows)
                 detections.push_back({id, label, score, {box[0], box[1], box[2], box[3]}});
               return drawn(image, detections);
             });
  module.def("draw_segments", [](nb::handle image, const Bytes& mask, const Pair& size,
                                 const std::vector<std::tuple<int, std::string, int64_t>>& rows) {
    Segmentation segmentation{size_from(size), {mask.data(), mask.data() + mask.size()}};
    for (const auto& [id, label, pixels] : rows) segmentation.classes.push_back({id, label, pixels});
    return drawn(image, segmentation);
  });
  module.def("draw_poses",
             [](nb::handle image, const std::vector<std::vector<std::tuple<std::string, float, float, float>>>& rows) {
               std::vector<Pose> poses(rows.size());
               for (size_t index = 0; index < rows.size(); ++index) {
                 for (const auto& [name, x, y, score] : rows[index])
                   poses[index].keypoints.push_back({name, x, y, score});
               }
               return drawn(image, poses);
             });
}

void bind_files(nb::module_& module) {
  module.attr("default_pixel_limit") = default_pixel_limit;
  module.def("check_image", [](nb::handle image) { image_from(image); });
  module.def("read_image", [](const std::filesystem::path& path, int64_t limit) {
    return to_python(without_gil([&] { return read_image(path, limit); }));
  });
  module.def("decode_image", [](const Bytes& bytes, int64_t limit) {
    return to_python(without_gil([&] { return decode_image(span_of(bytes), limit); }));
  });
  module.def("write_image", [](const std::filesystem::path& path, nb::handle image) {
    const Image view = image_from(image);
    without_gil([&] { write_image(path, view); });
  });
  // python/junco lets one thread at a time use each of these.
  nb::class_<VideoReader>(module, "VideoReader")
      .def_static(
          "open",
          [](const nb::bytes& source, int64_t limit) {
            const std::string name(source.c_str(), source.size());
            return without_gil([&] { return VideoReader::open(name, limit); }).release();
          },
          nb::rv_policy::take_ownership)
      .def("next", [](VideoReader& reader) -> nb::object {
        const std::optional<Frame> frame = without_gil([&] { return reader.next(); });
        return frame ? nb::object(nb::make_tuple(to_python(frame->image), frame->seconds)) : nb::none();
      });
  nb::class_<VideoWriter>(module, "VideoWriter")
      .def_static(
          "open",
          [](const std::filesystem::path& path, double rate) { return VideoWriter::open(path, rate).release(); },
          nb::rv_policy::take_ownership)
      .def("write",
           [](VideoWriter& writer, nb::handle image, double seconds) {
             const Frame frame{image_from(image), seconds};
             without_gil([&] { writer.write(frame); });
           })
      .def("finish", [](VideoWriter& writer) { without_gil([&] { writer.finish(); }); });
}

}  // namespace
}  // namespace junco

NB_MODULE(_vision, module) {  // NOLINT: the macro's own code.
  // It registers the model's and the engine's types, and the translation of errors.
  nb::module_::import_("junco._junco");
  junco::bind_tasks(module);
  junco::bind_drawing(module);
  junco::bind_files(module);
}
