// Convolutions, and matrix products with constant weights, as GEMMs over weights that are packed at compile time.

#include "ops/nn/conv.h"

#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/gemv.h"
#include "backends/cpu/steps/im2col.h"
#include "backends/cpu/steps/layer_weights.h"
#include "base/fail.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/shape/concat.h"
#include "ops/shape/reshape.h"

namespace junco::cpu {
namespace {

struct Geometry {
  Window window;
  int64_t filter_height = 1;
  int64_t filter_width = 1;
  int64_t groups = 1;
  int64_t inputs = 0;  // Channels per group.
  int64_t outputs = 0;

  bool is_pointwise() const { return filter_height == 1 && filter_width == 1 && window == Window{}; }

  /// Without dilation, the taps of a filter row are adjacent and make one run.
  int64_t taps_per_run() const { return window.x.dilation == 1 ? filter_width : 1; }
  int64_t runs() const { return filter_height * filter_width / taps_per_run(); }

  /// For these pixels of each line of the output.
  ImplicitIm2col im2col(Interval pixels) const {
    return {inputs, window.x.source(pixels.begin), (pixels.size() - 1) * window.x.stride + window.x.span(filter_width)};
  }
};

/// Whether the value is a ReLU's output, or is pooled, selected or concatenated from one within `reach` nodes.
bool follows_relu(const Fusion& fusion, ValueId id, int reach = 3) {
  const Node* node = fusion.producer(id);
  if (node == nullptr) return false;
  if (const auto* unary = node->as<Unary>()) return unary->kind == UnaryKind::clamp && unary->alpha == 0;
  const bool keeps_zeros = node->as<Concat>() || node->as<Reshape>() || node->as<Pool>() || node->as<GatherLike>();
  return keeps_zeros && reach > 0 && std::ranges::any_of(node->inputs, [&](ValueId input) {
           return input != no_value && follows_relu(fusion, input, reach - 1);
         });
}

class ConvStep final : public LineStep {
 public:
  ConvStep(Fusion& fusion, const Geometry& geometry, Gemm gemm, WeightMatrix weights)
      : LineStep(fusion, geometry.is_pointwise() ? "gemm" : "direct"),
        geometry_(geometry),
        im2col_(geometry.im2col({0, target.width})),
        gemm_(std::move(gemm)),
        input_size_(element_size(fusion.input(0))),
        output_size_(element_size(fusion.output())),
        // LiteRT quantises each row of a matrix by itself, and each image as a whole.
        per_row_quant_(gemm_.types().is_dynamic() && fusion.node().as<MatMul>() != nullptr),
        per_image_quant_(gemm_.types().is_dynamic() && !per_row_quant_),
        epilogue_(fusion, *this, true) {
    slide(geometry.window, geometry.filter_height, geometry.filter_width);
    tileable = !per_image_quant_;
    if (const int bits = gemm_.types().compression.stored.bits; bits > 0) kernel += text(", {}-bit weights", bits);
    if (gemm_.types().is_dynamic()) kernel += " (dynamic)";
    cycles = target.pixels() * geometry.groups * gemm_.cycles_per_row() + epilogue_.cycles();
    // One row waits for its weights, which come from memory at about eight bytes a cycle unless they are small.
    if (gemm_.packed_size() > 2 * cache_budget().l1) cycles = std::max(cycles, gemm_.packed_size() / 8);

    packed_ =
        fusion.packed_weights(gemm_.layout(weights), geometry.groups * gemm_.packed_size(), [&](std::byte* packed) {
          for (int64_t group = 0; group < geometry.groups; ++group) {
            gemm_.pack(weights, packed + group * gemm_.packed_size(), fusion.pool());
            weights.data += geometry.outputs * weights.pitch;
            weights.first_channel += geometry.outputs;
          }
        });
    // Finding the zeros takes a pass over the activations, which only a wide and deep enough layer repays.
    if (geometry.groups == 1 && geometry.outputs >= 32 && gemm_.run() >= 64 && target.pixels() >= gemm_.mr() &&
        follows_relu(fusion, inputs[0]))
      gemm_.expect_zeros(packed_.get());
    if (gemm_.expects_zeros()) kernel += " (skips zeros)";
    this->weights.first = {packed_.get(), packed_.get() + gemm_.panel_offset(1)};
    // Threads split the weights or the pixels, whichever is larger, so that each reads only its part of those.
    if (geometry.groups == 1 && !epilogue_.needs_whole_rows() &&
        gemm_.packed_size() > 4 * source.pixels() * source.pixel_size) {
      this->weights.divided = {packed_.get() + gemm_.arrays_size(), packed_.get() + gemm_.packed_size()};
    }

    const ptrdiff_t pixel_size = geometry.inputs * gemm_.operand_size();
    for (int64_t tap = 0; tap < geometry.filter_height * geometry.filter_width; tap += geometry.taps_per_run()) {
      segments_.push_back(tap / geometry.filter_width * window_y.dilation * im2col_.line_size(gemm_) +
                          tap % geometry.filter_width * geometry.window.x.dilation * pixel_size);
    }
    // Each block of rows is multiplied by every panel. With small weights the block can be small and stay in L1.
    // Weights that do not even fit L2 are fetched again for each block, and compressed ones are expanded again, so then
    // blocks must be large.
    const int64_t weight_bytes = gemm_.packed_size();
    const auto [l1, l2] = cache_budget();
    min_pixels = row_block() * (weight_bytes > 2 * l2 || gemm_.kernel().expand != nullptr ? 8
                                : weight_bytes > l1                                       ? 2
                                                                                          : 1);
    block_rows_ = round_up(std::max(min_pixels, l1 / 2 / (pixel_size + geometry.outputs * output_size_)), row_block());
  }

