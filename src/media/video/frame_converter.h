#pragma once

#include "junco/image.h"
#include "media/video/compatibility.h"
#include "media/video/module.h"

namespace junco::media {

/// Converts decoded frames to what a player shows on an sRGB screen. Common formats pass through without a copy.
class FrameConverter {
 public:
  FrameConverter(int64_t pixel_limit, ColorConverter colors) : pixel_limit_(pixel_limit), colors_(colors) {}

  Image convert(OwnedFrame frame, const AVStream& stream);

 private:
  OwnedFrame filtered(OwnedFrame frame, const std::string& filters);
  OwnedFrame flattened(const AVFrame& rgba, const AVStream& stream);
  void update_orientation(const AVFrame& frame, const AVStream& stream);

  int64_t pixel_limit_;
  ColorConverter colors_;
  std::optional<DisplayMatrix> orientation_;
  std::optional<int> background_;  // Chosen once, so that it does not flicker.
  std::string description_;        // The filters in `graph_`.
  Owned<AVFilterGraph, avfilter_graph_free> graph_;
};

}  // namespace junco::media
