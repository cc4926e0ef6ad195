#include "media/video/demuxer.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>

#include "base/fail.h"
#include "media/video/compatibility.h"

namespace junco::media {
namespace {

constexpr std::chrono::microseconds stall_timeout = std::chrono::seconds(10);

}  // namespace

Demuxer::Demuxer(const VideoSource& source, Cancelled cancelled) : source_(source), cancelled_(std::move(cancelled)) {
  std::error_code ignored;
  is_camera_ = !source.is_sound && std::filesystem::is_character_file(source.location, ignored);
  const bool is_url =
      source.location.find("://") != std::string::npos && !std::filesystem::exists(source.location, ignored);
  int status = open(is_url);
  // FFmpeg asks a microphone for stereo, which many lack.
  if (status < 0 && !source.device.empty()) status = open(is_url, "channels=1");
  if (status >= 0 && is_url && has_missed_frames()) {
    fail(ErrorCategory::io,
         "cannot read {}: its index comes last, and the server does not support seeking; download it, or pipe it "
         "in from curl",
         source.name);
  }
  // A camera's driver has already described the stream.
  if (status >= 0 && !is_camera_) status = avformat_find_stream_info(input_.get(), nullptr);
  if (cancelled_()) fail(ErrorCategory::cancelled, "opening {} was cancelled", source.name);
  checked(status, "cannot read " + source.name);
  Descriptor<AVCodec> decoder = nullptr;
  const int video =
      av_find_best_stream(input_.get(), source.is_sound ? AVMEDIA_TYPE_AUDIO : AVMEDIA_TYPE_VIDEO, -1, -1, &decoder, 0);
  // FFmpeg would decode a text file as a video of a terminal.
  if (video < 0 || decoder->id == AV_CODEC_ID_ANSI)
    fail(ErrorCategory::unsupported, "{} holds no {} that FFmpeg can decode", source.name,
         source.is_sound ? "sound" : "video");
  video_ = input_->streams[video];
  const int audio = av_find_best_stream(input_.get(), AVMEDIA_TYPE_AUDIO, -1, video, &decoder, 0);
  if (audio >= 0) audio_ = input_->streams[audio];
  is_live_ = is_camera_ || !source.device.empty() || (is_url && !has_known_end());
}

int Demuxer::open(bool is_url, const char* local_options) {
  // Without the whitelist, a playlist disguised as a video file could reach the network.
  FfmpegOptions options(!is_url                                ? local_options
                        : source_.location.starts_with("rtsp") ? text("rw_timeout={0},{1}={0},rtsp_flags=prefer_tcp",
                                                                      stall_timeout.count(), rtsp_timeout_option)
                                                               : text("rw_timeout={}", stall_timeout.count()));
  if (source_.read) {
    const auto read = [](void* opaque, uint8_t* bytes, int size) {
      const auto* self = static_cast<Demuxer*>(opaque);
      const int count = self->source_.read({bytes, static_cast<size_t>(size)}, self->cancelled_);
      return count == 0 ? AVERROR_EOF : count;
    };
    auto* buffer = static_cast<uint8_t*>(allocated(av_malloc(io_buffer_bytes)));
    pipe_.reset(allocated(avio_alloc_context(buffer, io_buffer_bytes, 0, this, read, nullptr, nullptr)));
  }
  const std::string url =
      is_url || is_camera_ || pipe_ || !source_.device.empty() ? source_.location : "file:" + source_.location;
  Descriptor<AVInputFormat> driver = av_find_input_format(is_camera_ ? "v4l2" : source_.device.c_str());
  if (driver == nullptr && !source_.device.empty()) return AVERROR_DEMUXER_NOT_FOUND;
  AVFormatContext* input = allocated(avformat_alloc_context());
  input->interrupt_callback = {[](void* self) { return static_cast<Demuxer*>(self)->cancelled_() ? 1 : 0; }, this};
  input->pb = pipe_.get();
  // Otherwise the wait for a stalled camera could not be cancelled.
  if (is_camera_) input->flags |= AVFMT_FLAG_NONBLOCK;
  const int status = avformat_open_input(&input, url.c_str(), driver, options.get());
  input_.reset(input);
  return status;
}

/// Whether this is an MP4 file from a server that cannot seek, and its first frame has already left the buffer.
bool Demuxer::has_missed_frames() const {
  if (!is_one_of("mp4", input_->iformat->name) || input_->pb->seekable != 0 || input_->nb_streams == 0) return false;
  const AVIndexEntry* first = first_index_entry(*input_->streams[0]);
  return first != nullptr && first->pos < input_->pb->pos - (input_->pb->buf_end - input_->pb->buffer);
}

bool Demuxer::has_known_end() const {
  const bool is_playlist = is_one_of(input_->iformat->name, "hls,dash,sdp");
  // A live MP4 stream reports the duration of the fragments read so far, and a live AVI stream this many frames.
  constexpr int64_t endless = 1 << 30;
  const bool is_open_ended =
      is_one_of("mp4", input_->iformat->name) ? video_->nb_frames == 0 : video_->nb_frames == endless;
  return (input_->duration > 0 && !is_open_ended) ||
         (!is_playlist && input_->pb != nullptr && avio_size(input_->pb) > 0);
}

int Demuxer::read(AVPacket& packet) {
  const int status = is_camera_ ? read_camera(packet) : av_read_frame(input_.get(), &packet);
  if (status >= 0) {
    fix_discontinuities(packet);
    count_lost_frames(&packet);
    const double unit = av_q2d(input_->streams[packet.stream_index]->time_base);
    reached_seconds_ =
        std::max(reached_seconds_, static_cast<double>(av_sat_add64(packet.pts, packet.duration)) * unit);
  }
  if (status >= 0 || status == AVERROR(EAGAIN) || input_->pb == nullptr) return status;
  const int io_error = input_->pb->error;
  // A server that sends no length ends its reply by closing the connection, which FFmpeg reports as an error.
  if (io_error == AVERROR(EIO) && !pipe_ && avio_size(input_->pb) <= 0)
    return !is_live_ && reached_seconds_ + 1 < static_cast<double>(input_->duration) / AV_TIME_BASE ? truncated
                                                                                                    : AVERROR_EOF;
  // Demuxers report a broken connection as the end of the file, or as invalid data.
  if (io_error < 0 && io_error != AVERROR_EOF) return io_error;
  if (status != AVERROR_EOF) return status;
  count_lost_frames(nullptr);
  return status_at_end();
}

int Demuxer::read_camera(AVPacket& packet) {
  const OwnedPacket mapped(allocated(av_packet_alloc()));
  const auto deadline = std::chrono::steady_clock::now() + stall_timeout;
  int status = 0;
  while ((status = av_read_frame(input_.get(), mapped.get())) == AVERROR(EAGAIN)) {
    if (cancelled_()) return AVERROR_EXIT;
    if (std::chrono::steady_clock::now() > deadline) return AVERROR(ETIMEDOUT);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // Copy the bytes: they are in one of the driver's few buffers, which is unmapped when the camera closes.
  if (status >= 0) status = av_new_packet(&packet, mapped->size);
  if (status < 0) return status;
  if (mapped->size > 0) std::memcpy(packet.data, mapped->data, mapped->size);
  return av_packet_copy_props(&packet, mapped.get());
}

int Demuxer::status_at_end() const {
  if (is_live_ || !is_one_of("mp4", input_->iformat->name)) return AVERROR_EOF;
  const AVIndexEntry* last = last_index_entry(*video_);
  const int64_t size = pipe_ ? input_->pb->bytes_read : avio_size(input_->pb);
  return last != nullptr && size > 0 && last->pos > size - last->size ? truncated : AVERROR_EOF;
}

/// On damage in a Matroska file, FFmpeg silently skips to the next cluster, or ends. `next` is null at the end.
void Demuxer::count_lost_frames(const AVPacket* next) {
  // Headers take a few bytes, and a file may last a little longer than its last packet.
  constexpr int64_t max_bytes_between = 64;
  constexpr double max_seconds_left = 0.5;
  if (!is_one_of("matroska", input_->iformat->name)) return;
  const double rate = video_->avg_frame_rate.den > 0 ? av_q2d(video_->avg_frame_rate) : 0;
  double gap = 0;
  if (next == nullptr) {
    // A file that was written to a pipe has only an estimate of its duration.
    const double left = static_cast<double>(input_->duration) / AV_TIME_BASE - reached_seconds_;
    if (!pipe_ && left > max_seconds_left && !cancelled_()) gap = left;
  } else {
    if (reached_byte_ > 0 && next->pos > reached_byte_ + max_bytes_between)
      gap = static_cast<double>(next->pts) * av_q2d(input_->streams[next->stream_index]->time_base) - reached_seconds_;
    // The packets of one block have the same position.
    reached_byte_ = std::max(reached_byte_, next->pos) + next->size;
    for (const AVPacketSideData& side : std::span(next->side_data, next->side_data_elems))
      reached_byte_ += static_cast<int64_t>(side.size);
  }
  lost_frames_ += std::llrint(std::clamp(gap * rate, 0.0, double{INT32_MAX}));
}

/// Smooths over timestamp discontinuities, which occur in live streams and in concatenated recordings.
void Demuxer::fix_discontinuities(AVPacket& packet) {
  constexpr double max_backward_jump = 0.5;
  constexpr double max_forward_jump = 10;
  const AVStream* stream = input_->streams[packet.stream_index];
  const bool may_jump = is_live_ || (input_->iformat->flags & AVFMT_TS_DISCONT) != 0;
  if (!may_jump || (stream != video_ && stream != audio_) || packet.dts == AV_NOPTS_VALUE) return;
  const double unit = av_q2d(stream->time_base);
  const double timestamp = static_cast<double>(packet.dts) * unit;
  double& expected = expected_seconds_.try_emplace(stream->index, timestamp + shift_seconds_).first->second;
  const double late = timestamp + shift_seconds_ - expected;
  // In a live source a long gap is real: it may send a frame only now and then.
  if (late < -max_backward_jump || (late > max_forward_jump && !is_live_)) shift_seconds_ -= late;
  expected = timestamp + shift_seconds_ + static_cast<double>(packet.duration) * unit;
  const int64_t shift = std::llrint(shift_seconds_ / unit);
  packet.dts = av_sat_add64(packet.dts, shift);
  if (packet.pts != AV_NOPTS_VALUE) packet.pts = av_sat_add64(packet.pts, shift);
}

}  // namespace junco::media