  void run(const StepContext& context) const override {
    const Rows input = rows_of(context, inputs[0]);
    const Rows output = rows_of(context, outputs[0]);
    const int64_t panels = gemm_.panel_count();
    // A small matrix-vector product takes no longer than cutting it into tasks and blocks would.
    if (target.pixels() == 1 && !per_image_quant_ && geometry_.is_pointwise() &&
        context.pool.task_count(panels, cycles) == 1) {
      return compute_pointwise({context, input, output, nullptr, {0, panels}, context.pool.scratch()}, {0, 1}, {});
    }
    const Scratch::Frame frame(context.pool.scratch());
    const Extent image{source.height * source.width, geometry_.groups * geometry_.inputs};
    const DynamicQuantParams* quants =
        per_image_quant_ ? gemm_.image_quants(context, input, source.images, image) : nullptr;
    const int64_t threads = context.pool.threads();
    const bool by_panels =
        !weights.divided.empty() && (panels % threads == 0 || panels > 4 * threads || target.pixels() < 4 * threads);
    if (by_panels) {
      // Each task stages all the activations, which takes as long as multiplying them by about 32 columns.
      const int64_t tasks = context.pool.task_count(
          std::min(panels, std::max<int64_t>(context.pool.least_tasks(), geometry_.outputs / 1024 / threads * threads)),
          cycles);
      context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
        compute_pixels({context, input, output, quants, split_range(panels, tasks, task), scratch},
                       {0, target.pixels()});
      });
    } else {
      // Each task reads all the weights.
      const int64_t tiles = divide_up(target.pixels(), gemm_.mr());
      const int64_t tasks =
          context.pool.task_count(std::min(tiles, most_tasks(context, target.pixels(), min_pixels)), cycles);
      context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
        compute_pixels({context, input, output, quants, {0, panels}, scratch},
                       split_range(target.pixels(), tasks, task, gemm_.mr()));
      });
    }
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    compute_pixels({context, input, output, nullptr, {0, gemm_.panel_count()}, scratch}, pixels_of(image, part));
  }

  bool prefers_flipped_input() const override { return geometry_.is_pointwise() && gemm_.prefers_flipped_input(); }
  void flip_input() override { gemm_.flip_input(); }
  bool flip_output() override { return epilogue_.flip_output(); }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    lines.add_elements(gemm_.panels());
    lines.add_elements(segments_);
    epilogue_.list_parameters(lines);
  }

 private:
  struct Task {
    const StepContext& context;
    Rows input;
    Rows output;
    const DynamicQuantParams* image_quants;
    Interval panels;
    Scratch& scratch;
  };

  int64_t row_block() const { return gemm_.kernel().row_block; }

  void compute_pixels(const Task& task, Interval pixels) const {
    const bool across_images = geometry_.is_pointwise() && !per_image_quant_;
    const int64_t image_pixels = across_images ? target.pixels() : target.height * target.width;
    for_each_group(pixels, image_pixels, [&](int64_t image, Interval part) {
      const DynamicQuantParams quant = per_image_quant_ ? task.image_quants[image] : DynamicQuantParams{};
      if (geometry_.is_pointwise()) {
        for_each_piece({image * image_pixels + part.begin, image * image_pixels + part.end}, block_rows_, row_block(),
                       [&](Interval rows) { compute_pointwise(task, rows, quant); });
        return;
      }
      if (is_signal) {
        const int64_t step = window_x.stride * geometry_.inputs * gemm_.operand_size();
        for_each_piece(part, std::max(cache_budget().l2 / 2 / step, block_rows_), row_block(), [&](Interval pixels) {
          compute_im2col(task, image, {{0, 1}, pixels}, pixels, quant);
        });
        return;
      }
      // Whole lines are staged, and enough at once that few have to be staged again for the next block.
      const int64_t lines = std::max(cache_budget().l2 / 2 / (im2col_.line_size(gemm_) * window_y.stride),
                                     divide_up(min_pixels, target.width));
      const int64_t first_line = part.begin / target.width;
      for_each_piece({first_line, divide_up(part.end, target.width)}, lines, 1, [&](Interval block) {
        compute_im2col(task, image, {block, {0, target.width}},
                       {std::max(block.begin * target.width, part.begin), std::min(block.end * target.width, part.end)},
                       quant);
      });
    });
  }

  void compute_pointwise(const Task& task, Interval rows, const DynamicQuantParams& quant) const {
    const int64_t channels = geometry_.inputs;
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      const Scratch::Frame frame(task.scratch);
      const Rows input = from(task.input, rows.begin, group * channels * input_size_);
      Rows operands = input;
      const DynamicQuantParams* quants = &quant;
      if (!gemm_.reads_in_place()) {
        const ptrdiff_t pitch = channels * gemm_.operand_size();
        operands = {task.scratch.take<std::byte>(rows.size() * pitch + max_simd_bytes).data(), pitch};
        if (per_row_quant_) {
          quants = stage_by_row(input, operands, rows.size(), task.scratch);
        } else {
          gemm_.stage(input, operands, {rows.size(), channels}, quant, task.scratch);
        }
      }
      multiply(task, {.first = operands.data, .step = operands.pitch}, rows, group, quants);
    }
  }

  const DynamicQuantParams* stage_by_row(Rows input, Rows operands, int64_t count, Scratch& scratch) const {
    const std::span<DynamicQuantParams> quants = scratch.take<DynamicQuantParams>(count);
    // With three separate passes, the long dependency chains of different rows overlap.
    const std::span<float> bounds = scratch.take<float>(2 * count);
    std::ranges::fill(bounds, 0);
    for (int64_t row = 0; row < count; ++row) {
      gemm_.isa().vector->min_max(from(input, row), {1, geometry_.inputs}, &bounds[2 * row], &bounds[2 * row + 1]);
    }
    for (int64_t row = 0; row < count; ++row) quants[row] = gemm_.dynamic_quant(bounds[2 * row], bounds[2 * row + 1]);
    for (int64_t row = 0; row < count; ++row) {
      gemm_.stage(from(input, row), from(operands, row), {1, geometry_.inputs}, quants[row], scratch);
    }
    return quants.data();
  }

  /// `pixels` are counted within the image, and lie in `part`, whose windows are staged.
  void compute_im2col(const Task& task, int64_t image, Block part, Interval pixels,
                      const DynamicQuantParams& quant) const {
    const Interval lines = part.rows;
    // A filter of one row needs none of the lines that its stride skips.
    const int64_t skip = filter_height == 1 ? window_y.stride : 1;
    const int64_t lines_per_output = window_y.stride / skip;
    const ptrdiff_t step = geometry_.window.x.stride * geometry_.inputs * gemm_.operand_size();
    const ptrdiff_t line_step = lines_per_output * im2col_.line_size(gemm_);
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      const Scratch::Frame frame(task.scratch);
      const std::byte* staged =
          geometry_.im2col(part.columns)
              .stage(gemm_, from(task.input, source.pixel(image, 0), group * geometry_.inputs * input_size_), source,
                     window_y.source(lines.begin), (lines.size() - 1) * lines_per_output + window_y.span(filter_height),
                     skip, quant, task.scratch);
      for_each_piece(pixels, block_rows_, row_block(), [&](Interval rows) {
        const int64_t x = rows.begin % target.width;
        const Windows windows{
            staged + (rows.begin / target.width - lines.begin) * line_step + (x - part.columns.begin) * step, step,
            line_step - target.width * step, target.width, x};
        multiply(task, windows, {target.pixel(image, 0) + rows.begin, target.pixel(image, 0) + rows.end}, group,
                 &quant);
      });
    }
  }

  void multiply(const Task& task, Windows windows, Interval rows, int64_t group,
                const DynamicQuantParams* quants) const {
    const int64_t column = group * geometry_.outputs;
    windows.segments = segments_.data();
    // A thread that has only some of the panels is unlikely to start on the next layer's first.
    const std::span<const std::byte> upcoming =
        next_weights.first.first(task.panels.size() == gemm_.panel_count() ? next_weights.first.size() : 0);
    gemm_.multiply(packed_.get() + group * gemm_.packed_size(),
                   {.windows = windows,
                    .extent = {rows.size()},
                    .output = from(task.output, rows.begin, column * output_size_),
                    .epilogue = epilogue_.float_params(task.context, rows.begin, column),
                    .quant = epilogue_.output_quant(),
                    .dynamic = quants,
                    .dynamic_step = per_row_quant_ ? 1 : 0,
                    .upcoming = upcoming.data(),
                    .upcoming_end = upcoming.data() + upcoming.size()},
                   task.panels, task.scratch);
    if (group + 1 < geometry_.groups) return;
    epilogue_.apply(task.context, task.output,
                    {rows, group == 0 ? gemm_.columns_of(task.panels) : Interval{0, column + geometry_.outputs}});
  }

  Geometry geometry_;
  ImplicitIm2col im2col_;
  Gemm gemm_;
  ptrdiff_t input_size_;
  ptrdiff_t output_size_;
  bool per_row_quant_;
  bool per_image_quant_;
  Epilogue epilogue_;
  PackedWeights packed_;
  std::vector<ptrdiff_t> segments_;
  int64_t block_rows_ = 0;
};

