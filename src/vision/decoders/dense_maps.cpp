// Decoders for an output that has a number or a colour for each pixel: a depth map, or another picture.

#include "base/fail.h"
#include "vision/decoders/map_sampling.h"
#include "vision/decoders/registry.h"
#include "vision/decoders/spatial_map.h"

namespace junco::vision {
namespace {

struct MapOutput {
  size_t position = 0;
  Shape shape;
  SpatialMap map;
};

/// The one map that is of that kind. With the option `layout`, any map with a fitting number of channels is taken.
std::optional<MapOutput> find_map(TaskContext& context, ProbeRunner& probes, MapKind kind, std::string_view command) {
  const GraphTracer tracer(context);
  std::vector<size_t> positions = find_outputs(context, [&](const TensorInfo& info) {
    const std::optional<SpatialMap> map = spatial_map_of(info, context.input);
    return map && (map->channels == 1 || (map->channels == 3 && kind == MapKind::picture));
  });
  std::erase_if(positions, [&](size_t position) {
    return context.options.layout.empty() && analyze_map(context, tracer, probes, position).kind != kind;
  });
  if (positions.empty()) return std::nullopt;
  if (positions.size() > 1) ask_for_output(context, command, positions);
  const TensorInfo& output = context.outputs[positions[0]];
  return MapOutput{positions[0], output.shape, *spatial_map_of(output, context.input)};
}

/// The range of an output picture, under its name for the option `layout`.
std::string picture_range(TaskContext& context, ProbeRunner& probes, size_t position) {
  if (!context.options.layout.empty()) return context.options.layout;
  const FinalOp final_op = GraphTracer(context).final_op(context.outputs[position]);
  const std::vector<float> numbers = probes.numbers(position);
  const Range range = Range::of(numbers);
  if (range.high > 30) return "0..255";
  // Half of the probe is darker than mid-grey. A model that gives 0..1 only overshoots a little.
  const double below = fraction_of(numbers, [](float number) { return number < -0.2f; });
  if (range.is_within(-2, 2) && (below > 0.05 || (final_op == FinalOp::tanh && range.low < 0))) return "-1..1";
  if (range.is_within(-1, 2) && below < 0.01) return "0..1";
  context.refuse(
      text("gives a picture from {:.3g} to {:.3g}; say what black and white are, by setting the option "
           "`layout` to 0..1, -1..1 or 0..255",
           range.low, range.high));
}

struct PictureDecoder {
  Image operator()(std::span<const Tensor> outputs, const Transform& given) const {
    given.check();
    const FloatView numbers(outputs[output.position], output.shape);
    const SpatialMap& map = output.map;
    Transform transform = given;
    transform.crop = {0, 0, given.crop.width, given.crop.height};
    // A model that enlarges keeps all the pixels that it gives, but is not enlarged any further.
    if (const double gain = static_cast<double>(map.size.width) / given.tensor.width; gain > 1) {
      const double scale = gain * std::min(std::max(1.0 * given.placed.width / given.crop.width,
                                                    1.0 * given.placed.height / given.crop.height),
                                           1.0);
      transform.crop.width = std::max(static_cast<int>(std::lrint(given.crop.width * scale)), 1);
      transform.crop.height = std::max(static_cast<int>(std::lrint(given.crop.height * scale)), 1);
    }
    const Size size{transform.crop.width, transform.crop.height};
    const auto pixels = std::make_shared<std::vector<uint8_t>>(map.channels * size.width * size.height);
    for (int64_t channel = 0; channel < map.channels; ++channel) {
      const auto value = [&](int x, int y) {
        return (numbers[map.index(int64_t{y} * map.size.width + x, channel)] - black) * 255 / (white - black);
      };
      uint8_t* sample = pixels->data() + (is_bgr ? map.channels - 1 - channel : channel);
      resample_map(transform, map.size, transform.crop, value, [&](int y, std::span<const float> row) {
        for (int64_t x = 0; x < size.width; ++x)
          sample[(int64_t{y} * size.width + x) * map.channels] =
              row[x] > 0 ? static_cast<uint8_t>(std::min(row[x] + 0.5f, 255.0f)) : 0;
      });
    }
    Image image = Image::view(*pixels, map.channels == 1 ? PixelFormat::grey : PixelFormat::rgb, size);
    image.owner = pixels;
    return image;
  }

  MapOutput output;
  float black;
  float white;
  bool is_bgr;
};

}  // namespace

std::optional<AnyDecoder> choose_depth_estimator(TaskContext& context) {
  ProbeRunner probes(context);
  const std::optional<MapOutput> output = find_map(context, probes, MapKind::depth, "depth");
  if (!output) return std::nullopt;
  context.check_layout({"depth"});
  const Size cells = output->map.size;
  context.note("layout", text("depth, {} by {}", cells.width, cells.height));
  return [cells, output = *output](std::span<const Tensor> outputs, const Transform& transform) {
    transform.check();
    const FloatView numbers(outputs[output.position], output.shape);
    const Size size = transform.source;
    DepthMap depth{size, std::vector<float>(size_t{1} * size.width * size.height, NAN)};
    const auto value = [&](int x, int y) { return numbers[int64_t{y} * cells.width + x]; };
    resample_map(transform, cells, transform.crop, value, [&](int y, std::span<const float> row) {
      std::ranges::copy(row, &depth.values[size_t{1} * (transform.crop.y + y) * size.width + transform.crop.x]);
    });
    const Range range = Range::of(depth.values);
    depth.low = range.low;
    depth.high = range.high;
    return depth;
  };
}

std::optional<AnyDecoder> choose_image_to_image(TaskContext& context) {
  ProbeRunner probes(context);
  const std::optional<MapOutput> output = find_map(context, probes, MapKind::picture, "image-to-image");
  if (!output) return std::nullopt;
  context.check_layout({"0..1", "-1..1", "0..255"});
  // The range of what it gives follows that of what it takes.
  const std::string range =
      context.pixel_problem.empty() ? picture_range(context, probes, output->position) : "unknown";
  context.note("layout", text("a picture, {} by {}, {}", output->map.size.width, output->map.size.height, range));
  return PictureDecoder{*output, range == "-1..1" ? -1.0f : 0.0f, range == "0..255" ? 255.0f : 1.0f, context.input.bgr};
}

}  // namespace junco::vision
