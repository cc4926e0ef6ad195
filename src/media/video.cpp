// FFmpeg takes longer to load than most models take to run, so it is behind a module that is loaded on first use.

#include "base/load_module.h"
#include "media/video/module.h"

namespace junco {
namespace {

const media::VideoModule& video_module() {
  static const auto* const module = static_cast<const media::VideoModule*>(load_module(
      "video", "video needs Junco to be built with FFmpeg, and its libraries (libavdevice59 on Debian 12)"));
  return *module;
}

}  // namespace

std::unique_ptr<VideoReader> VideoReader::open(const std::string& source, int64_t pixel_limit) {
  return video_module().open_reader(source, pixel_limit);
}

std::unique_ptr<VideoWriter> VideoWriter::open(const std::filesystem::path& path, double frame_rate) {
  return video_module().open_writer(path, frame_rate);
}

}  // namespace junco
