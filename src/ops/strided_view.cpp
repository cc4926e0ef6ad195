#include "ops/strided_view.h"

#include <algorithm>
#include <utility>

namespace junco {
namespace {

using ViewAxis = StridedView::Axis;

/// Appends an outer axis, or merges it into the last one if it continues that.
void append_axis(std::vector<ViewAxis>& axes, ViewAxis axis) {
  if (axis.size == 1) return;
  if (!axes.empty() && axis.stride == axes.back().size * axes.back().stride) {
    axes.back().size *= axis.size;
  } else {
    axes.push_back(axis);
  }
}

/// Translates steps in a dense tensor to steps in its source. That is linear only while no index runs past the end of
/// its axis and carries into the next, so this keeps count of the room that is left along each.
class StepTranslator {
 public:
  StepTranslator(const Shape& shape, const Strides& strides) {
    for (int axis = shape.rank() - 1; axis >= 0; --axis) append_axis(axes_, {shape[axis], strides[axis]});
    for (size_t i = 0; i < axes_.size(); ++i) room_[i] = axes_[i].size - 1;
  }

  int64_t translate_offset(int64_t offset) {
    int64_t translated = 0;
    for (size_t i = 0; i < axes_.size(); offset /= axes_[i++].size) {
      room_[i] -= offset % axes_[i].size;
      translated += offset % axes_[i].size * axes_[i].stride;
    }
    return translated;
  }

  /// Appends the translation of `steps`, in one piece for each axis that they cross. Returns false if there is none.
  bool translate(ViewAxis steps, std::vector<ViewAxis>& pieces) {
    if (steps.stride == 0) append_axis(pieces, {std::exchange(steps.size, 1), 0});
    for (size_t i = 0; i < axes_.size() && steps.size > 1; ++i) {
      const ViewAxis& axis = axes_[i];
      if (steps.stride < axis.size) {
        const int64_t count = std::min(steps.size, (axis.size - 1) / steps.stride + 1);
        room_[i] -= (count - 1) * steps.stride;
        if (room_[i] < 0 || steps.size % count != 0 || axis.stride < 0) return false;
        append_axis(pieces, {count, steps.stride * axis.stride});
        steps = {steps.size / count, steps.stride * count};
      }
      if (steps.size > 1 && steps.stride % axis.size != 0) return false;
      steps.stride /= axis.size;
    }
    return steps.size == 1;
  }

 private:
  std::vector<ViewAxis> axes_;  // Innermost first.
  Strides room_{};
};

}  // namespace

StridedView StridedView::of_rows(const Shape& shape) {
  StridedView view{.items = {}, .rows = {}, .columns = {shape.back(), 1}};
  append_axis(view.items, {shape.product(0, shape.rank() - 1), shape.back()});
  return view;
}

std::optional<StridedView> StridedView::through(const Shape& shape, const Strides& strides, int64_t first) const {
  StepTranslator translator(shape, strides);
  StridedView view{first + translator.translate_offset(offset), {}, rows, columns};
  for (const Axis& axis : items) {
    if (!translator.translate(axis, view.items)) return std::nullopt;
  }
  for (Axis* axis : {&view.rows, &view.columns}) {
    std::vector<Axis> pieces;
    if (!translator.translate(*axis, pieces) || pieces.size() > 1) return std::nullopt;
    if (!pieces.empty()) *axis = pieces[0];
  }
  return view;
}

int64_t StridedView::item_count() const {
  int64_t count = 1;
  for (const Axis& axis : items) count *= axis.size;
  return count;
}

void StridedView::locate(float* data, int64_t first, std::span<float*> addresses) const {
  const Axis inner = items.empty() ? Axis{} : items[0];
  // Divisions are slow, so they are done once for each run along the innermost axis.
  for (int64_t done = 0; done < std::ssize(addresses);) {
    float* start = data + offset;
    for (int64_t rest = first + done; const Axis& axis : items) {
      start += rest % axis.size * axis.stride;
      rest /= axis.size;
    }
    const int64_t count = std::min(inner.size - (first + done) % inner.size, std::ssize(addresses) - done);
    for (int64_t i = 0; i < count; ++i) addresses[done++] = start + i * inner.stride;
  }
}

}  // namespace junco
