#include <cstring>

#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {
namespace {

// Smaller tensors gain little from tiling, since most of one stays in the L2 cache anyway. These limits are constants
// so that a model compiles to the same steps on every machine.
constexpr int64_t min_tiled_bytes = 768 << 10;
constexpr int64_t max_halo_bytes = 128 << 10;

// Threads split a chain by lines, so a short image would load them unevenly.
constexpr int64_t min_paired_lines = 12;
constexpr int64_t min_paired_bytes = 16 << 10;

// Each task recomputes the halo above its first strip, and the halo grows with the length of the chain.
constexpr size_t max_stages = 4;

using Stages = std::vector<std::unique_ptr<LineStep>>;

/// Long rows start at a cache line, so that no vector straddles two. Short ones stay dense, to be processed as one.
ptrdiff_t pitch_of(const ImageLayout& layout) {
  return layout.pixel_size > 8 * max_simd_bytes ? round_up(layout.pixel_size, max_simd_bytes) : layout.pixel_size;
}

class TiledStep final : public Step {
 public:
  explicit TiledStep(Stages stages) : stages_(std::move(stages)) {
    const LineStep& last = *stages_.back();
    accepts_strided_rows = true;
    outputs = last.outputs;
    shape = last.shape;
    next_weights = last.next_weights;
    for (const auto& stage : stages_) {
      inputs.insert(inputs.end(), stage->inputs.begin() + (stage == stages_.front() ? 0 : 1), stage->inputs.end());
      origins.insert(origins.end(), stage->origins.begin(), stage->origins.end());
      kernel += (kernel.empty() ? "tiled: " : ", ") + stage->kernel;
      macs += stage->macs;
      cycles += stage->cycles;
    }
    int64_t bytes_per_line = 0;
    int64_t lines_per_line = 1;
    for (size_t index = stages_.size(); index-- > 0;) {
      const LineGeometry stage = stages_[index]->by_line();
      if (index + 1 < stages_.size()) bytes_per_line += lines_per_line * stage.target.line_size();
      min_lines_ = std::max(min_lines_, divide_up(stages_[index]->min_pixels, lines_per_line * stage.target.width));
      lines_per_line = std::min(lines_per_line * stage.window.stride, stage.source.height);
    }
    strip_height_ = std::min(std::max(min_lines_, cache_budget().l2 / bytes_per_line), last.by_line().target.height);
  }

  void run(const StepContext& context) const override {
    const ImageLayout target = stages_.back()->by_line().target;
    const int64_t total = target.images * target.height;
    // Each split costs a halo that is computed twice, so a single short image is split only once for each thread.
    const int64_t units = most_tasks(context, total, target.images > 1 || total > 128 ? min_lines_ : total);
    const int64_t tasks = context.pool.task_count(std::min(units, total), cycles);
    context.pool.run(tasks, [&](int64_t task, Scratch& scratch) {
      for_each_group(split_range(total, tasks, task), target.height,
                     [&](int64_t image, Interval lines) { run_lines(context, image, lines, scratch); });
    });
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    lines.add_elements(stages_);
    for (const auto& stage : stages_) stage->list_parameters(lines);
  }

 private:
  /// The lines of one stage's output that are currently in scratch memory.
  struct LineBuffer {
    std::byte* data = nullptr;
    Interval lines;
  };

  void run_lines(const StepContext& context, int64_t image, Interval lines, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    std::array<LineBuffer, max_stages> buffers;
    int64_t max_lines = strip_height_;
    for (size_t index = stages_.size() - 1; index > 0; --index) {
      const LineGeometry consumer = stages_[index]->by_line();
      max_lines = std::min((max_lines - 1) * consumer.window.stride + consumer.span(), consumer.source.height);
      buffers[index - 1].data =
          scratch.take<std::byte>(max_lines * consumer.source.width * pitch_of(consumer.source)).data();
    }
    for_each_piece(lines, strip_height_, 1, [&](Interval strip) {
      produce(context, stages_.size() - 1, rows_of(context, outputs[0]), image, strip, buffers, scratch);
    });
  }

