#include "vision/decoders/spatial_map.h"

#include <cctype>
#include <numeric>
#include <set>

#include "base/fail.h"

namespace junco::vision {
namespace {

/// Keras models often flatten their map, at the input's size or at half of it.
std::optional<SpatialMap> flattened_map_of(const Shape& shape, Size input) {
  constexpr int64_t widest_vector = 4096;
  if (shape.rank() < 2 || shape.rank() > 3 || shape[0] != 1 || shape[1] <= widest_vector) return std::nullopt;
  for (const int stride : {1, 2}) {
    const SpatialMap map{{input.width / stride, input.height / stride}, shape.rank() == 3 ? shape[2] : 1};
    if (map.cells() == shape[1]) return map;
  }
  return std::nullopt;
}

double correlation(const std::vector<float>& a, const std::vector<float>& b) {
  const auto spread = [](const std::vector<float>& x, const std::vector<float>& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0) -
           std::accumulate(x.begin(), x.end(), 0.0) * std::accumulate(y.begin(), y.end(), 0.0) / std::ssize(x);
  };
  const double scale = spread(a, a) * spread(b, b);
  return scale > 1e-6 ? spread(a, b) / std::sqrt(scale) : 0;
}

/// Classifies a map by its values for the probe image: segmentation, picture, depth map or heat map.
class MapAnalyzer {
 public:
  MapAnalyzer(const TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes, size_t position)
      : context_(context),
        tracer_(tracer),
        output_(context.outputs[position]),
        layout_(context.options.layout),
        map_(*spatial_map_of(output_, context.input)),
        final_op_(tracer.final_op(output_)),
        is_integer_(output_.dtype != DType::float32 && output_.dtype != DType::float16 &&
                    output_.dtype != DType::float64 && tracer.quantization_step(output_) == 0) {
    if (final_op_ == FinalOp::arg_max || map_.channels > max_segment_classes) return;
    const FloatView numbers(probes.output(position), output_.shape);
    numbers_.assign(numbers.all().begin(), numbers.all().end());
    range_ = Range::of(numbers_);
  }

  MapContents contents() const {
    if (map_.channels > max_segment_classes)
      return unsupported(text("{} channels: features, or more classes than a mask of bytes can hold", map_.channels));
    if (final_op_ == FinalOp::arg_max) {
      const bool is_binary = context_.input_channels_of(*tracer_.origin(output_).node, 0) == 2;
      return matching(layout_ == "mask" && is_binary ? MapKind::mask : MapKind::classes);
    }
    if (final_op_ != FinalOp::softmax && map_.size.width > context_.input.size.width * 1.2) return picture();
    if (final_op_ == FinalOp::tanh || (final_op_ != FinalOp::softmax && resembles_input())) return picture();
    return map_.channels == 1 ? one_channel() : several_channels();
  }

 private:
  float at(int64_t cell, int64_t channel) const { return numbers_[map_.index(cell, channel)]; }

  MapContents rejected(std::string_view cause, MapKind kind = MapKind::other) const {
    return {.kind = kind, .problem = text("gives {} {}, {}", output_.name, output_.shape, cause)};
  }

  MapContents unsupported(std::string_view cause) const { return rejected(undecodable(cause)); }

  MapContents picture() const {
    return rejected("a picture and not the classes of its pixels; use `image-to-image`", MapKind::picture);
  }

  MapContents matching(MapKind kind, ScoreEncoding encoding = {}) const {
    const char* name = kind == MapKind::classes ? "classes" : kind == MapKind::mask ? "mask" : "scores";
    if (layout_.empty() || layout_ == name) return {kind, encoding};
    return rejected(text("which fits the layout {}, not {}; leave out the option `layout`", name, layout_));
  }

  /// The fraction of values that are far from both 0 and 1. A mask has few.
  double mid_tones() const {
    return fraction_of(numbers_, [](float number) { return number > 0.1f && number < 0.9f; });
  }

