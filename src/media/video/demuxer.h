#pragma once

#include <map>
#include <utility>

#include "media/video/ffmpeg.h"
#include "media/video/module.h"

namespace junco::media {

/// One connection to a source: chooses its video and audio streams, and reads their packets.
class Demuxer {
 public:
  Demuxer(const VideoSource& source, Cancelled cancelled);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  /// Waits for a packet. Returns FFmpeg's status, which is `AVERROR_EOF` only if nothing is known to be missing.
  int read(AVPacket& packet);

  /// An estimate of the frames that FFmpeg has silently skipped since the last call.
  int64_t take_lost_frames() { return std::exchange(lost_frames_, 0); }

  AVFormatContext& format() const { return *input_; }
  AVStream& video() const { return *video_; }  ///< The audio stream, if only sound is wanted.
  AVStream* audio() const { return audio_; }
  bool is_camera() const { return is_camera_; }
  bool is_live() const { return is_live_; }

  /// The status for a file that ends before the frames that its index lists.
  static constexpr int truncated = FFERRTAG('C', 'U', 'T', ' ');

 private:
  int open(bool is_url, const char* local_options = "protocol_whitelist=file");
  bool has_missed_frames() const;
  bool has_known_end() const;
  int read_camera(AVPacket& packet);
  int status_at_end() const;
  void count_lost_frames(const AVPacket* next);
  void fix_discontinuities(AVPacket& packet);

  const VideoSource& source_;
  Cancelled cancelled_;
  OwnedIo pipe_;
  OwnedInput input_;
  AVStream* video_ = nullptr;
  AVStream* audio_ = nullptr;
  bool is_camera_ = false;
  bool is_live_ = false;
  double reached_seconds_ = 0;
  int64_t reached_byte_ = 0;
  int64_t lost_frames_ = 0;
  double shift_seconds_ = 0;
  std::map<int, double> expected_seconds_;  // The expected timestamp of each stream's next packet.
};

}  // namespace junco::media
