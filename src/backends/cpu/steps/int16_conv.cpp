// Convolutions and matrix products of int16 activations.

#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/int16_gemm.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/weighted.h"

namespace junco::cpu {
namespace {

/// The bias of each output channel, padded to whole vectors.
std::vector<double> wide_biases(const Fusion& fusion) {
  std::vector<double> biases(fusion.output().shape.back() + max_simd_bytes);
  if (fusion.constant(2) != nullptr)
    cast_numbers(fusion.input(2).dtype(), fusion.constant(2), DType::float64, biases.data(),
                 fusion.output().shape.back());
  return biases;
}

/// The windows, the bias, the scales and the epilogue. A matrix product is a 1 x 1 convolution over a column of pixels.
class Int16Step : public Step {
 protected:
  explicit Int16Step(Fusion& fusion)
      : columns_(fusion.output().shape.back()),
        biases_(wide_biases(fusion)),
        scales_(biases_.size()),
        epilogue_(fusion, *this, false) {
    inputs.insert(inputs.begin(), fusion.node().inputs[0]);
    if (const auto* conv = fusion.node().as<Conv>()) {
      input_ = fusion.input(0).shape;
      output_ = fusion.output().shape;
      filter_ = fusion.input(1).shape;
      window_ = conv->window_for(input_, filter_);
    } else {
      input_ = {1, row_count(fusion.input(0)), 1, fusion.input(0).shape.back()};
      output_ = {1, row_count(fusion.output()), 1, columns_};
      filter_ = {columns_, 1, 1, input_[3]};
    }
    for (int64_t column = 0; column < columns_; ++column) {
      scales_[column] = requantization_scale(fusion.input(0).type, fusion.input(1).type, fusion.output().type, column);
    }
  }

  int64_t pixels() const { return output_.product(0, 3); }

  const int16_t* activations(const StepContext& context) const {
    return reinterpret_cast<const int16_t*>(context.views[inputs[0]].data);
  }

  int64_t columns_;
  Shape input_;
  Shape output_;
  Shape filter_;
  Window window_;
  std::vector<double> biases_;
  std::vector<float> scales_;
  Epilogue epilogue_;
};

class Int16DepthwiseStep final : public Int16Step {
 public:
  /// This many products of 2^15 and 2^7 fit an int32.
  static constexpr int64_t max_taps = 511;

  explicit Int16DepthwiseStep(Fusion& fusion)
      : Int16Step(fusion),
        kernels_(*fusion.isa().vector),
        pitch_(round_up(columns_, kernels_.lanes)),
        weights_(filter_[1] * filter_[2] * pitch_) {
    kernel = "depthwise (16 bits)";
    for (int64_t tap = 0; tap < filter_[1] * filter_[2]; ++tap)
      std::copy_n(fusion.input(1).data<int8_t>() + tap * columns_, columns_, &weights_[tap * pitch_]);
    cycles = pixels() * pitch_ / kernels_.lanes * (filter_[1] * filter_[2] + 6) + epilogue_.cycles();
  }

  void run(const StepContext& context) const override {
    const Rows output = rows_of(context, outputs[0]);
    const int64_t block = round_up(cache_budget().l1 / (16 * pitch_) + 1, 4);
    parallel_for(context, pixels(), cycles, [&](Interval part, Scratch& scratch) {
      const Rows sums{scratch.take<std::byte>(block * pitch_ * 4).data(), pitch_ * 4};
      for_each_group(part, output_[2], [&](int64_t line, Interval of_line) {
        for_each_piece(of_line, block, 4, [&](Interval columns) {
          const int64_t first = line * output_[2] + columns.begin;
          sum_windows(activations(context), line, columns, sums);
          kernels_.add_sums({.sums = sums,
                             .earlier = constant_rows(biases_.data()),
                             .extent = {columns.size(), columns_},
                             .output = from(output, first),
                             .scales = scales_.data()});
          epilogue_.apply(context, output, {{first, first + columns.size()}, {0, columns_}});
        });
      });
    });
  }

