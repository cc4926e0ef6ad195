#include <cstring>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/depthwise.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {
namespace {

/// For instruction sets whose 8-bit kernel reads the image in place.
class Depthwise3x3Step final : public DepthwiseStep {
 public:
  Depthwise3x3Step(Fusion& fusion, const Isa& isa, const Window& window)
      : DepthwiseStep(fusion, isa, window),
        kernel_(isa.dot->conv->depthwise_3x3[fusion.input(0).dtype() == DType::int8 ? 1 : 0]),
        groups_(divide_up(channels_, DepthwiseGroup::channels)),
        padding_(channels_) {
    std::memset(padding_.data(), fusion.input(0).type.quantization.zero_point(), padding_.size());
    Scratch scratch;
    const std::span<int64_t> filter = read_centered(constant_ref(fusion.input(1)), scratch);
    for (int64_t index = 0; index < std::ssize(groups_); ++index) {
      pack(fusion, filter, std::min(index * DepthwiseGroup::channels, channels_ - DepthwiseGroup::channels),
           groups_[index]);
    }
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    run_in_place(kernel_, nullptr,
                 {.padding = padding_.data(),
                  .weights = reinterpret_cast<const std::byte*>(groups_.data()),
                  .quant = epilogue_.output_quant()},
                 context, input, output, image, part, scratch);
  }

 private:
  void pack(const Fusion& layer, std::span<const int64_t> filter, int64_t first, DepthwiseGroup& group) const {
    const ElementType& input = layer.input(0).type;
    group.is_small = true;
    for (int lane = 0; lane < DepthwiseGroup::channels; ++lane) {
      const int64_t channel = first + lane;
      int64_t sum = 0;
      int64_t magnitudes = 0;
      for (int tap = 0; tap < 9; ++tap) {
        const int64_t weight = filter[tap * channels_ + channel];
        group.weights[tap][lane] = static_cast<int16_t>(weight);
        group.columns[tap % 3][lane][tap / 3] = static_cast<int8_t>(weight);
        group.is_small &= std::in_range<int8_t>(weight);
        sum += weight;
        magnitudes += std::abs(weight);
      }
      const auto [bias, scale] = requantization(layer, filter, channel, 0);
      group.scales[lane] = scale;
      group.is_small &= is_small_sum(bias, magnitudes, scale);
      group.bias[lane] = static_cast<int32_t>(bias - input.quantization.zero_point() * sum);
      group.small_bias[lane] = static_cast<int32_t>(bias - (quant_of(input).zero_point - 128) * sum + small_sum_offset);
    }
  }

  Kernel kernel_;
  std::vector<DepthwiseGroup> groups_;
  Buffer<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Step> make_depthwise_3x3(Fusion& fusion, const Isa& isa, const Window& window) {
  const Shape& filter = fusion.input(1).shape;
  if (isa.dot->conv->depthwise_3x3[0] == nullptr || filter[1] != 3 || filter[2] != 3 ||
      filter[3] < DepthwiseGroup::channels) {
    return nullptr;
  }
  return std::make_unique<Depthwise3x3Step>(fusion, isa, window);
}

}  // namespace junco::cpu
