#include "media/video/ffmpeg.h"

#include <mutex>

#include "base/fail.h"
#include "media/video/module.h"

extern "C" JUNCO_API const junco::media::VideoModule junco_video_module{junco::media::open_video_reader,
                                                                        junco::media::open_video_writer};

namespace junco::media {

void start_ffmpeg() {
  static std::once_flag once;
  std::call_once(once, [] {
    // The level is the whole process's; one that the application has chosen stays.
    if (av_log_get_level() == AV_LOG_INFO) av_log_set_level(AV_LOG_QUIET);
    avdevice_register_all();
  });
}

int checked(int status, const std::string& what) {
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  av_strerror(status, cause.data(), cause.size());
  fail(ErrorCategory::io, "{}: {}", what, cause.data());
}

OwnedFrame Scaler::convert(const AVFrame& source, AVPixelFormat format, int width, int height) {
  context_.reset(sws_getCachedContext(context_.release(), source.width, source.height,
                                      static_cast<AVPixelFormat>(source.format), width, height, format, SWS_BILINEAR,
                                      nullptr, nullptr, nullptr));
  if (!context_) fail(ErrorCategory::unsupported, "FFmpeg cannot convert frames of pixel format {}", source.format);
  if (source.colorspace == AVCOL_SPC_BT709) {
    const int* colors = sws_getCoefficients(SWS_CS_ITU709);
    constexpr int unchanged = 1 << 16;
    sws_setColorspaceDetails(context_.get(), colors, source.color_range == AVCOL_RANGE_JPEG ? 1 : 0, colors, 1, 0,
                             unchanged, unchanged);
  }
  OwnedFrame target(allocated(av_frame_alloc()));
  target->format = format;
  target->width = width;
  target->height = height;
  checked(av_frame_get_buffer(target.get(), 0), "cannot hold a frame");
  checked(sws_scale(context_.get(), source.data, source.linesize, 0, source.height, target->data, target->linesize),
          "cannot convert a frame");
  return target;
}

}  // namespace junco::media
