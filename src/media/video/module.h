#pragma once

#include "junco/media.h"

namespace junco::media {

std::unique_ptr<VideoReader> open_video_reader(const std::string& source, int64_t pixel_limit);
std::unique_ptr<VideoWriter> open_video_writer(const std::filesystem::path& path, double frame_rate);

/// What the module exports, as `junco_video_module`.
struct VideoModule {
  decltype(&open_video_reader) open_reader;
  decltype(&open_video_writer) open_writer;
};

}  // namespace junco::media
