#include "media/video/audio.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "media/video/compatibility.h"

namespace junco {

void Soundtrack::add(media::AudioPacket packet) {
  const std::lock_guard lock(mutex_);
  packets_.push_back(std::move(packet));
  if (packets_.size() > max_packets) packets_.pop_front();
}

std::optional<media::AudioPacket> Soundtrack::take(double seconds) {
  // A packet that is far ahead of the next one has a damaged timestamp, and would block all the rest.
  constexpr double max_disorder = 10;
  const std::lock_guard lock(mutex_);
  while (packets_.size() > 1 && packets_[0].seconds > std::max(packets_[1].seconds + max_disorder, seconds))
    packets_.pop_front();
  if (packets_.empty() || packets_.front().seconds >= seconds) return std::nullopt;
  std::optional<media::AudioPacket> packet(std::move(packets_.front()));
  packets_.pop_front();
  return packet;
}

namespace media {
namespace {

bool can_copy(const Soundtrack& track, const AVOutputFormat& container, AVCodecID default_codec) {
  const AVCodecParameters& audio = track.format();
  // A live source's gaps must be filled, and its format may change. AAC from a broadcast lacks its header.
  if (track.is_live() || (audio.codec_id == AV_CODEC_ID_AAC && audio.extradata_size == 0)) return false;
  return audio.codec_id == default_codec ||
         (is_one_of(container.name, "matroska") &&
          is_one_of(avcodec_get_name(audio.codec_id), "aac,ac3,eac3,mp2,mp3,opus,vorbis,flac,alac,dts,pcm_s16le"));
}

}  // namespace

AudioWriter::AudioWriter(AVFormatContext& output, AVCodecID default_codec, std::shared_ptr<Soundtrack> track,
                         std::string failure)
    : output_(output), track_(std::move(track)), failure_(std::move(failure)) {
  if (default_codec == AV_CODEC_ID_NONE) return;
  stream_ = allocated(avformat_new_stream(&output, nullptr));
  if (can_copy(*track_, *output.oformat, default_codec)) {
    check(avcodec_parameters_copy(stream_->codecpar, &track_->format()));
    stream_->codecpar->codec_tag = 0;
  } else {
    const AVCodec* encoder = avcodec_find_encoder(default_codec);
    // Without libopus or libvorbis, FFmpeg has only experimental encoders for WebM and Ogg.
    require_support(encoder != nullptr && (encoder->capabilities & AV_CODEC_CAP_EXPERIMENTAL) == 0,
                    "{}: this FFmpeg was built without an encoder for {} sound; choose another format, such as .mp4",
                    failure_, avcodec_get_name(default_codec));
    open_encoder(*encoder);
    check(avcodec_parameters_from_context(stream_->codecpar, encoder_.get()));
  }
  stream_->time_base = {1, stream_->codecpar->sample_rate};
}

void AudioWriter::open_encoder(const AVCodec& encoder) {
  const AVCodecParameters& source = track_->format();
  encoder_.reset(allocated(avcodec_alloc_context3(&encoder)));
  // Opus and MXF have no 44.1 kHz, and Flash no 48.
  const bool is_48k = encoder.id == AV_CODEC_ID_OPUS || is_one_of(output_.oformat->name, "mxf") ||
                      (source.sample_rate == 48000 && !is_one_of(output_.oformat->name, "flv"));
  encoder_->sample_rate = is_48k ? 48000 : 44100;
  encoder_->time_base = {1, encoder_->sample_rate};
  encoder_->sample_fmt = sample_formats_of(encoder)[0];
  set_channels(*encoder_, channels_of(source) == 1 ? 1 : 2);
  encoder_->bit_rate = int64_t{96000} * channels_of(*encoder_);
  if ((output_.oformat->flags & AVFMT_GLOBALHEADER) != 0) encoder_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  check(avcodec_open2(encoder_.get(), &encoder, nullptr));
  resampler_.reset(allocated(swr_alloc()));
  fifo_.reset(allocated(av_audio_fifo_alloc(encoder_->sample_fmt, channels_of(*encoder_), 1)));
}

void AudioWriter::write_until(double seconds, double skipped) {
  end_seconds_ = seconds;
  while (std::optional<AudioPacket> audio = track_->take(seconds + skipped)) {
    // One second of pre-roll is enough to prime a decoder.
    if (stream_ == nullptr || !(audio->seconds - skipped > -1)) continue;
    AVPacket& packet = *audio->packet;
    packet.pts = packet.dts = std::llrint((audio->seconds - skipped) * AV_TIME_BASE);
    packet.duration = std::llrint(std::clamp(audio->duration, 0.0, 60.0) * AV_TIME_BASE);
    encoder_ ? decode(*audio) : write_packet(packet, microseconds);
  }
  if (encoder_) encode_buffered();
}

void AudioWriter::finish() {
  if (!encoder_) return;
  if (av_audio_fifo_size(fifo_.get()) > 0) append_silence(encoder_->frame_size);
  encode(*encoder_, nullptr, failure_, [&](AVPacket& packet) { write_packet(packet, encoder_->time_base); });
}

void AudioWriter::decode(const AudioPacket& audio) {
  if (audio.format != decoded_format_) {
    decoded_format_ = audio.format;
    decoder_.reset(allocated(avcodec_alloc_context3(avcodec_find_decoder(audio.format->codec_id))));
    check(avcodec_parameters_to_context(decoder_.get(), audio.format.get()));
    decoder_->pkt_timebase = microseconds;
    if (avcodec_open2(decoder_.get(), nullptr, nullptr) < 0) decoder_.reset();
  }
  // Damaged audio leaves a gap, which becomes silence.
  if (!decoder_ || avcodec_send_packet(decoder_.get(), audio.packet.get()) < 0) return;
  const OwnedFrame decoded(allocated(av_frame_alloc()));
  while (avcodec_receive_frame(decoder_.get(), decoded.get()) >= 0) append(*decoded);
}

/// Players play samples back to back, so gaps are filled and overlaps dropped to keep the audio in sync.
void AudioWriter::append(AVFrame& decoded) {
  const int64_t rate = encoder_->sample_rate;
  if (decoded.pts != AV_NOPTS_VALUE) {
    const int64_t position = encoded_samples_ + av_audio_fifo_size(fifo_.get());
    const int64_t gap = av_rescale_q(decoded.pts, microseconds, encoder_->time_base) - position;
    const int64_t jitter = position == 0 ? 0 : rate / 20;
    if (gap < -jitter) return;
    // Encoding a long silence would stall the video; the timestamps cover the rest of the gap.
    const int64_t filled = std::min(gap, 60 * rate);
    if (gap > jitter) {
      // The few samples that the resampler still holds would click after the silence.
      swr_close(resampler_.get());
      append_silence(filled);
    }
    encoded_samples_ += gap - filled;
  }
  if (!has_channel_layout(decoded)) set_channels(decoded, channels_of(decoded));
  const OwnedFrame converted = allocate_samples(0);
  if (swr_convert_frame(resampler_.get(), converted.get(), &decoded) < 0) {
    // The source's format has changed. A closed resampler sets itself up from the next frame.
    swr_close(resampler_.get());
    if (swr_convert_frame(resampler_.get(), converted.get(), &decoded) < 0) return;
  }
  check(av_audio_fifo_write(fifo_.get(), reinterpret_cast<void**>(converted->data), converted->nb_samples));
}

void AudioWriter::append_silence(int64_t samples) {
  const OwnedFrame silence = allocate_samples(static_cast<int>(samples));
  av_samples_set_silence(silence->data, 0, silence->nb_samples, channels_of(*encoder_), encoder_->sample_fmt);
  check(av_audio_fifo_write(fifo_.get(), reinterpret_cast<void**>(silence->data), silence->nb_samples));
  encode_buffered();
}

OwnedFrame AudioWriter::allocate_samples(int count) const {
  OwnedFrame frame(allocated(av_frame_alloc()));
  frame->format = encoder_->sample_fmt;
  frame->sample_rate = encoder_->sample_rate;
  frame->nb_samples = count;
  set_channels(*frame, channels_of(*encoder_));
  if (count > 0) check(av_frame_get_buffer(frame.get(), 0));
  return frame;
}

void AudioWriter::encode_buffered() {
  // A PCM encoder takes any number of samples.
  const int count = encoder_->frame_size > 0 ? encoder_->frame_size : 1024;
  while (av_audio_fifo_size(fifo_.get()) >= count &&
         static_cast<double>(encoded_samples_) < end_seconds_ * encoder_->sample_rate) {
    const OwnedFrame frame = allocate_samples(count);
    check(av_audio_fifo_read(fifo_.get(), reinterpret_cast<void**>(frame->data), count));
    frame->pts = encoded_samples_;
    encoded_samples_ += count;
    encode(*encoder_, frame.get(), failure_, [&](AVPacket& packet) { write_packet(packet, encoder_->time_base); });
  }
}

void AudioWriter::write_packet(AVPacket& packet, AVRational unit) {
  av_packet_rescale_ts(&packet, unit, stream_->time_base);
  // A packet before the first frame would make the muxer shift the video's timestamps.
  if (packet.dts <= last_dts_) return;
  last_dts_ = packet.dts;
  packet.stream_index = stream_->index;
  check(av_interleaved_write_frame(&output_, &packet));
}

}  // namespace media
}  // namespace junco