 private:
  /// `line` is counted over all images.
  void sum_windows(const int16_t* images, int64_t line, Interval pixels, Rows sums) const {
    const int64_t y = line % output_[1];
    const Interval rows = window_.y.taps_inside(y, filter_[1], input_[1]);
    const int64_t top = (line / output_[1] * input_[1] + window_.y.source(y, rows.begin)) * input_[2];
    const Rows input = constant_rows(images, 2 * columns_);
    const Rows weights = constant_rows(weights_.data(), filter_[2] * sums.pitch);
    window_.x.for_each_run(pixels, filter_[2], input_[2], [&](Interval run, Interval taps) {
      kernels_.sum_int16_windows({.input = from(input, top + window_.x.source(run.begin, taps.begin)).data,
                                  .window_step = window_.x.stride * input.pitch,
                                  .row_step = window_.y.dilation * input_[2] * input.pitch,
                                  .pixel_step = window_.x.dilation * input.pitch,
                                  .window = {rows.size(), taps.size()},
                                  .extent = {run.size(), columns_},
                                  .output = from(sums, run.begin - pixels.begin)},
                                 from(weights, rows.begin, taps.begin * sums.pitch));
    });
  }

  const VectorKernels& kernels_;
  int64_t pitch_;  // The channels, padded to whole vectors.
  std::vector<int32_t> weights_;
};

/// Weights that are one constant matrix are packed once. Any others are packed in each run, a matrix at a time.
class Int16GemmStep final : public Int16Step {
 public:
  explicit Int16GemmStep(Fusion& fusion)
      : Int16Step(fusion),
        depth_(filter_.product(1, 4)),
        groups_(input_[3] / filter_[3]),
        gemm_(fusion.isa(), fusion.input(1).dtype(), columns_ / groups_, depth_) {
    kernel = "gemm (16 bits)";
    const auto* matmul = fusion.node().as<MatMul>();
    k_major_ = matmul != nullptr && !matmul->transpose_b;
    if (fusion.constant(1) != nullptr && fusion.input(1).shape.elements() == filter_.elements()) {
      const std::string layout = text("{} by {} in {} groups", gemm_.layout(), k_major_ ? "row" : "column", groups_);
      packed_ = fusion.packed_weights(layout, groups_ * gemm_.packed_size(), [&](std::byte* packed) {
        Scratch scratch;
        for (int64_t group = 0; group < groups_; ++group) {
          gemm_.pack(fusion.constant(1) + group * fusion.input(1).byte_size() / groups_, k_major_,
                     packed + group * gemm_.packed_size(), scratch);
        }
      });
      matrices_.push_back({0, 0});
    } else {
      weights_ = inputs.emplace_back(fusion.node().inputs[1]);
      weights_size_ = filter_.elements() * element_size(fusion.input(1));
      const Shape batch = matmul != nullptr ? batch_axes(fusion.output().shape) : Shape{};
      const auto strides = [&](size_t position) {
        return matmul != nullptr ? broadcast_strides(batch_axes(fusion.input(position).shape), batch) : Strides{};
      };
      for_each_position<2>(batch, {strides(0), strides(1)}, [&](const auto& pair) { matrices_.push_back(pair); });
    }
    rows_ = pixels() / std::ssize(matrices_);
    is_pointwise_ = matmul != nullptr || (groups_ == 1 && depth_ == input_[3] && window_ == Window{});
    cycles = pixels() * groups_ * gemm_.cycles_per_row() + epilogue_.cycles();
  }

  void run(const StepContext& context) const override {
    // Each task unpacks all the weights that it uses, which takes many rows to repay.
    if (packed_ && groups_ == 1 && rows_ < min_block_rows * context.pool.threads() && !epilogue_.needs_whole_rows()) {
      return parallel_for(context, columns_, cycles, gemm_.panel_width(), [&](Interval columns, Scratch& scratch) {
        compute(context, packed_.get(), 0, {{0, rows_}, columns}, scratch);
      });
    }
    parallel_for(context, pixels(), cycles, [&](Interval part, Scratch& scratch) {
      std::byte* room = packed_ ? nullptr : scratch.take<std::byte>(gemm_.packed_size()).data();
      for_each_group(part, rows_, [&](int64_t matrix, Interval rows) {
        if (!packed_)
          gemm_.pack(context.views[weights_].data + matrices_[matrix][1] * weights_size_, k_major_, room, scratch);
        compute(context, packed_ ? packed_.get() : room, matrix, {rows, {0, columns_}}, scratch);
      });
    });
  }

 private:
  static constexpr int64_t min_block_rows = 72;

