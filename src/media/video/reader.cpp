#include <atomic>
#include <cmath>
#include <cstring>

#include "media/pixel_limit.h"
#include "media/video/ffmpeg.h"
#include "media/video/module.h"

namespace junco::media {
namespace {

constexpr const char* network_timeout_microseconds = "10000000";
constexpr double usual_frame_rate = 25;

/// The formats that tasks read as they are.
std::optional<PixelFormat> format_of(const AVFrame& frame) {
  if (std::ranges::any_of(frame.linesize, [](int stride) { return stride < 0; })) return std::nullopt;
  switch (frame.format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUVJ420P: return PixelFormat::i420;
    case AV_PIX_FMT_NV12: return PixelFormat::nv12;
    case AV_PIX_FMT_YUYV422: return PixelFormat::yuyv;
    case AV_PIX_FMT_RGB24: return PixelFormat::rgb;
    case AV_PIX_FMT_BGR24: return PixelFormat::bgr;
    default: return std::nullopt;
  }
}

Image image_of(OwnedFrame frame) {
  Image image{*format_of(*frame), {frame->width, frame->height}};
  for (int plane = 0; plane < av_pix_fmt_count_planes(static_cast<AVPixelFormat>(frame->format)); ++plane) {
    const size_t stride = frame->linesize[plane];
    image.planes[plane] = {{frame->data[plane], stride * (plane == 0 ? frame->height : (frame->height + 1) / 2)},
                           stride};
  }
  const bool full = frame->color_range == AVCOL_RANGE_JPEG || frame->format == AV_PIX_FMT_YUVJ420P;
  image.colors = frame->colorspace == AVCOL_SPC_BT709 ? (full ? YuvColors::bt709_full : YuvColors::bt709)
                                                      : (full ? YuvColors::bt601_full : YuvColors::bt601);
  image.owner = std::move(frame);
  return image;
}

/// A URL's user name and password stay out of messages.
std::string without_password(std::string source) {
  const size_t host = source.find("://");
  const size_t at = host == std::string::npos ? host : source.rfind('@', source.find('/', host + 3));
  return at == std::string::npos || at < host ? source : source.erase(host + 3, at - host - 2);
}

class Reader final : public VideoReader {
 public:
  Reader(const std::string& source, int64_t pixel_limit) : name_(without_password(source)) {
    open_input(source);
    const AVCodec* decoder = nullptr;
    const int index = av_find_best_stream(input_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, &decoder, 0);
    // FFmpeg would show a text file as a video of a terminal.
    if (index < 0 || decoder->id == AV_CODEC_ID_ANSI)
      fail(ErrorCategory::unsupported, "{} holds no video that FFmpeg can decode", name_);
    stream_ = input_->streams[index];
    if (const AVCodecParameters& video = *stream_->codecpar; video.width > 0) {
      with_context([&] { return name_; }, [&] { check_pixel_limit(video.width, video.height, pixel_limit); });
    }
    codec_.reset(allocated(avcodec_alloc_context3(decoder)));
    check(avcodec_parameters_to_context(codec_.get(), stream_->codecpar));
    // FFmpeg counts a frame with the padding of its rows.
    codec_->max_pixels =
        std::min<int64_t>(std::min<int64_t>(pixel_limit, INT_MAX) + 64 * int64_t{stream_->codecpar->height}, INT_MAX);
    // A thread for each frame in flight would delay a live picture by as many frames.
    codec_->thread_count = 0;
    if (is_live_) codec_->thread_type = FF_THREAD_SLICE;
    check(avcodec_open2(codec_.get(), decoder, nullptr));
    read_orientation();
  }

  std::optional<Frame> next() override {
    OwnedFrame frame(allocated(av_frame_alloc()));
    while (!interrupted_) {
      const int status = avcodec_receive_frame(codec_.get(), frame.get());
      if (status == AVERROR_EOF) break;
      if (status >= 0) return frame_of(std::move(frame));
      status == AVERROR(EAGAIN) ? feed() : tolerate_if_live(status);
    }
    return std::nullopt;
  }

  void interrupt() override { interrupted_ = true; }

  double frame_rate() const override {
    const double rate = av_q2d(av_guess_frame_rate(input_.get(), stream_, nullptr));
    return rate > 0 && std::isfinite(rate) ? rate : usual_frame_rate;
  }

  int64_t frame_count() const override { return stream_->nb_frames; }
  bool is_live() const override { return is_live_; }

 private:
  int check(int status) const { return checked(status, "cannot read " + name_); }