  /// Computes `lines` of stage `index`, after the lines of the previous stage that they read.
  void produce(const StepContext& context, size_t index, Rows output, int64_t image, Interval lines,
               std::span<LineBuffer> buffers, Scratch& scratch) const {
    Rows input = rows_of(context, inputs[0]);
    if (index > 0) {
      const LineGeometry stage = stages_[index]->by_line();
      LineBuffer& previous = buffers[index - 1];
      const Interval needed = stage.lines_read(lines);
      const int64_t line_size = stage.source.width * pitch_of(stage.source);
      const int64_t kept = std::max<int64_t>(previous.lines.end - needed.begin, 0);
      if (kept > 0)
        std::memmove(previous.data, previous.data + (needed.begin - previous.lines.begin) * line_size,
                     kept * line_size);
      previous.lines = needed;
      input = from({previous.data, pitch_of(stage.source)}, -stage.source.pixel(image, needed.begin));
      if (kept < needed.size())
        produce(context, index - 1, input, image, {needed.begin + kept, needed.end}, buffers, scratch);
    }
    const Scratch::Frame frame(scratch);
    stages_[index]->compute_lines(context, input, output, image, lines, scratch);
  }

  Stages stages_;
  int64_t min_lines_ = 1;  // Of the last stage, as is the height.
  int64_t strip_height_ = 1;
};

/// Whether the steps are a spatial filter and a pointwise layer, with weights that are small beside the image. Tiling
/// those computes nothing twice and saves the threads a meeting, so it pays even if the tensor fits the cache.
bool is_separable_pair(const LineStep& producer, const LineStep& consumer) {
  const LineGeometry first = producer.by_line();
  const LineGeometry second = consumer.by_line();
  const ImageLayout& layout = first.target;
  const int64_t elements = producer.shape.elements();
  return first.taps > 1 && second.taps == 1 && second.target.pixels() == layout.pixels() &&
         layout.height >= min_paired_lines && layout.pixels() * layout.pixel_size >= min_paired_bytes &&
         (producer.macs + consumer.macs) / layout.pixels() <= 2 * elements;
}

/// Tiling pays if the tensor between the steps is large and the lines under one filter window are not.
bool is_worth_tiling(const LineStep& producer, const LineStep& consumer) {
  const ImageLayout layout = producer.by_line().target;
  const LineGeometry reader = consumer.by_line();
  if (!consumer.reads_in_order || layout != reader.source) return false;
  return is_separable_pair(producer, consumer) || (layout.pixels() * layout.pixel_size >= min_tiled_bytes &&
                                                   (reader.span() - 1) * layout.line_size() <= max_halo_bytes);
}

LineStep* as_stage(const std::unique_ptr<Step>& step) {
  auto* stage = dynamic_cast<LineStep*>(step.get());
  return stage != nullptr && stage->tileable ? stage : nullptr;
}

}  // namespace

void tile_depth_first(Steps& steps, std::span<const int> feeders) {
  // A chain runs where its last step stood. That is safe, as nothing but the chain reads what the others write.
  std::vector<std::vector<int>> chains(steps.size());
  for (int index = 0; index < std::ssize(steps); ++index) {
    const LineStep* consumer = as_stage(steps[index]);
    const int previous = consumer != nullptr ? feeders[index] : -1;
    const LineStep* producer = previous >= 0 ? as_stage(steps[previous]) : nullptr;
    if (producer != nullptr && chains[previous].size() < max_stages && is_worth_tiling(*producer, *consumer)) {
      chains[index] = std::exchange(chains[previous], {});
    }
    chains[index].push_back(index);
  }
  for (const std::vector<int>& chain : chains) {
    if (chain.size() < 2) continue;
    Stages stages;
    for (const int index : chain) stages.emplace_back(static_cast<LineStep*>(steps[index].release()));
    steps[chain.back()] = std::make_unique<TiledStep>(std::move(stages));
  }
  std::erase(steps, nullptr);
}

}  // namespace junco::cpu
