// Images, drawing and video, for python/junco.

#include "python/media.h"

#include "junco/media.h"

namespace junco {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;

std::span<const uint8_t> span_of(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }

using junco::to_python;

nb::tuple to_python(const Image& image) {
  nb::list planes;
  for (const Plane& plane : image.planes) {
    if (!plane.bytes.empty())
      planes.append(nb::make_tuple(bytes_owned_by(image.owner, plane.bytes.data(), plane.bytes.size()), plane.stride));
  }
  return nb::make_tuple(planes, static_cast<int>(image.format), to_python(image.size), static_cast<int>(image.colors),
                        image.rotation, image.mirrored);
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

void bind_media(nb::module_& module) {
  bind_drawing(module);
  bind_files(module);
}

}  // namespace junco