  /// A stream loses packets, and mends at its next key frame.
  void tolerate_if_live(int status) const {
    if (!is_live_ || status != AVERROR_INVALIDDATA) check(status);
  }

  void open_input(const std::string& source) {
    std::error_code ignored;
    const bool is_camera = std::filesystem::is_character_file(source, ignored);
    const bool is_url = source.find("://") != std::string::npos && !std::filesystem::exists(source, ignored);
    AVDictionary* options = nullptr;
    const std::unique_ptr<AVDictionary*, void (*)(AVDictionary**)> owner(&options, av_dict_free);
    if (is_url) {
      av_dict_set(&options, "rw_timeout", network_timeout_microseconds, 0);
      if (source.starts_with("rtsp")) {
        av_dict_set(&options, "timeout", network_timeout_microseconds, 0);
        av_dict_set(&options, "rtsp_flags", "prefer_tcp", 0);
      }
    } else {
      // Or a playlist that passes for a video could reach the network.
      av_dict_set(&options, "protocol_whitelist", "file", 0);
    }
    AVFormatContext* input = allocated(avformat_alloc_context());
    input->interrupt_callback = {[](void* self) { return static_cast<Reader*>(self)->interrupted_ ? 1 : 0; }, this};
    const std::string url = is_url || is_camera ? source : "file:" + source;
    check(avformat_open_input(&input, url.c_str(), is_camera ? av_find_input_format("v4l2") : nullptr, &options));
    input_.reset(input);
    check(avformat_find_stream_info(input, nullptr));
    is_live_ = is_camera || (is_url && input->duration <= 0);
  }

  void read_orientation() {
#if LIBAVFORMAT_VERSION_MAJOR < 61
    const uint8_t* data = av_stream_get_side_data(stream_, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#else
    const AVCodecParameters& video = *stream_->codecpar;
    const AVPacketSideData* side =
        av_packet_side_data_get(video.coded_side_data, video.nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    const uint8_t* data = side != nullptr ? side->data : nullptr;
#endif
    if (data == nullptr) return;
    std::array<int32_t, 9> matrix{};
    std::memcpy(matrix.data(), data, sizeof matrix);
    mirrored_ = int64_t{matrix[0]} * matrix[4] < int64_t{matrix[1]} * matrix[3];
    av_display_matrix_flip(matrix.data(), mirrored_ ? 1 : 0, 0);
    const double anticlockwise = av_display_rotation_get(matrix.data());
    if (std::isfinite(anticlockwise)) rotation_ = static_cast<int>(std::lrint(-anticlockwise / 90) + 4) % 4 * 90;
  }

  void feed() {
    const int status = av_read_frame(input_.get(), packet_.get());
    if (interrupted_ || status == AVERROR(EAGAIN)) return;
    if (status == AVERROR_EOF) return void(avcodec_send_packet(codec_.get(), nullptr));
    check(status);
    const int sent = packet_->stream_index == stream_->index ? avcodec_send_packet(codec_.get(), packet_.get()) : 0;
    av_packet_unref(packet_.get());
    tolerate_if_live(sent);
  }

  Frame frame_of(OwnedFrame frame) {
    double seconds = static_cast<double>(count_++) / frame_rate();
    if (const int64_t stamp = frame->best_effort_timestamp; stamp != AV_NOPTS_VALUE) {
      first_stamp_ = first_stamp_.value_or(stamp);
      seconds = (static_cast<double>(stamp) - static_cast<double>(*first_stamp_)) * av_q2d(stream_->time_base);
    }
    if (!format_of(*frame)) frame = scaler_.convert(*frame, AV_PIX_FMT_RGB24, frame->width, frame->height);
    Image image = image_of(std::move(frame));
    image.rotation = rotation_;
    image.mirrored = mirrored_;
    return {image, seconds};
  }

  std::string name_;
  std::atomic<bool> interrupted_ = false;
  Owned<AVFormatContext, avformat_close_input> input_;
  AVStream* stream_ = nullptr;
  OwnedCodec codec_;
  OwnedPacket packet_{allocated(av_packet_alloc())};
  Scaler scaler_;
  bool is_live_ = false;
  int rotation_ = 0;
  bool mirrored_ = false;
  int64_t count_ = 0;
  std::optional<int64_t> first_stamp_;
};

}  // namespace

std::unique_ptr<VideoReader> open_video_reader(const std::string& source, int64_t pixel_limit) {
  start_ffmpeg();
  return std::make_unique<Reader>(source, pixel_limit);
}

}  // namespace junco::media