  /// Whether each channel correlates with a colour of the probe image, as in an image-to-image model.
  bool resembles_input() const {
    if (map_.channels != 3 && (map_.channels != 1 || context_.input.channels != 1)) return false;
    if (!range_.is_within(-3, 3) && range_.high < 30) return false;
    std::array<std::vector<float>, 4> shown;  // Red, green, blue and grey.
    std::vector<std::vector<float>> given(map_.channels);
    for (int tile = 0; tile < ProbeRunner::tiles * ProbeRunner::tiles; ++tile) {
      const int row = tile / ProbeRunner::tiles;
      const int column = tile % ProbeRunner::tiles;
      for (int color = 0; color < 3; ++color) shown[color].push_back(ProbeRunner::tile_color(row, column, color));
      shown[3].push_back(0.3f * shown[0].back() + 0.59f * shown[1].back() + 0.11f * shown[2].back());
      const auto middle = [](int index, int64_t cells) { return (2 * index + 1) * cells / (2 * ProbeRunner::tiles); };
      const int64_t cell = middle(row, map_.size.height) * map_.size.width + middle(column, map_.size.width);
      for (int channel = 0; channel < map_.channels; ++channel) given[channel].push_back(at(cell, channel));
    }
    return std::ranges::all_of(given, [&](const std::vector<float>& channel) {
      return std::ranges::any_of(shown,
                                 [&](const std::vector<float>& color) { return correlation(channel, color) > 0.6; });
    });
  }

  bool is_called_depth() const {
    return std::ranges::any_of(names_of_output(context_, output_), [](std::string name) {
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
      // Tensors are also named after the ops DepthwiseConv2D and DepthToSpace.
      return has("disparity") || (has("depth") && !has("wise") && !has("space"));
    });
  }

  MapContents one_channel() const {
    if (is_called_depth()) return measurements();
    const bool are_ids = range_.is_within(0, max_segment_classes - 1) &&
                         std::ranges::all_of(numbers_, [](float number) { return number == std::rint(number); });
    if (is_integer_ || (are_ids && final_op_ == FinalOp::unknown && (range_.high > 1 || layout_ == "classes"))) {
      // No single image contains more classes than this.
      constexpr size_t max_seen = 48;
      if (!are_ids || std::set(numbers_.begin(), numbers_.end()).size() > max_seen) return measurements();
      return matching(layout_ == "mask" && range_.high <= 1 ? MapKind::mask : MapKind::classes);
    }
    if (final_op_ != FinalOp::sigmoid && final_op_ != FinalOp::softmax &&
        range_.low < -0.1f * std::max(range_.high, 1.0f))
      return matching(MapKind::mask, {.logits = true});
    if (!holds_scores(range_)) return measurements();
    // A trained mask is confident about most pixels, while normalised depth varies smoothly.
    const bool is_graded = mid_tones() > 0.8 && range_.high - range_.low > 0.05f;
    const bool is_doubtful = final_op_ == FinalOp::sigmoid ? is_graded && count_ops(context_, {"conv2d"}) >= 8
                             : final_op_ == FinalOp::linear || final_op_ == FinalOp::relu ? mid_tones() > 0.2
                                                                                          : false;
    if (!is_doubtful || !layout_.empty() || context_.label_file) return matching(MapKind::mask);
    return rejected(text("from {:.2g} to {:.2g}: shades of grey, as a depth map has; use `depth`. If it is a "
                         "mask after all, set the option `layout` of `segment` to mask",
                         range_.low, range_.high),
                    MapKind::depth);
  }

  MapContents measurements() const {
    return rejected(text("from {:.3g} to {:.3g}: a depth map and not a mask; use `depth`", range_.low, range_.high),
                    MapKind::depth);
  }

