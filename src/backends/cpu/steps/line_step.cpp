#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {

LineStep::LineStep(const Fusion& fusion, const char* name)
    : source(ImageLayout::of(fusion.input(0))), target(ImageLayout::of(fusion.output())) {
  inputs = {fusion.node().inputs[0]};
  accepts_strided_rows = true;
  kernel = name;
}

void LineStep::slide(const Window& window, int64_t height, int64_t width) {
  window_y = window.y;
  window_x = window.x;
  filter_height = height;
  filter_width = width;
  is_signal = source.height == 1 && target.height == 1 && height == 1 && window.y.before == 0;
}

LineGeometry LineStep::by_line() const {
  if (!is_signal) return {source, target, window_y, filter_height};
  const auto upright = [](const ImageLayout& row) { return ImageLayout{row.images, row.width, 1, row.pixel_size}; };
  return {upright(source), upright(target), window_x, filter_width};
}

Block LineStep::block_read(Block part) const {
  if (is_signal) return {part.rows, by_line().lines_read(part.columns)};
  return {by_line().lines_read(part.rows), {0, source.width}};
}

void LineStep::run(const StepContext& context) const {
  const int64_t height = by_line().target.height;
  parallel_for(context, target.images * height, cycles, [&](Interval all_lines, Scratch& scratch) {
    for_each_group(all_lines, height, [&](int64_t image, Interval lines) {
      compute_lines(context, rows_of(context, inputs[0]), rows_of(context, outputs[0]), image, lines, scratch);
    });
  });
}

void LineStep::compute_lines(const StepContext& context, Rows input, Rows output, int64_t image, Interval lines,
                             Scratch& scratch) const {
  if (!is_signal) return compute(context, input, output, image, {lines, {0, target.width}}, scratch);
  compute(context, input, output, image, {{0, 1}, lines}, scratch);
}

}  // namespace junco::cpu