/// Null unless the node is a dense convolution or a product with one matrix.
std::optional<Geometry> geometry_of(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (node.as<MatMul>() == nullptr && (conv == nullptr || conv->depthwise)) return std::nullopt;
  const Shape& input = graph[node.inputs[0]].shape;
  const Shape& filter = graph[node.inputs[1]].shape;
  const Shape& output = graph[node.output()].shape;
  if (conv == nullptr) {
    if (filter.elements() != input.back() * output.back() || filter.rank() > input.rank()) return std::nullopt;
    return Geometry{.inputs = input.back(), .outputs = output.back()};
  }
  const int64_t groups = input[3] / filter[3];
  const Geometry geometry{conv->window_for(input, filter), filter[1], filter[2], groups, filter[3], output[3] / groups};
  return geometry.im2col({0, output[2]}).fits(geometry.window.y.span(filter[1])) ? std::optional(geometry)
                                                                                 : std::nullopt;
}

}  // namespace

bool suits_gemm(const Graph& graph, const Node& node) { return geometry_of(graph, node).has_value(); }

std::unique_ptr<Step> make_conv(Fusion& fusion) {
  const std::optional<Geometry> found = geometry_of(fusion.graph(), fusion.node());
  const std::optional<LayerWeights> weights = found ? find_layer_weights(fusion) : std::nullopt;
  if (!found || !weights) return nullptr;
  const Geometry& geometry = *found;
  const Shape& filter = fusion.input(1).shape;
  const int64_t outputs = fusion.output().shape.back();
  if (!weights->types.is_supported(filter.elements() / outputs, weights->matrix.bias, outputs)) return nullptr;
  const GemmShape shape{row_count(fusion.output()),
                        geometry.outputs,
                        geometry.runs(),
                        geometry.taps_per_run() * geometry.inputs,
                        fusion.node().as<MatMul>() != nullptr,
                        fusion.model_weights()};
  Gemm gemm = plan_gemm(fusion.isa().for_type(fusion.output().dtype()), weights->types, shape,
                        geometry.groups == 1 ? &weights->matrix : nullptr);
  if (geometry.is_pointwise() && geometry.groups == 1) {
    if (std::unique_ptr<Step> step = make_gemv(fusion, gemm, weights->matrix)) return step;
  }
  return std::make_unique<ConvStep>(fusion, geometry, std::move(gemm), weights->matrix);
}

}  // namespace junco::cpu