  MapContents several_channels() const {
    const bool has_few_cells = is_coarse(map_, context_.input.size);
    if (has_few_cells && looks_like_yolo_grid(map_, numbers_))
      return rejected("a raw YOLO grid; give `detect` its anchors");
    if (has_few_cells && layout_ != "scores")
      return unsupported(
          text("only {} by {} cells: a detector's grid, or features", map_.size.width, map_.size.height));
    const float full = is_integer_ && output_.dtype == DType::uint8 ? UINT8_MAX : 1;
    std::vector<float> best(map_.cells(), -INFINITY);
    std::vector<float> sums(map_.cells());
    for (int64_t cell = 0; cell < map_.cells(); ++cell) {
      for (int64_t channel = 0; channel < map_.channels; ++channel) {
        best[cell] = std::max(best[cell], at(cell, channel) / full);
        sums[cell] += at(cell, channel) / full;
      }
    }
    const auto are_mostly_below = [&](float limit) {
      return fraction_of(best, [&](float top) { return top < limit; }) > 0.5;
    };
    MapContents heat_maps = rejected(
        "heat maps or separate masks, in which most pixels have no class. If they are of keypoints, use `pose` and set "
        "the option `layout` to heatmaps",
        MapKind::heat_maps);
    if (!range_.is_within(-0.1f * full, 1.1f * full)) {
      if (map_.channels == 3 && fraction_of(numbers_, [](float number) { return number > 30; }) > 0.6) return picture();
      return are_mostly_below(-2) && layout_ != "scores" ? heat_maps : matching(MapKind::scores, {.logits = true});
    }
    const bool add_up = fraction_of(sums, [](float sum) { return std::abs(sum - 1) < 0.1f; }) > 0.9;
    if (add_up || (final_op_ == FinalOp::unknown && range_.low == range_.high))
      return matching(MapKind::scores, {.full = full});
    if (map_.channels == 3 && (full > 1 || mid_tones() > 0.4)) return picture();
    if (are_mostly_below(0.5f)) return heat_maps;
    return matching(MapKind::scores, {.logits = final_op_ == FinalOp::linear, .full = full});
  }

  const TaskContext& context_;
  const GraphTracer& tracer_;
  const TensorInfo& output_;
  const std::string& layout_;
  SpatialMap map_;
  FinalOp final_op_;
  bool is_integer_;
  std::vector<float> numbers_;
  Range range_;
};

}  // namespace

std::optional<SpatialMap> spatial_map_of(const TensorInfo& info, const ImageInput& input) {
  Shape shape = info.shape;
  if (shape.elements() == 0) return std::nullopt;
  if (const std::optional<SpatialMap> flat = flattened_map_of(shape, input.size)) return flat;
  if ((shape.rank() == 2 || shape.rank() == 3) && shape[0] != 1) shape.insert(0, 1);
  if ((shape.rank() != 3 && shape.rank() != 4) || shape[0] != 1) return std::nullopt;
  for (const bool first : {input.channels_first, !input.channels_first}) {
    const int rows = first && shape.rank() == 4 ? 2 : 1;
    const Size size{static_cast<int>(shape[rows + 1]), static_cast<int>(shape[rows])};
    const double stretch = static_cast<double>(size.width) * input.size.height / size.height / input.size.width;
    // Below a sixteenth of the input's size, it is a feature map.
    if (size.width < 2 || size.height < 2 || int64_t{size.width} * 16 < input.size.width || std::abs(stretch - 1) > 0.2)
      continue;
    return SpatialMap{size, shape.rank() == 3 ? 1 : shape[first ? 1 : 3], first};
  }
  return std::nullopt;
}

bool is_coarse(const SpatialMap& map, Size input) {
  return std::max(map.size.width, map.size.height) <= 40 && input.width >= 8 * map.size.width &&
         input.width % map.size.width == 0;
}

bool looks_like_yolo_grid(const SpatialMap& map, std::span<const float> probed) {
  const auto mean = [&](int64_t channel) {
    double sum = 0;
    for (int64_t cell = 0; cell < map.cells(); ++cell) sum += probed[map.index(cell, channel)];
    return sum / static_cast<double>(map.cells());
  };
  for (int64_t anchors = 2; map.channels / anchors >= 6; ++anchors) {
    bool fits = map.channels % anchors == 0;
    for (int64_t first = 0; fits && first < map.channels; first += map.channels / anchors)
      fits = std::abs(mean(first)) < 1 && std::abs(mean(first + 1)) < 1 && mean(first + 4) < -3;
    if (fits) return true;
  }
  return false;
}

MapContents analyze_map(const TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes, size_t position) {
  return MapAnalyzer(context, tracer, probes, position).contents();
}

}  // namespace junco::vision
