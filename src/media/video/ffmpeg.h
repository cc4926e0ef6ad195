#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavdevice/avdevice.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavformat/avformat.h>
#include <libavutil/audio_fifo.h>
#include <libavutil/avstring.h>
#include <libavutil/channel_layout.h>
#include <libavutil/cpu.h>
#include <libavutil/display.h>
#include <libavutil/dovi_meta.h>
#include <libavutil/imgutils.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <memory>
#include <string>

#include "junco/fork.h"

namespace junco::media {

template <typename T, void (*Free)(T**)>
struct FreeThrough {
  void operator()(T* held) const { Free(&held); }
};

/// FFmpeg frees most things through a pointer to their pointer.
template <typename T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, FreeThrough<T, Free>>;

/// For a context from `avio_alloc_context`, with its buffer.
void free_custom_io(AVIOContext** io);

using OwnedCodec = Owned<AVCodecContext, avcodec_free_context>;
using OwnedFrame = Owned<AVFrame, av_frame_free>;
using OwnedInput = Owned<AVFormatContext, avformat_close_input>;
using OwnedIo = Owned<AVIOContext, free_custom_io>;
using OwnedPacket = Owned<AVPacket, av_packet_free>;

constexpr AVRational microseconds{1, AV_TIME_BASE};
constexpr int io_buffer_bytes = 64 << 10;

template <typename T>
T* allocated(T* made) {
  if (made == nullptr) throw std::bad_alloc();
  return made;
}

/// An options dictionary, from "key=value,key=value". Each FFmpeg component takes the keys that it knows.
class FfmpegOptions {
 public:
  explicit FfmpegOptions(const std::string& pairs);
  FfmpegOptions(const FfmpegOptions&) = delete;
  FfmpegOptions& operator=(const FfmpegOptions&) = delete;
  ~FfmpegOptions() { av_dict_free(&dictionary_); }

  AVDictionary** get() { return &dictionary_; }

 private:
  AVDictionary* dictionary_ = nullptr;
};

/// The process that created an object. A forked child lacks the codec's threads and shares the parent's files.
class OwnerProcess {
 public:
  bool is_current() const { return process_id() == process_; }

  /// Throws in a forked child.
  void require(const std::string& name) const;

 private:
  int process_ = process_id();
};

/// Silences FFmpeg and registers its cameras.
void start_ffmpeg();

std::string cause_of(int status);

/// Throws an `io` error for a negative status: "`what`: FFmpeg's cause".
void checked(int64_t status, const std::string& what);

/// `names` are separated by commas.
inline bool is_one_of(const char* name, const char* names) { return av_match_name(name, names) != 0; }

/// An uninitialised frame with FFmpeg's padding and alignment.
OwnedFrame allocate_frame(AVPixelFormat format, int width, int height);

/// Sends a frame to an encoder, or null to drain it, and calls `take` with each packet that comes out.
template <typename Take>
void encode(AVCodecContext& codec, const AVFrame* frame, const std::string& failure, const Take& take) {
  checked(avcodec_send_frame(&codec, frame), failure);
  const OwnedPacket packet(allocated(av_packet_alloc()));
  while (true) {
    const int status = avcodec_receive_packet(&codec, packet.get());
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
    checked(status, failure);
    take(*packet);
  }
}

}  // namespace junco::media
