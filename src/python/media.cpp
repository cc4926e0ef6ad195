// Images, drawing and video, for python/junco.

#include "python/media.h"

#include "junco/media.h"
#include "python/interruptible_wait.h"
#include "python/results.h"

namespace junco {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;

std::span<const uint8_t> span_of(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }

/// A writable array of [height, width, 3]. Nothing else refers to the pixels that `draw` returns, so none is copied.
template <typename... Results>
nb::object drawn(nb::handle image, const Results&... results) {
  const Image view = image_from(image);
  const Image rgb = without_gil([&] { return draw(view, results...); });
  const std::span<const uint8_t> pixels = rgb.planes[0].bytes;
  return bytes_owned_by(rgb.owner, const_cast<uint8_t*>(pixels.data()), pixels.size())
      .attr("reshape")(rgb.size.height, rgb.size.width, 3);
}

std::vector<Keypoint> keypoints_from(nb::handle rows) {
  std::vector<Keypoint> keypoints;
  for (const auto& [name, x, y, score] : nb::cast<std::vector<std::tuple<std::string, float, float, float>>>(rows))
    keypoints.push_back({name, x, y, score});
  return keypoints;
}

Detection detection_from(nb::handle found) {
  Detection detection = plain_detection_from(found);
  detection.keypoints = keypoints_from(found.attr("keypoints"));
  detection.corners = points_from(found.attr("corners"));
  detection.trail = points_from(found.attr("trail"));
  if (const auto mask = nb::cast<std::optional<std::tuple<SizeFields, RegionFields, Bytes>>>(found.attr("_mask"))) {
    const auto& [source, region, pixels] = *mask;
    detection.mask = {size_from(source), region_from(region), {pixels.data(), pixels.data() + pixels.size()}};
  }
  return detection;
}

void bind_drawing(nb::module_& module) {
  module.def("draw_classes",
             [](nb::handle image, const std::vector<std::tuple<int, std::string, float, std::string>>& rows) {
               std::vector<Classification> classes;
               classes.reserve(rows.size());
               for (const auto& [id, label, score, head] : rows) classes.push_back({id, label, score, head});
               return drawn(image, classes);
             });
  module.def("draw_detections", [](nb::handle image, const nb::list& rows, const std::vector<Counter>& counters) {
    std::vector<Detection> detections;
    for (const nb::handle found : rows) detections.push_back(detection_from(found));
    return drawn(image, detections, counters);
  });
  module.def("draw_segments", [](nb::handle image, const Bytes& mask, const SizeFields& size,
                                 const std::vector<std::tuple<int, std::string, int64_t>>& rows) {
    Segmentation segmentation{size_from(size), {mask.data(), mask.data() + mask.size()}};
    for (const auto& [id, label, pixels] : rows) segmentation.classes.push_back({id, label, pixels});
    return drawn(image, segmentation);
  });
  module.def("draw_poses", [](nb::handle image, const nb::list& rows) {
    std::vector<Pose> poses;
    for (const nb::handle keypoints : rows) poses.push_back({0, keypoints_from(keypoints)});
    return drawn(image, poses);
  });
  module.def(
      "draw_landmarks",
      [](nb::handle image, const std::vector<std::vector<std::tuple<std::string, float, float, float, float>>>& rows) {
        std::vector<Landmarks> objects(rows.size());
        for (size_t index = 0; index < rows.size(); ++index) {
          for (const auto& [name, x, y, z, visibility] : rows[index])
            objects[index].points.push_back({name, x, y, z, visibility});
        }
        return drawn(image, objects);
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
}

/// A reader that lets Python's signal handlers run while it waits.
class PythonReader {
 public:
  PythonReader(const nb::bytes& source, int64_t limit, double reconnect_seconds) {
    const std::string name(source.c_str(), source.size());
    const VideoOptions options{limit, reconnect_seconds, [this] { return wait_.has_handler_raised(); }, warn};
    reader_ = wait_.wait_for([&] { return VideoReader::open(name, options); });
  }

  VideoReader* operator->() { return reader_.get(); }

  nb::object next() {
    const std::optional<Frame> frame = wait_.wait_for([&] { return reader_->next(); });
    return frame ? nb::object(nb::make_tuple(to_python(frame->image), frame->seconds)) : nb::none();
  }

 private:
  static void warn(const std::string& message) {
    with_gil(
        [&] { nb::module_::import_("logging").attr("getLogger")("junco").attr("warning")("%s", decoded(message)); });
  }

  InterruptibleWait wait_;
  std::unique_ptr<VideoReader> reader_;
};

// python/junco/_media.py ensures that one thread at a time uses each of these.
void bind_video(nb::module_& module) {
  nb::class_<PythonReader>(module, "VideoReader")
      .def(nb::init<const nb::bytes&, int64_t, double>())
      .def("next", &PythonReader::next)
      .def("interrupt", [](PythonReader& reader) { reader->interrupt(); })
      .def("frame_rate", [](PythonReader& reader) { return reader->frame_rate(); })
      .def("is_live", [](PythonReader& reader) { return reader->is_live(); })
      .def("damaged_packets", [](PythonReader& reader) { return reader->damaged_packets(); });
  nb::class_<VideoWriter>(module, "VideoWriter")
      .def_static(
          "open",
          [](const std::filesystem::path& path, double rate, PythonReader* sound) {
            return VideoWriter::open(path, rate, sound != nullptr ? (*sound)->sound() : nullptr).release();
          },
          nb::arg("path"), nb::arg("frame_rate"), nb::arg("sound").none(), nb::rv_policy::take_ownership)
      .def("write",
           [](VideoWriter& writer, nb::handle image, double seconds) {
             const Frame frame{image_from(image), seconds};
             without_gil([&] { writer.write(frame); });
           })
      .def("finish", [](VideoWriter& writer) { without_gil([&] { writer.finish(); }); });
}

}  // namespace

nb::tuple to_python(const Image& image) {
  nb::list planes;
  for (const Plane& plane : image.planes) {
    if (!plane.bytes.empty())
      planes.append(nb::make_tuple(bytes_owned_by(image.owner, plane.bytes.data(), plane.bytes.size()), plane.stride));
  }
  return nb::make_tuple(planes, static_cast<int>(image.format), to_python(image.size), static_cast<int>(image.colors),
                        image.rotation, image.mirrored);
}

Image image_from(nb::handle image) {
  using Fields =
      std::tuple<std::vector<std::pair<Bytes, size_t>>, int, SizeFields, int, int, bool, std::optional<RegionFields>>;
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

void bind_media(nb::module_& module) {
  bind_drawing(module);
  bind_files(module);
  bind_video(module);
}

}  // namespace junco
