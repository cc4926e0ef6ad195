#pragma once

// Recognises outputs that are spatial maps of the input, and works out what one holds.

#include "vision/decoders/scores.h"
#include "vision/graph_tracer.h"

namespace junco::vision {

/// The mask has one byte for each pixel.
constexpr int max_segment_classes = 256;

struct SpatialMap {
  int64_t cells() const { return int64_t{size.width} * size.height; }
  int64_t index(int64_t cell, int64_t channel) const {
    return channels_first ? channel * cells() + cell : cell * channels + channel;
  }

  Size size;
  int64_t channels = 1;
  bool channels_first = false;
};

std::optional<SpatialMap> spatial_map_of(const TensorInfo& info, const ImageInput& input);

/// Whether it has few cells, each of many pixels. DeepLab's coarse scores, on the corners of its cells, do not count.
bool is_coarse(const SpatialMap& map, Size input);

/// For each of its anchors, YOLO's grid has a box's four offsets, a logit of objectness, and classes.
bool looks_like_yolo_grid(const SpatialMap& map, std::span<const float> probed);

/// The first three are segmentations.
enum class MapKind { scores, classes, mask, depth, picture, heat_maps, other };

struct MapContents {
  MapKind kind = MapKind::scores;
  ScoreEncoding encoding = {};
  std::string problem = {};  ///< Why it is no segmentation, to follow the model's name; empty if it is one.
};

/// For an output that `spatial_map_of` accepts.
MapContents analyze_map(const TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes, size_t position);

}  // namespace junco::vision
