#include <cmath>

#include "base/fail.h"
#include "media/pending_file.h"
#include "media/video/ffmpeg.h"
#include "media/video/module.h"

namespace junco::media {
namespace {

void close_output(AVFormatContext** output) {
  avio_closep(&(*output)->pb);
  avformat_free_context(*output);
}

class Writer final : public VideoWriter {
 public:
  Writer(const std::filesystem::path& path, double frame_rate)
      : failure_("cannot write " + path.string()), file_(path), rate_(av_d2q(frame_rate, UINT16_MAX)) {
    if (!(frame_rate > 0 && std::isfinite(frame_rate)))
      fail(ErrorCategory::invalid_argument, "the frame rate cannot be {}", frame_rate);
    const AVOutputFormat* format = av_guess_format(nullptr, path.c_str(), nullptr);
    encoder_ =
        format != nullptr && (format->flags & AVFMT_NOFILE) == 0 ? avcodec_find_encoder(format->video_codec) : nullptr;
    if (encoder_ == nullptr)
      fail(ErrorCategory::invalid_argument, "{} is not a name for a video, such as out.mp4", path.string());
    AVFormatContext* output = nullptr;
    check(avformat_alloc_output_context2(&output, format, nullptr, ("file:" + file_.path().string()).c_str()));
    output_.reset(output);
    check(avio_open(&output->pb, output->url, AVIO_FLAG_WRITE));
  }

  void write(const Frame& frame) override {
    const Image& image = frame.image;
    image.check();
    if (image.vulkan || image.format != PixelFormat::rgb || image.rotation != 0 || image.mirrored) {
      fail(ErrorCategory::invalid_argument, "a frame to write must be upright RGB in memory");
    }
    if (!output_) fail(ErrorCategory::invalid_state, "the video is finished");
    if (!codec_) start(image.size);
    // swscale reads past the end of a row, so it gets a copy with FFmpeg's padding.
    const OwnedFrame source(allocated(av_frame_alloc()));
    source->format = AV_PIX_FMT_RGB24;
    source->width = image.size.width;
    source->height = image.size.height;
    check(av_frame_get_buffer(source.get(), 0));
    av_image_copy_plane(source->data[0], source->linesize[0], image.planes[0].bytes.data(),
                        static_cast<int>(image.planes[0].stride), 3 * source->width, source->height);
    const OwnedFrame converted = scaler_.convert(*source, codec_->pix_fmt, codec_->width, codec_->height);
    converted->pts = stamp_ = std::max<int64_t>(stamp_ + 1, std::llrint(frame.seconds * av_q2d(rate_)));
    converted->quality = codec_->global_quality;
    encode(converted.get());
  }

  void finish() override {
    if (!output_) return;
    if (!codec_) fail(ErrorCategory::invalid_argument, "{}: there are no frames", failure_);
    encode(nullptr);
    check(av_write_trailer(output_.get()));
    check(avio_closep(&output_->pb));
    output_.reset();
    file_.commit();
  }

 private:
  void check(int status) const { checked(status, failure_); }

  void start(Size size) {
    OwnedCodec codec(allocated(avcodec_alloc_context3(encoder_)));
    // Chroma at half the resolution needs even sides.
    codec->width = size.width + size.width % 2;
    codec->height = size.height + size.height % 2;
    codec->pix_fmt = encoder_->pix_fmts != nullptr ? encoder_->pix_fmts[0] : AV_PIX_FMT_YUV420P;
    codec->colorspace = AVCOL_SPC_SMPTE170M;
    codec->time_base = av_inv_q(rate_);
    codec->framerate = rate_;
    codec->thread_count = 0;
    if ((output_->oformat->flags & AVFMT_GLOBALHEADER) != 0) codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    // Each encoder takes the settings that it knows. The older ones would default to 200 kbit/s.
    codec->flags |= AV_CODEC_FLAG_QSCALE;
    codec->global_quality = 3 * FF_QP2LAMBDA;
    AVDictionary* options = nullptr;
    const std::unique_ptr<AVDictionary*, void (*)(AVDictionary**)> owner(&options, av_dict_free);
    check(av_dict_parse_string(&options, "preset=veryfast,deadline=realtime,cpu-used=8", "=", ",", 0));
    check(avcodec_open2(codec.get(), encoder_, &options));
    stream_ = allocated(avformat_new_stream(output_.get(), nullptr));
    stream_->time_base = codec->time_base;
    stream_->avg_frame_rate = rate_;
    check(avcodec_parameters_from_context(stream_->codecpar, codec.get()));
    check(avformat_write_header(output_.get(), nullptr));
    codec_ = std::move(codec);
  }

  /// Null drains the encoder.
  void encode(const AVFrame* frame) {
    check(avcodec_send_frame(codec_.get(), frame));
    while (true) {
      const int status = avcodec_receive_packet(codec_.get(), packet_.get());
      if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
      check(status);
      packet_->duration = 1;
      av_packet_rescale_ts(packet_.get(), codec_->time_base, stream_->time_base);
      check(av_interleaved_write_frame(output_.get(), packet_.get()));
    }
  }

  std::string failure_;
  PendingFile file_;
  AVRational rate_;
  const AVCodec* encoder_ = nullptr;
  Owned<AVFormatContext, close_output> output_;
  AVStream* stream_ = nullptr;
  OwnedCodec codec_;
  OwnedPacket packet_{allocated(av_packet_alloc())};
  Scaler scaler_;
  int64_t stamp_ = -1;
};

}  // namespace

std::unique_ptr<VideoWriter> open_video_writer(const std::filesystem::path& path, double frame_rate) {
  start_ffmpeg();
  return std::make_unique<Writer>(path, frame_rate);
}

}  // namespace junco::media
