#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavdevice/avdevice.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <string>

namespace junco::media {

template <typename T, void (*Free)(T**)>
struct FreeThrough {
  void operator()(T* held) const { Free(&held); }
};

/// FFmpeg frees most things through a pointer to their pointer.
template <typename T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, FreeThrough<T, Free>>;

using OwnedCodec = Owned<AVCodecContext, avcodec_free_context>;
using OwnedFrame = Owned<AVFrame, av_frame_free>;
using OwnedPacket = Owned<AVPacket, av_packet_free>;

template <typename T>
T* allocated(T* made) {
  if (made == nullptr) throw std::bad_alloc();
  return made;
}

/// Silences FFmpeg and registers its cameras.
void start_ffmpeg();

/// Throws an `io` error for a negative status: "`what`: FFmpeg's cause".
int checked(int status, const std::string& what);

/// Changes the format and the size of frames.
class Scaler {
 public:
  OwnedFrame convert(const AVFrame& source, AVPixelFormat format, int width, int height);

 private:
  std::unique_ptr<SwsContext, void (*)(SwsContext*)> context_{nullptr, sws_freeContext};
};

}  // namespace junco::media
