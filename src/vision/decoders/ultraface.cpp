// UltraFace, an SSD whose priors are not in the file: offsets [1, priors, 4] and scores [1, priors, 2] for the
// background and a face. Some exports decode the boxes themselves, as corners.

#include "base/arithmetic.h"
#include "base/fail.h"
#include "vision/decoders/boxes.h"

namespace junco::vision {
namespace {

/// Squares of a few sizes at each cell of four grids, as fractions of the input.
std::vector<Anchors::Anchor> ultraface_priors(Size input) {
  const std::array<std::vector<float>, 4> sides{{{10, 16, 24}, {32, 48}, {64, 96}, {128, 192, 256}}};
  const auto fraction = [](float part, auto whole) { return std::min(part / static_cast<float>(whole), 1.0f); };
  std::vector<Anchors::Anchor> priors;
  for (int level = 0; level < 4; ++level) {
    const int64_t columns = divide_up(input.width, 8 << level);
    const int64_t rows = divide_up(input.height, 8 << level);
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < columns; ++x) {
        const Point center{fraction(static_cast<float>(x) + 0.5f, columns),
                           fraction(static_cast<float>(y) + 0.5f, rows)};
        for (const float side : sides[level])
          priors.push_back({center, fraction(side, input.width), fraction(side, input.height)});
      }
    }
  }
  return priors;
}

}  // namespace

bool has_ultraface_outputs(const TaskContext& context) {
  const std::vector<TensorInfo>& outputs = context.outputs;
  return outputs.size() == 2 && has_anchored_outputs(context) && !context.metadata.anchors &&
         outputs[0].shape[2] * outputs[1].shape[2] == 8 && outputs[0].shape[2] + outputs[1].shape[2] == 6 &&
         outputs[0].shape[1] == std::ssize(ultraface_priors(context.input.size));
}

std::optional<BoxLayout> ultraface_layout(TaskContext& context) {
  context.configure_preprocessing({"UltraFace", "-1..1"});
  const size_t position = context.outputs[0].shape[2] == 4 ? 0 : 1;
  const std::vector<Anchors::Anchor> priors = ultraface_priors(context.input.size);
  ProbeRunner probes(context);
  const bool is_decoded = are_corners(box_coords_of(probes.numbers(position)));
  const bool are_logits = gives_logits(context, probes, 1 - position);
  context.note("layout", text("ultraface, {} priors", priors.size()));
  if (!context.label_file) context.label_file = {"convention", {"face"}};

  const Point size{static_cast<float>(context.input.size.width), static_cast<float>(context.input.size.height)};
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    constexpr float center_variance = 0.1f;
    constexpr float size_variance = 0.2f;
    const FloatView boxes(outputs[position], {1, std::ssize(priors), 4});
    const FloatView scores(outputs[1 - position], {1, std::ssize(priors), 2});
    std::vector<Candidate> candidates;
    for (int64_t row = 0; row < std::ssize(priors); ++row) {
      const float score = are_logits ? sigmoid(scores[2 * row + 1] - scores[2 * row]) : scores[2 * row + 1];
      if (!(score >= threshold)) continue;
      const float* at = boxes.data() + 4 * row;
      const auto& [center, width, height] = priors[row];
      const Box box =
          is_decoded
              ? Box::between({at[0], at[1]}, {at[2], at[3]})
              : Box::around({center.x + at[0] * center_variance * width, center.y + at[1] * center_variance * height},
                            std::exp(at[2] * size_variance) * width, std::exp(at[3] * size_variance) * height);
      candidates.push_back({0, score, {box.x * size.x, box.y * size.y, box.width * size.x, box.height * size.y}, row});
    }
    return candidates;
  };
  return BoxLayout{find, {1}, 0.6f, 0.3f};
}

}  // namespace junco::vision
