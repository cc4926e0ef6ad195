// Steps that only copy data. Where the memory plan grants their aliases, they become views and are dropped.

#include <cstring>

#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/strided_copy.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/update_slice.h"

namespace junco::cpu {
namespace {

class MovementStep : public Step {
 protected:
  MovementStep(const Fusion& fusion, const char* name)
      : kernels_(*fusion.isa().vector),
        input_(fusion.input(0).shape),
        output_(fusion.output().shape),
        size_(element_size(fusion.output())) {
    kernel = name;
    accepts_strided_rows = true;
    inputs = {fusion.node().inputs[0]};
  }

  Strided source(const StepContext& context) const { return Strided::of(context.views[inputs[0]], input_, size_); }
  Strided target(const StepContext& context) const { return Strided::of(context.views[outputs[0]], output_, size_); }

  void copy(const StepContext& context, const Strided& input, const Strided& output, const Shape& box) const {
    strided_copy(context, kernels_, input, output, box, size_);
  }

  /// Proposes `part` as a view of `whole`, in which it starts at `first` along `axis` and spans the other axes.
  bool offer_alias(const Fusion& fusion, ValueId part, ValueId whole, int axis, int64_t first) {
    const Shape& sizes = fusion[whole].shape;
    const ptrdiff_t offset = first * sizes.product(axis + 1, sizes.rank()) * size_;
    if (sizes.product(0, axis) == 1) {
      aliases.push_back({part, whole, Alias::Kind::contiguous, offset});
    } else if (axis == sizes.rank() - 1 && row_size(fusion[part]) >= min_aliased_row) {
      aliases.push_back({part, whole, Alias::Kind::columns, offset});
    } else {
      return false;
    }
    return true;
  }

  // Kernels merge contiguous rows into one. For rows shorter than this, losing that costs more than a copy.
  static constexpr ptrdiff_t min_aliased_row = 32;

  const VectorKernels& kernels_;
  Shape input_;
  Shape output_;
  ptrdiff_t size_;
};

class ReshapeStep final : public MovementStep {
 public:
  explicit ReshapeStep(const Fusion& fusion) : MovementStep(fusion, "copy") {
    accepts_strided_rows = input_.back() == output_.back();
    aliases = {{fusion.node().output(), inputs[0]}};
  }

  void run(const StepContext& context) const override {
    View input = context.views[inputs[0]];
    if (!accepts_strided_rows) input.pitch = output_.back() * size_;
    copy(context, Strided::of(input, output_, size_), target(context), output_);
  }
};

class RearrangementStep final : public MovementStep {
 public:
  explicit RearrangementStep(const Fusion& fusion)
      : MovementStep(fusion, "copy"), op_(std::static_pointer_cast<const StridedCopy>(fusion.node().op)) {
    const auto* slice = fusion.node().as<Slice>();
    if (slice == nullptr) kernel = "transpose";
    for (int axis = 0; slice != nullptr && aliases.empty() && axis < input_.rank(); ++axis) {
      if (slice->cuts_only(axis, input_))
        offer_alias(fusion, fusion.node().output(), inputs[0], axis, slice->begin[axis]);
    }
  }

  void run(const StepContext& context) const override {
    const Strided whole = source(context);
    const StridedCopy::Source picked = op_->source(whole.strides);
    copy(context, {whole.data + picked.first, picked.strides}, target(context), output_);
  }

 private:
  std::shared_ptr<const StridedCopy> op_;
};

class ConcatStep final : public MovementStep {
 public:
  ConcatStep(const Fusion& fusion, int axis) : MovementStep(fusion, "concat"), axis_(axis) {
    inputs = fusion.node().inputs;
    int64_t first = 0;
    for (const ValueId part : inputs) {
      // An empty alias is never granted, which keeps the step for the part that must be copied.
      if (!offer_alias(fusion, part, fusion.node().output(), axis, first)) aliases.emplace_back();
      first += lengths_.emplace_back(fusion[part].shape[axis]);
    }
  }

  void run(const StepContext& context) const override {
    Strided place = target(context);
    Shape box = output_;
    for (size_t part = 0; part < inputs.size(); ++part) {
      box[axis_] = lengths_[part];
      const View& view = context.views[inputs[part]];
      if (view.data != place.data) copy(context, Strided::of(view, box, size_), place, box);
      place.data += lengths_[part] * place.strides[axis_];
    }
  }

