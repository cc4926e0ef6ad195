// Decodes sound to mono floats at one sample rate.

#include <cmath>

#include "base/fail.h"
#include "media/video/compatibility.h"
#include "media/video/demuxer.h"

namespace junco::media {
namespace {

class MonoResampler {
 public:
  MonoResampler(int channels, AVSampleFormat format, int from_rate, int to_rate) : input_(channels, format, from_rate) {
    const std::string failure = text("cannot resample {} channels from {} to {} Hz", channels, from_rate, to_rate);
    constexpr int highest_rate = 1'000'000;
    constexpr int most_gain = 1000;
    if (std::min(from_rate, to_rate) < 1 || std::max(from_rate, to_rate) > highest_rate ||
        to_rate / from_rate > most_gain)
      checked(AVERROR(EINVAL), failure);
    context_.reset(allocated(swr_alloc()));
    SwrContext* context = context_.get();
    checked(set_input_channels(*context, channels), failure);
    checked(set_mono_output(*context), failure);
    checked(av_opt_set_sample_fmt(context, "in_sample_fmt", format, 0), failure);
    checked(av_opt_set_sample_fmt(context, "out_sample_fmt", AV_SAMPLE_FMT_FLT, 0), failure);
    checked(av_opt_set_int(context, "in_sample_rate", from_rate, 0), failure);
    checked(av_opt_set_int(context, "out_sample_rate", to_rate, 0), failure);
    // The mean of the channels, as librosa and TensorFlow take it. FFmpeg's own mix is louder.
    const std::vector<double> weights(channels, 1.0 / channels);
    checked(swr_set_matrix(context, weights.data(), channels), failure);
    checked(swr_init(context), failure);
  }

  bool takes(const AVFrame& frame) const {
    return input_ == std::tuple(channels_of(frame), static_cast<AVSampleFormat>(frame.format), frame.sample_rate);
  }

  /// Appends to `samples`. Null planes drain the filter.
  void convert(const uint8_t* const* planes, int count, std::vector<float>& samples) {
    const size_t before = samples.size();
    const int room = std::max(swr_get_out_samples(context_.get(), count), 0);
    samples.resize(before + room);
    auto* out = reinterpret_cast<uint8_t*>(samples.data() + before);
    const int written = swr_convert(context_.get(), &out, room, const_cast<const uint8_t**>(planes), count);
    checked(written, "cannot resample the sound");
    samples.resize(before + written);
  }

 private:
  std::tuple<int, AVSampleFormat, int> input_;
  Owned<SwrContext, swr_free> context_;
};

class SoundReader final : public AudioReader {
 public:
  SoundReader(VideoSource source, int sample_rate, Cancelled cancelled)
      : source_(std::move(source)),
        sample_rate_(sample_rate),
        cancelled_(std::move(cancelled)),
        demuxer_(source_, cancelled_) {
    const AVStream& stream = demuxer_.video();
    codec_.reset(allocated(avcodec_alloc_context3(avcodec_find_decoder(stream.codecpar->codec_id))));
    checked(avcodec_parameters_to_context(codec_.get(), stream.codecpar), "cannot read " + source_.name);
    codec_->pkt_timebase = stream.time_base;
    checked(avcodec_open2(codec_.get(), nullptr, nullptr), "cannot read " + source_.name);
  }

  std::optional<std::vector<float>> next() override {
    process_.require(source_.name);
    std::vector<float> samples;
    while (samples.empty() && !has_ended_ && !cancelled_()) decode_packet(samples);
    return samples.empty() ? std::nullopt : std::optional(std::move(samples));
  }

  double duration_seconds() const override {
    return std::max(static_cast<double>(demuxer_.format().duration) / AV_TIME_BASE, 0.0);
  }
  bool is_live() const override { return demuxer_.is_live(); }
  int64_t damaged_packets() const override { return damaged_; }

 private:
  void decode_packet(std::vector<float>& samples) {
    const OwnedPacket packet(allocated(av_packet_alloc()));
    const int status = demuxer_.read(*packet);
    if (status == AVERROR(EAGAIN) || cancelled_() || (status >= 0 && packet->stream_index != demuxer_.video().index))
      return;
    has_ended_ = status < 0;
    if (status == Demuxer::truncated) fail(ErrorCategory::io, "cannot read {}: it is cut short", source_.name);
    if (status != AVERROR_EOF) checked(status, "cannot read " + source_.name);
    if (avcodec_send_packet(codec_.get(), has_ended_ ? nullptr : packet.get()) < 0 && !has_ended_) {
      // Silence keeps the times of later windows right.
      ++damaged_;
      const double seconds = static_cast<double>(packet->duration) * av_q2d(demuxer_.video().time_base);
      samples.resize(std::llrint(std::clamp(seconds, 0.0, 1.0) * sample_rate_));
    }
    const OwnedFrame frame(allocated(av_frame_alloc()));
    while (avcodec_receive_frame(codec_.get(), frame.get()) >= 0) {
      if (!resampler_ || !resampler_->takes(*frame)) {
        if (resampler_) resampler_->convert(nullptr, 0, samples);
        resampler_.emplace(channels_of(*frame), static_cast<AVSampleFormat>(frame->format), frame->sample_rate,
                           sample_rate_);
      }
      resampler_->convert(frame->extended_data, frame->nb_samples, samples);
    }
    if (!has_ended_) return;
    if (!resampler_) fail(ErrorCategory::io, "cannot read {}: it holds no sound that can be decoded", source_.name);
    resampler_->convert(nullptr, 0, samples);
  }

  OwnerProcess process_;
  VideoSource source_;
  int sample_rate_;
  Cancelled cancelled_;
  Demuxer demuxer_;
  OwnedCodec codec_;
  std::optional<MonoResampler> resampler_;
  bool has_ended_ = false;
  int64_t damaged_ = 0;
};

}  // namespace

std::unique_ptr<AudioReader> open_audio_reader(const VideoSource& source, int sample_rate, const Cancelled& cancelled) {
  start_ffmpeg();
  return std::make_unique<SoundReader>(source, sample_rate, cancelled);
}

std::vector<float> resample_audio(std::span<const float> samples, int from_rate, int to_rate) {
  constexpr size_t chunk = 1 << 16;
  start_ffmpeg();
  MonoResampler resampler(1, AV_SAMPLE_FMT_FLT, from_rate, to_rate);
  std::vector<float> result;
  for (size_t first = 0; first < samples.size(); first += chunk) {
    const auto* plane = reinterpret_cast<const uint8_t*>(&samples[first]);
    resampler.convert(&plane, static_cast<int>(std::min(chunk, samples.size() - first)), result);
  }
  resampler.convert(nullptr, 0, result);
  return result;
}

}  // namespace junco::media
