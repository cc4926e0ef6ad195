#include "media/video/ffmpeg.h"

#include <mutex>

#include "base/fail.h"
#include "media/video/module.h"

extern "C" JUNCO_API const junco::media::VideoModule JUNCO_VIDEO_MODULE{
    junco::media::open_video_reader, junco::media::open_video_writer, junco::media::open_audio_reader,
    junco::media::resample_audio};

namespace junco::media {

void start_ffmpeg() {
  static std::once_flag once;
  std::call_once(once, [] {
    // The log level is process-wide, so keep one that the application has set.
    if (av_log_get_level() == AV_LOG_INFO) av_log_set_level(AV_LOG_QUIET);
    avdevice_register_all();
  });
}

void free_custom_io(AVIOContext** io) {
  av_free((*io)->buffer);
  avio_context_free(io);
}

FfmpegOptions::FfmpegOptions(const std::string& pairs) {
  checked(av_dict_parse_string(&dictionary_, pairs.c_str(), "=", ",", 0), "cannot set FFmpeg's options");
}

void OwnerProcess::require(const std::string& name) const {
  if (!is_current()) fail(ErrorCategory::invalid_state, "{} was opened before a fork; open it in this process", name);
}

std::string cause_of(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  av_strerror(status, cause.data(), cause.size());
  return cause.data();
}

void checked(int64_t status, const std::string& what) {
  if (status < 0) fail(ErrorCategory::io, "{}: {}", what, cause_of(static_cast<int>(status)));
}

OwnedFrame allocate_frame(AVPixelFormat format, int width, int height) {
  OwnedFrame frame(allocated(av_frame_alloc()));
  frame->format = format;
  frame->width = width;
  frame->height = height;
  checked(av_frame_get_buffer(frame.get(), 0), "cannot allocate a frame");
  return frame;
}

}  // namespace junco::media
