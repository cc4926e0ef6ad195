// Ops that move elements or change shapes.

#include "formats/tflite/operator_reader.h"
#include "ops/concat.h"
#include "ops/gather.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/transpose.h"

namespace junco::tflite {

void read_movement(OperatorReader& in, Code code) {
  switch (code) {
    case Code::RESHAPE: return in.use(ReshapeTo(copy_of<int64_t>(in.options<fb::ReshapeOptions>().new_shape())));
    case Code::SQUEEZE: return in.use(Squeeze(copy_of<int64_t>(in.options<fb::SqueezeOptions>().squeeze_dims())));
    case Code::EXPAND_DIMS: return in.use(ExpandDims());
    case Code::SHAPE: return in.use(ShapeOf());
    case Code::DENSIFY: return in.use(Identity());  // Sparse constants are dense once imported.
    case Code::TRANSPOSE: return in.use(TransposeTo());
    case Code::DEPTH_TO_SPACE: return in.use(ShuffleBlocks(true, in.options<fb::DepthToSpaceOptions>().block_size()));
    case Code::SPACE_TO_DEPTH: return in.use(ShuffleBlocks(false, in.options<fb::SpaceToDepthOptions>().block_size()));
    case Code::SLICE: return in.use(SliceBox());
    case Code::STRIDED_SLICE: {
      const auto& slice = in.options<fb::StridedSliceOptions>();
      const auto bits = [](int32_t mask) { return static_cast<uint32_t>(mask); };
      return in.use(StridedSlice({bits(slice.begin_mask()), bits(slice.end_mask()), bits(slice.ellipsis_mask()),
                                  bits(slice.new_axis_mask()), bits(slice.shrink_axis_mask())},
                                 slice.offset()));
    }
    case Code::SPLIT: in.reorder_inputs({1, 0}); return in.use(Split());
    case Code::SPLIT_V: in.reorder_inputs({0, 2, 1}); return in.use(Split());
    case Code::UNPACK: return in.use(Unpack(in.options<fb::UnpackOptions>().axis()));
    case Code::CONCATENATION: return in.use(Join(in.options<fb::ConcatenationOptions>().axis(), false));
    case Code::PACK: return in.use(Join(in.options<fb::PackOptions>().axis(), true));
    case Code::PAD:
    case Code::PADV2: return in.use(PadBy(PadMode::constant));
    case Code::MIRROR_PAD:
      return in.use(PadBy(in.options<fb::MirrorPadOptions>().mode() == fb::MirrorPadMode::REFLECT
                              ? PadMode::reflect
                              : PadMode::symmetric));
    case Code::GATHER:
      return in.use(Gather(in.options<fb::GatherOptions>().axis(), in.options<fb::GatherOptions>().batch_dims()));
    case Code::GATHER_ND: return in.use(GatherNd());
    default: return;
  }
}

}  // namespace junco::tflite
