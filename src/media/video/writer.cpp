#include <cmath>

#include "base/fail.h"
#include "media/video/audio.h"
#include "media/video/compatibility.h"
#include "media/video/module.h"
#include "media/video/mp4_index.h"
#include "platform/atomic_file.h"

namespace junco::media {
namespace {

// MP4 cannot show one frame for many hours.
constexpr double max_pause_seconds = 3600;

void close_output(AVFormatContext** output) {
  avio_closep(&(*output)->pb);
  avformat_free_context(*output);
}

/// Appends `output_mark` to a finished file whose muxer has not written it.
void mark_end(const AVOutputFormat& format, AVIOContext& file) {
  const auto length = static_cast<char>(output_mark.size());
  const std::string mark(output_mark);
  std::string bytes;
  // The muxer may have gone back to its header.
  avio_flush(&file);
  avio_seek(&file, avio_size(&file), SEEK_SET);
  if (is_one_of(format.name, "gif") && avio_seek(&file, -1, SEEK_CUR) >= 0) {
    // A comment extension, and the trailer again.
    bytes = std::string{'\x21', '\xfe', length} + mark + std::string{'\0', ';'};
  } else if (is_one_of(format.name, "mpeg")) {
    // A padding packet.
    bytes = std::string{'\0', '\0', '\1', '\xbe', '\0', length} + mark;
  } else if (is_one_of(format.name, "h264,hevc")) {
    // A NAL unit of a type that the standard leaves to applications: 31 in H.264, and 60 in H.265.
    bytes = std::string{'\0', '\0', '\1'} + (is_one_of(format.name, "h264") ? "\x1f" : "\x78\1") + mark;
  } else if (is_one_of(format.name, "mjpeg,asf")) {
    // Players ignore what follows these. ASF's own comment is in UTF-16.
    bytes = mark;
  }
  avio_write(&file, reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

class Writer final : public VideoWriter {
 public:
  Writer(const std::filesystem::path& path, double frame_rate, std::shared_ptr<Soundtrack> sound)
      : path_(path),
        failure_("cannot write " + path.string()),
        rate_(av_d2q(frame_rate, UINT16_MAX)),
        format_(av_guess_format(nullptr, path.c_str(), nullptr)),
        track_(std::move(sound)) {
    if (!(frame_rate > 0 && std::isfinite(frame_rate)))
      fail(ErrorCategory::invalid_argument, "the frame rate must be positive and finite, not {}", frame_rate);
    if (format_ != nullptr && (format_->flags & AVFMT_NOFILE) == 0) {
      is_mp4_ = is_one_of(format_->name, "mp4,mov,ipod,3gp,3g2,f4v");
      // 3GP's usual codec takes only five sizes.
      encoder_ =
          avcodec_find_encoder(format_->video_codec == AV_CODEC_ID_H263 ? AV_CODEC_ID_H264 : format_->video_codec);
    }
    if (encoder_ == nullptr)
      fail(ErrorCategory::invalid_argument, "{} does not end in a video extension, such as .mp4", path.string());
    refuse_if_read();
    // Fails now, not at the first frame, if the folder cannot be written to.
    const AtomicFile trial(path_);
  }

  ~Writer() override {
    // The file and the encoder's threads are the parent's.
    if (!process_.is_current()) std::ignore = std::pair(output_.release(), codec_.release());
    try {
      if (output_) end();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what was written stays, and plays.
    }
  }

  void write(const Frame& frame) override {
    process_.require(path_);
    const Image& image = frame.image;
    image.check();
    if (image.vulkan || image.format != PixelFormat::rgb || image.rotation != 0 || image.mirrored) {
      fail(ErrorCategory::invalid_argument, "a frame to write must be upright RGB in memory");
    }
    if (!std::isfinite(frame.seconds))
      fail(ErrorCategory::invalid_argument, "a frame's time must be finite, not {}", frame.seconds);
    if (is_finished_) fail(ErrorCategory::invalid_state, "{}: the video is already finished", failure_);
    try {
      output_ ? add(frame) : start(frame);
    } catch (...) {
      is_finished_ = true;
      throw;
    }
  }

  void finish() override {
    process_.require(path_);
    if (std::exchange(is_finished_, true)) return;
    if (!output_) fail(ErrorCategory::invalid_argument, "{}: there are no frames", failure_);
    end();
  }

 private:
  void check(int status) const { checked(status, failure_); }

  void refuse_if_read() const {
    if (is_being_read(path_))
      fail(ErrorCategory::invalid_argument, "{} is being read, and would be lost; write somewhere else",
           path_.string());
  }

  void open_encoder(Size size) {
    codec_.reset(allocated(avcodec_alloc_context3(encoder_)));
    // Chroma subsampling needs an even width and height.
    codec_->width = size.width + size.width % 2;
    codec_->height = size.height + size.height % 2;
    codec_->sample_aspect_ratio = {1, 1};
    const AVPixelFormat* formats = pixel_formats_of(*encoder_);
    codec_->pix_fmt = formats != nullptr ? formats[0] : AV_PIX_FMT_YUV420P;
    // This matrix is swscale's, and the one that is assumed where a format has no tags.
    const bool is_rgb = (av_pix_fmt_desc_get(codec_->pix_fmt)->flags & AV_PIX_FMT_FLAG_RGB) != 0;
    codec_->colorspace = is_rgb ? AVCOL_SPC_RGB : AVCOL_SPC_SMPTE170M;
    codec_->color_range = is_rgb || codec_->pix_fmt == AV_PIX_FMT_YUVJ420P ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    codec_->color_primaries = AVCOL_PRI_BT709;
    codec_->color_trc = AVCOL_TRC_BT709;
    // Where the format allows, a variable frame rate keeps its timestamps, and so stays in sync with the audio.
    ticks_per_frame_ =
        (is_mp4_ || is_one_of(format_->name, "matroska,webm")) && encoder_->id != AV_CODEC_ID_MPEG4 ? 4 : 1;
    codec_->time_base = av_inv_q(av_mul_q(rate_, {ticks_per_frame_, 1}));
    codec_->framerate = rate_;
    codec_->thread_count = 0;
    // With B-frames, the video would start later than the audio while the file is still being written.
    codec_->max_b_frames = 0;
    if ((format_->flags & AVFMT_GLOBALHEADER) != 0) codec_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    // The older encoders would default to 200 kbit/s.
    codec_->flags |= AV_CODEC_FLAG_QSCALE;
    codec_->global_quality = 3 * FF_QP2LAMBDA;
    FfmpegOptions options("preset=veryfast,deadline=realtime,cpu-used=8,lag-in-frames=0,x265-params=log-level=none");
    check(avcodec_open2(codec_.get(), encoder_, options.get()));
  }

  void open_output(const std::filesystem::path& path) {
    AVFormatContext* output = nullptr;
    check(avformat_alloc_output_context2(&output, format_, nullptr, ("file:" + path.string()).c_str()));
    output_.reset(output);
    check(avio_open(&output->pb, output->url, AVIO_FLAG_WRITE));
    if (std::error_code ignored; is_mp4_ && std::filesystem::is_regular_file(path, ignored)) {
      fragments_ = File::open_for_update(path);
      if (!fragments_) check(AVERROR(errno));
    }
    const char* comment = is_one_of(format_->name, "mpegts") ? "service_provider" : "comment";
    check(av_dict_set(&output->metadata, comment, std::string(output_mark).c_str(), 0));
    stream_ = allocated(avformat_new_stream(output, nullptr));
    stream_->time_base = codec_->time_base;
    stream_->avg_frame_rate = rate_;
    stream_->sample_aspect_ratio = codec_->sample_aspect_ratio;
    check(avcodec_parameters_from_context(stream_->codecpar, codec_.get()));
    if (track_) audio_.emplace(*output, is_mp4_ ? AV_CODEC_ID_AAC : format_->audio_codec, track_, failure_);
    // The file grows by fragments of one second, each of which plays without what follows.
    FfmpegOptions options(
        "flush_packets=1,max_interleave_delta=1000000,cluster_time_limit=1000,frag_duration=1000000,"
        "movflags=empty_moov+frag_discont+skip_trailer");
    if (is_mp4_) output->avoid_negative_ts = AVFMT_AVOID_NEG_TS_MAKE_NON_NEGATIVE;
    check(avformat_write_header(output, options.get()));
  }

  /// An existing file is replaced only after the first frame has been accepted.
  void start(const Frame& frame) try {
    refuse_if_read();
    open_encoder(frame.image.size);
    AtomicFile file(path_);
    open_output(file.path());
    add(frame);
    avio_flush(output_->pb);
    check(output_->pb->error);
    file.commit();
  } catch (...) {
    output_.reset();
    throw;
  }

  OwnedFrame converted(const Image& image) {
    const auto [width, height] = image.size;
    // swscale reads past the end of a row, so it gets a copy with FFmpeg's padding.
    const OwnedFrame source = allocate_frame(AV_PIX_FMT_RGB24, width, height);
    av_image_copy_plane(source->data[0], source->linesize[0], image.planes[0].bytes.data(),
                        static_cast<int>(image.planes[0].stride), 3 * width, height);
    OwnedFrame target = allocate_frame(codec_->pix_fmt, codec_->width, codec_->height);
    scaler_.reset(sws_getCachedContext(scaler_.release(), width, height, AV_PIX_FMT_RGB24, target->width,
                                       target->height, codec_->pix_fmt, SWS_BILINEAR, nullptr, nullptr, nullptr));
    if (!scaler_) fail(ErrorCategory::unsupported, "{}: FFmpeg cannot scale {} by {} pixels", failure_, width, height);
    check(sws_scale(scaler_.get(), source->data, source->linesize, 0, height, target->data, target->linesize));
    return target;
  }

  void add(const Frame& frame) {
    const double tick = av_q2d(codec_->time_base);
    const OwnedFrame picture = converted(frame.image);
    const double last_seconds = static_cast<double>(last_pts_) * tick;
    skipped_seconds_ = std::max(skipped_seconds_, frame.seconds - last_seconds - max_pause_seconds);
    // A frame whose timestamp does not increase, as when the caller gives none, follows at the frame rate.
    const bool is_timed = last_pts_ < 0 || frame.seconds > given_seconds_;
    const int64_t wanted = std::llrint(std::max(frame.seconds - skipped_seconds_, 0.0) / tick);
    picture->pts = last_pts_ = is_timed ? std::max(last_pts_ + 1, wanted) : last_pts_ + ticks_per_frame_;
    given_seconds_ = frame.seconds;
    picture->quality = codec_->global_quality;
    picture->sample_aspect_ratio = codec_->sample_aspect_ratio;
    encode_picture(*output_, picture.get());
    if (audio_) audio_->write_until(end_seconds(), skipped_seconds_);
  }

  double end_seconds() const { return static_cast<double>(last_pts_ + ticks_per_frame_) * av_q2d(codec_->time_base); }

  void encode_picture(AVFormatContext& output, const AVFrame* picture) {
    encode(*codec_, picture, failure_, [&](AVPacket& packet) {
      packet.duration = ticks_per_frame_;
      av_packet_rescale_ts(&packet, codec_->time_base, stream_->time_base);
      check(av_interleaved_write_frame(&output, &packet));
    });
  }

  void end() {
    const auto output = std::move(output_);
    encode_picture(*output, nullptr);
    if (audio_) {
      audio_->write_until(end_seconds(), skipped_seconds_);
      audio_->finish();
    }
    check(av_write_trailer(output.get()));
    mark_end(*format_, *output->pb);
    check(avio_closep(&output->pb));
    if (const File file = std::move(fragments_)) add_mp4_index(file, *output, failure_);
  }

  OwnerProcess process_;
  std::filesystem::path path_;
  std::string failure_;
  AVRational rate_;
  Descriptor<AVOutputFormat> format_;
  std::shared_ptr<Soundtrack> track_;
  bool is_mp4_ = false;
  const AVCodec* encoder_ = nullptr;
  OwnedCodec codec_;
  Owned<AVFormatContext, close_output> output_;  // From the first frame to the end.
  AVStream* stream_ = nullptr;
  std::optional<AudioWriter> audio_;
  File fragments_;
  std::unique_ptr<SwsContext, void (*)(SwsContext*)> scaler_{nullptr, sws_freeContext};
  int ticks_per_frame_ = 1;
  int64_t last_pts_ = -1;
  double given_seconds_ = 0;
  double skipped_seconds_ = 0;
  bool is_finished_ = false;
};

}  // namespace

std::unique_ptr<VideoWriter> open_video_writer(const std::filesystem::path& path, double frame_rate,
                                               std::shared_ptr<Soundtrack> sound) {
  start_ffmpeg();
  return std::make_unique<Writer>(path, frame_rate, std::move(sound));
}

}  // namespace junco::media