  void compute(const StepContext& context, const std::byte* packed, int64_t matrix, Block part,
               Scratch& scratch) const {
    const Rows output = rows_of(context, outputs[0]);
    const int64_t block_rows = std::clamp(cache_budget().l2 / (2 * depth_), min_block_rows, 2 * min_block_rows);
    for_each_piece(part.rows, block_rows, gemm_.mr(), [&](Interval rows) {
      const int64_t first = matrix * rows_ + rows.begin;
      for (int64_t group = 0; group < groups_; ++group) {
        const Scratch::Frame frame(scratch);
        const int64_t column = group * columns_ / groups_;
        const Rows windows = stage(activations(context) + group * filter_[3], matrices_[matrix][0] * rows_ + rows.begin,
                                   rows.size(), scratch);
        gemm_.multiply({windows, rows.size(), packed + group * gemm_.packed_size(), &biases_[column], &scales_[column],
                        from(output, first, 2 * column)},
                       {part.columns.begin, part.columns.end / groups_}, scratch);
      }
      epilogue_.apply(context, output, {{first, first + rows.size()}, part.columns});
    });
  }

  /// The windows of `count` output pixels as rows (im2col). They are copied only if the input's rows will not do.
  Rows stage(const int16_t* image, int64_t first, int64_t count, Scratch& scratch) const {
    const int64_t length = gemm_.padded_depth();
    if (is_pointwise_ && length == depth_) return constant_rows(image + first * depth_, 2 * length);
    const std::span<int16_t> windows = scratch.take<int16_t>(count * length);
    for (int64_t row = 0; row < count; ++row) {
      const std::span<int16_t> window = windows.subspan(row * length, length);
      window.back() = 0;
      if (is_pointwise_) {
        std::copy_n(image + (first + row) * depth_, depth_, window.data());
      } else {
        copy_window(image, first + row, window);
      }
    }
    return {std::as_writable_bytes(windows).data(), 2 * length};
  }

  void copy_window(const int16_t* image, int64_t pixel, std::span<int16_t> window) const {
    const int64_t x = pixel % output_[2];
    const int64_t y = pixel / output_[2] % output_[1];
    const int64_t first_line = pixel / (output_[1] * output_[2]) * input_[1];
    const Interval rows = window_.y.taps_inside(y, filter_[1], input_[1]);
    const Interval columns = window_.x.taps_inside(x, filter_[2], input_[2]);
    if (rows.size() < filter_[1] || columns.size() < filter_[2]) std::ranges::fill(window, 0);
    const int64_t adjacent = window_.x.dilation == 1 && groups_ == 1 ? columns.size() : 1;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; column += adjacent) {
        const int64_t source = (first_line + window_.y.source(y, row)) * input_[2] + window_.x.source(x, column);
        std::copy_n(image + source * input_[3], adjacent * filter_[3],
                    &window[(row * filter_[2] + column) * filter_[3]]);
      }
    }
  }

  int64_t depth_;
  int64_t groups_;  // With several, the weights are constant and a task has all the columns.
  Int16Gemm gemm_;
  bool k_major_ = false;
  bool is_pointwise_ = false;
  PackedWeights packed_;
  ValueId weights_ = no_value;  // Unless they are packed.
  int64_t weights_size_ = 0;
  std::vector<std::array<int64_t, 2>> matrices_;  // For each output matrix, the matrix of each operand.
  int64_t rows_ = 0;                              // In each matrix.
};

}  // namespace

std::unique_ptr<Step> make_int16_conv(Fusion& fusion) {
  const auto* conv = fusion.node().as<Conv>();
  if ((conv == nullptr && fusion.node().as<MatMul>() == nullptr) || fusion.input(0).dtype() != DType::int16 ||
      (fusion.input(1).dtype() != DType::int8 && fusion.input(1).dtype() != DType::int16) ||
      !fusion.is_absent_or_constant(2)) {
    return nullptr;
  }
  for (const Value* value : {&fusion.input(0), &fusion.input(1), &fusion.output()}) {
    if (std::ranges::any_of(value->type.quantization.zero_points, std::identity())) return nullptr;
  }
  const Shape& filter = fusion.input(1).shape;
  if (conv != nullptr && filter[3] != fusion.input(0).shape[3] && (conv->depthwise || fusion.constant(1) == nullptr))
    return nullptr;
  // A total must stay below 2^53 to be exact as a double, and each product is at most 2^30.
  const int64_t depth = conv != nullptr ? filter.product(1, 4) : fusion.input(0).shape.back();
  if (depth > 1 << 22 || std::ranges::any_of(wide_biases(fusion), [](double bias) { return std::abs(bias) > 0x1p51; }))
    return nullptr;
  if (conv == nullptr || !conv->depthwise) return std::make_unique<Int16GemmStep>(fusion);
  const bool fits = fusion.constant(1) != nullptr && fusion.input(1).dtype() == DType::int8 &&
                    filter[1] * filter[2] <= Int16DepthwiseStep::max_taps;
  return fits ? std::make_unique<Int16DepthwiseStep>(fusion) : nullptr;
}

}  // namespace junco::cpu
