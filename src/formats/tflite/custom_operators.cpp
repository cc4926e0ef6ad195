#include "formats/tflite/custom_operators.h"

#include <flatbuffers/flexbuffers.h>

#include <array>
#include <cstring>

#include "base/fail.h"
#include "ops/conv.h"
#include "ops/detection.h"
#include "ops/posenet.h"

namespace junco::tflite {
namespace {

flexbuffers::Map map_of(std::span<const uint8_t> options) {
  std::vector<uint8_t> visited;
  require(flexbuffers::VerifyBuffer(options.data(), options.size(), &visited), "its options are damaged");
  return flexbuffers::GetRoot(options.data(), options.size()).AsMap();
}

PosenetDecoder read_posenet(const flexbuffers::Map& map) {
  return PosenetDecoder({.max_poses = map["max_detections"].AsInt32(),
                         .stride = map["stride"].AsInt32(),
                         .score_threshold = map["score_threshold"].AsFloat(),
                         .radius = map["nms_radius"].AsFloat()});
}

DetectionPostProcess read_detection(const flexbuffers::Map& map) {
  DetectionPostProcess::Settings settings{
      .classes = map["num_classes"].AsInt32(),
      .max_detections = map["max_detections"].AsInt32(),
      .classes_per_detection = map["max_classes_per_detection"].AsInt32(),
      .suppress_per_class = map["use_regular_nms"].AsBool(),
      .score_threshold = map["nms_score_threshold"].AsFloat(),
      .overlap_threshold = map["nms_iou_threshold"].AsFloat(),
      .y_scale = map["y_scale"].AsFloat(),
      .x_scale = map["x_scale"].AsFloat(),
      .height_scale = map["h_scale"].AsFloat(),
      .width_scale = map["w_scale"].AsFloat(),
  };
  if (const auto limit = map["detections_per_class"]; !limit.IsNull()) settings.detections_per_class = limit.AsInt32();
  return DetectionPostProcess(settings);
}

/// MediaPipe stores a C struct: padding (1 for "same"), the stride along x, and the stride along y.
PaddedTransposeConv read_transpose_conv(std::span<const uint8_t> options) {
  std::array<int32_t, 3> fields{};
  require(options.size() >= sizeof fields, "its options are too short");
  std::memcpy(fields.data(), options.data(), sizeof fields);
  return {{{.stride = fields[2]}, {.stride = fields[1]}}, fields[0] == 1 ? Padding::same : Padding::valid};
}

}  // namespace

std::shared_ptr<const Op> import_custom_operator(std::string_view name, std::span<const uint8_t> options) {
  if (name == "TFLite_Detection_PostProcess")
    return std::make_shared<DetectionPostProcess>(read_detection(map_of(options)));
  if (name == "PosenetDecoderOp") return std::make_shared<PosenetDecoder>(read_posenet(map_of(options)));
  if (name == "Convolution2DTransposeBias") return std::make_shared<PaddedTransposeConv>(read_transpose_conv(options));
  return nullptr;
}

}  // namespace junco::tflite
