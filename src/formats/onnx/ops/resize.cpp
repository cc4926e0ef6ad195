#include "ops/nn/resize.h"

#include "formats/onnx/op_table.h"
#include "ops/elements.h"
#include "ops/nn/cubic.h"

namespace junco::onnx {
namespace {

enum class Filter { nearest, linear, cubic };
enum class Mapping { half_pixel, symmetric, pytorch, align_corners, asymmetric, crop, half_pixel_for_nearest };
enum class Rounding { half_down, half_up, floor, ceil };

/// How one axis is resized.
struct ResizedAxis {
  int64_t input = 0;
  int64_t output = 0;
  float scale = 1;
  float start = 0;  ///< Of the region that is cropped, as a share of the input.
  float end = 1;

  bool changes() const { return input != output || scale != 1 || start != 0 || end != 1; }
};

struct Resampler {
  explicit Resampler(const Attributes& attributes)
      : filter(static_cast<Filter>(attributes.choice("mode", "nearest linear cubic"))),
        mapping(
            static_cast<Mapping>(attributes.choice("coordinate_transformation_mode",
                                                   "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                                   "asymmetric tf_crop_and_resize tf_half_pixel_for_nn"))),
        rounding(static_cast<Rounding>(
            attributes.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"))),
        cubic_a(attributes.real("cubic_coeff_a", -0.75f)),
        antialiases(attributes.flag("antialias")),
        excludes_outside(attributes.flag("exclude_outside")),
        is_old(attributes.opset < 11) {
    if (is_old) mapping = Mapping::asymmetric;
  }

  /// Where an output position lies in the input. It rounds as ONNX Runtime does, in float32.
  float source(const ResizedAxis& axis, int64_t position) const {
    const auto at = static_cast<float>(position);
    const auto input = static_cast<float>(axis.input);
    const auto output = static_cast<float>(axis.output);
    const float centered = (at + 0.5f) / axis.scale - 0.5f;
    switch (mapping) {
      case Mapping::half_pixel: return centered;
      case Mapping::symmetric: return input / 2 * (1 - output / (axis.scale * input)) + centered;
      case Mapping::pytorch: return axis.output > 1 ? centered : 0;
      case Mapping::align_corners: return axis.output > 1 ? at * (input - 1) / (output - 1) : 0;
      case Mapping::asymmetric: return at / axis.scale;
      case Mapping::half_pixel_for_nearest: return (at + 0.5f) / axis.scale;
      default:
        if (axis.output == 1) return (axis.start + axis.end) / 2 * (input - 1);
        return axis.start * (input - 1) + at * (axis.end - axis.start) * (input - 1) / (output - 1);
    }
  }

  double nearest(const ResizedAxis& axis, int64_t position) const {
    const double at = source(axis, position);
    const Rounding mode = !is_old ? rounding : axis.scale < 1 ? Rounding::ceil : Rounding::floor;
    const double rounded = mode == Rounding::floor       ? std::floor(at)
                           : mode == Rounding::ceil      ? std::ceil(at)
                           : mode == Rounding::half_down ? std::ceil(at - 0.5)
                                                         : std::floor(at + 0.5);
    return inside(axis, rounded);
  }

  static double inside(const ResizedAxis& axis, double position) {
    return std::fmin(std::fmax(position, 0), static_cast<double>(axis.input - 1));
  }

  /// Whether Junco's `Resize` with `sampling` reads the same pixels, with the same weights.
  bool is_like(const Sampling& sampling, const ResizedAxis& axis) const {
    ResourceBudget::spend(static_cast<double>(axis.output));
    for (int64_t position = 0; position < axis.output; ++position) {
      const Sample sample = sample_at(sampling, position, axis.input, axis.output);
      const double own = filter == Filter::nearest ? nearest(axis, position) : inside(axis, source(axis, position));
      if (std::abs(own - sample.low - sample.weight) > 4e-7 * (own + 1)) return false;
    }
    return !antialiases || axis.scale >= 1;
  }

  /// Resizes one axis, as a weighted sum of gathers.
  Array resample(Array x, int at, const ResizedAxis& axis) const {
    const auto table = [&](DType dtype, const std::function<double(int64_t)>& element) {
      return tabulate(*x.editor, dtype, {axis.output}, element);
    };
    if (filter == Filter::nearest)
      return x.gather(at, table(DType::int32, [&](int64_t i) { return nearest(axis, i); }));
    const double stretch = antialiases ? std::min(axis.scale, 1.0f) : 1;
    const double reach = std::ceil((filter == Filter::cubic ? 2 : 1) / stretch);
    ResourceBudget::spend(reach * static_cast<double>(axis.output + 1024));
    Array sum;
    Array total;
    for (int64_t tap = 0; static_cast<double>(tap) < 2 * reach; ++tap) {
      const auto position = [&](int64_t i) {
        return std::floor(source(axis, i)) + 1 - reach + static_cast<double>(tap);
      };
      const Array weights =
          table(x.dtype(), [&](int64_t i) {
            if (excludes_outside && inside(axis, position(i)) != position(i)) return 0.0;
            const double distance = std::abs(position(i) - source(axis, i)) * stretch;
            return filter == Filter::cubic ? cubic_weight(distance, cubic_a) : std::max(1 - distance, 0.0);
          }).along(at, x.rank());
      const Array read = x.gather(at, table(DType::int32, [&](int64_t i) { return inside(axis, position(i)); }));
      sum = (read * weights).plus(sum);
      total = weights.plus(total);
    }
    return antialiases || excludes_outside ? sum / total : sum;
  }

  Filter filter;
  Mapping mapping;
  Rounding rounding;
  float cubic_a;
  bool antialiases;
  bool excludes_outside;
  bool is_old;
};

std::vector<double> scales_of(Expansion& in) {
  const size_t position = in.attributes.opset < 11 ? 1 : 2;
  if (in.has(position)) return in.numbers(position);
  const Attribute* stated = in.attributes.find("scales");
  return stated != nullptr ? std::vector<double>(stated->floats.begin(), stated->floats.end()) : std::vector<double>();
}

std::vector<ResizedAxis> resized_axes(Expansion& in, bool crops) {
  std::vector<ResizedAxis> axes;
  std::vector<int64_t> listed = in.attributes.integers("axes");
  for (const int64_t size : in[0].shape()) {
    if (!in.attributes.has("axes")) listed.push_back(std::ssize(axes));
    axes.push_back({size, size});
  }
  std::vector<double> scales = scales_of(in);
  const std::vector<int64_t> sizes = in.has(3) ? in.integers(3) : std::vector<int64_t>();
  const std::vector<double> region = crops ? in.numbers(1) : std::vector<double>();
  const size_t count = listed.size();
  require(count > 0 && count <= axes.size() && (sizes.empty() ? scales.size() : sizes.size()) == count &&
              region.size() == (crops ? 2 * count : 0),
          "it needs a scale or a size for each of {} axes", count);
  const int policy =
      sizes.empty() ? 0 : in.attributes.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  scales.resize(count);
  for (size_t i = 0; i < sizes.size(); ++i)
    scales[i] = static_cast<float>(sizes[i]) / static_cast<float>(in[0].size(listed[i]));
  if (policy != 0) scales.assign(count, policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales));
  for (size_t i = 0; i < count; ++i) {
    ResizedAxis& axis = axes[resolve_axis(listed[i], in[0].rank())];
    if (axis.input == 0 && (sizes.empty() || sizes[i] == 0)) continue;
    axis.scale = static_cast<float>(scales[i]);
    const float length = axis.scale * static_cast<float>(axis.input);
    require(axis.scale > 0 && length < static_cast<float>(max_elements), "axis {} cannot be scaled by {}", listed[i],
            axis.scale);
    axis.output = sizes.empty() ? static_cast<int64_t>(length) : policy == 0 ? sizes[i] : std::llround(length);
    if (!crops) continue;
    axis.start = static_cast<float>(region[i]);
    axis.end = static_cast<float>(region[count + i]);
  }
  return axes;
}

Array resize(Expansion& in) {
  const Resampler resampler(in.attributes);
  const bool crops = resampler.mapping == Mapping::crop;
  const std::vector<ResizedAxis> axes = resized_axes(in, crops);
  Array x = in[0];
  const bool blends = resampler.filter != Filter::nearest;
  if (blends && in.editor[x.id].type != in.result()) x = x.real();
  require_type(!blends || x.is_quantized() || is_floating(x.dtype()), {x.dtype()});
  const bool is_image = x.rank() == 4 && !axes[0].changes() && !axes[1].changes() && x.elements() > 0 &&
                        axes[2].output * axes[3].output > 0;
  if (is_image && !crops && resampler.filter != Filter::cubic && x.dtype() != DType::float64) {
    for (const Sampling sampling : {Sampling{blends}, Sampling{blends, false, true}, Sampling{blends, true, false}}) {
      if (!resampler.is_like(sampling, axes[2]) || !resampler.is_like(sampling, axes[3])) continue;
      const Resize op(sampling, axes[2].output, axes[3].output);
      return Array{&in.editor, in.editor.emit(op, {x.move_axis(1, 3).id})}.move_axis(3, 1);
    }
  }
  if (blends) x = x.real();
  for (int at = 0; at < x.rank(); ++at) x = axes[at].changes() ? resampler.resample(x, at, axes[at]) : x;
  for (int at = 0; crops && at < x.rank(); ++at) {
    const Array is_inside = tabulate(in.editor, DType::boolean, {axes[at].output}, [&](int64_t i) {
      const double source = resampler.source(axes[at], i);
      return Resampler::inside(axes[at], source) == source || !axes[at].changes();
    });
    x = is_inside.along(at, x.rank()).where(x, x.scalar(in.attributes.real("extrapolation_value", 0)));
  }
  return x;
}

}  // namespace

constinit const OpTable resize_ops{
    {.names = "Resize Upsample", .expand = resize, .takes_quantized = true},
};

}  // namespace junco::onnx