 private:
  int axis_;
  std::vector<int64_t> lengths_;
};

class PadStep final : public MovementStep {
 public:
  PadStep(const Fusion& fusion, const Pad& pad)
      : MovementStep(fusion, "pad"), pad_(pad), filler_(row_size(fusion.output())) {
    const std::array<int64_t, 2> zero{fusion.output().type.quantization.zero_point()};
    const void* value = fusion.constant(1) != nullptr ? static_cast<const void*>(fusion.constant(1)) : zero.data();
    for (int64_t i = 0; i < output_.back(); ++i) std::memcpy(&filler_[i * size_], value, size_);
  }

  /// Copies the input, and then pads what is there so far along each axis, from the last to the first.
  void run(const StepContext& context) const override {
    Strided done = target(context);
    Shape box = input_;
    for (int axis = 0; axis < box.rank(); ++axis) done.data += pad_.before[axis] * done.strides[axis];
    copy(context, source(context), done, box);
    for (int axis = box.rank() - 1; axis >= 0; --axis) {
      done.data -= pad_.before[axis] * done.strides[axis];
      fill_border(context, done, box, axis, {0, pad_.before[axis]});
      fill_border(context, done, box, axis, {output_[axis] - pad_.after[axis], output_[axis]});
      box[axis] = output_[axis];
    }
  }

 private:
  void fill_border(const StepContext& context, const Strided& done, Shape box, int axis, Interval border) const {
    if (border.size() == 0) return;
    box[axis] = border.size();
    Strided values{filler_.data()};
    values.strides[box.rank() - 1] = size_;
    if (pad_.mode != PadMode::constant) {
      values = done;
      values.data += (pad_.before[axis] + pad_.source(axis, border.begin, input_[axis])) * done.strides[axis];
      values.strides[axis] *= -1;
    }
    copy(context, values, {done.data + border.begin * done.strides[axis], done.strides}, box);
  }

  Pad pad_;
  Buffer<std::byte> filler_;  // One row of the padding value.
};

/// Writes only the update if the output is in the input's memory, as a KV cache is.
class UpdateSliceStep final : public MovementStep {
 public:
  UpdateSliceStep(const Fusion& fusion, UpdateSlice op)
      : MovementStep(fusion, "update slice"), op_(std::move(op)), update_(fusion.input(1).shape) {
    accepts_strided_rows = false;
    updates_in_place = true;
    inputs.push_back(fusion.node().inputs[1]);
    if (fusion.node().input(2) == no_value) return;
    inputs.push_back(fusion.node().inputs[2]);
    start_ = {{fusion.input(2).dtype()}, fusion.input(2).shape};
  }

  void run(const StepContext& context) const override {
    Strided place = target(context);
    if (context.views[inputs[0]].data != place.data) copy(context, source(context), place, output_);
    const Scratch::Frame frame(context.pool.scratch());
    const TensorRef start = inputs.size() > 2 ? TensorRef{&start_, context.views[inputs[2]].data} : TensorRef{};
    place.data += op_.locate(output_, update_, start, place.strides, context.pool.scratch());
    copy(context, Strided::of(context.views[inputs[1]], update_, size_), place, update_);
  }

  void list_parameters(CacheLines& lines) const override { lines.add_object(*this); }

 private:
  UpdateSlice op_;
  Shape update_;
  Value start_;
};

}  // namespace

std::unique_ptr<Step> make_movement(Fusion& fusion) {
  const Node& node = fusion.node();
  if (node.as<Reshape>() != nullptr) return std::make_unique<ReshapeStep>(fusion);
  if (node.as<StridedCopy>() != nullptr) return std::make_unique<RearrangementStep>(fusion);
  if (const auto* concat = node.as<Concat>()) return std::make_unique<ConcatStep>(fusion, concat->axis);
  if (const auto* update = node.as<UpdateSlice>()) return std::make_unique<UpdateSliceStep>(fusion, *update);
  const auto* pad = node.as<Pad>();
  return pad != nullptr && fusion.is_absent_or_constant(1) ? std::make_unique<PadStep>(fusion, *pad) : nullptr;
}

}  // namespace junco::cpu
