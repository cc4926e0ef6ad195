#include <chrono>
#include <cmath>
#include <mutex>
#include <set>
#include <thread>

#include "base/fail.h"
#include "media/video/decoder.h"
#include "media/video/frame_converter.h"
#include "platform/file.h"

namespace junco::media {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double default_frame_rate = 25;
constexpr double first_retry_seconds = 0.25;
constexpr double last_retry_seconds = 8;

double seconds_since(Clock::time_point then) { return std::chrono::duration<double>(Clock::now() - then).count(); }

/// The regular files that readers have open, which a writer must not replace.
struct FilesBeingRead {
  std::mutex mutex;
  std::multiset<FileId> ids;
};

/// Never destroyed, since a reader may outlive this module's static objects.
FilesBeingRead& files_being_read() {
  static auto* const files = new FilesBeingRead;
  return *files;
}

/// Keeps a file in `files_being_read` until it is destroyed.
class ReadRegistration {
 public:
  explicit ReadRegistration(const std::filesystem::path& path) {
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) id_ = file_id(path);
    const std::lock_guard lock(files_being_read().mutex);
    if (id_) files_being_read().ids.insert(*id_);
  }
  ReadRegistration(const ReadRegistration&) = delete;
  ReadRegistration& operator=(const ReadRegistration&) = delete;
  ~ReadRegistration() {
    const std::lock_guard lock(files_being_read().mutex);
    if (id_) files_being_read().ids.extract(*id_);
  }

 private:
  std::optional<FileId> id_;
};

class Reader final : public VideoReader {
 public:
  Reader(VideoSource source, VideoOptions options)
      : source_(std::move(source)),
        options_(std::move(options)),
        registration_(std::in_place, source_.location),
        converter_(std::make_unique<FrameConverter>(options_.pixel_limit, source_.colors)) {
    connect();
    const Demuxer& demuxer = decoder_->demuxer();
    const double rate = av_q2d(av_guess_frame_rate(&demuxer.format(), &demuxer.video(), nullptr));
    frame_rate_ = rate > 0 && std::isfinite(rate) ? rate : default_frame_rate;
    frame_count_ = demuxer.video().nb_frames;
    is_live_ = demuxer.is_live();
  }

  ~Reader() override {
    // Freeing these would wait for the parent's threads.
    if (!process_.is_current()) std::ignore = std::pair(decoder_.release(), converter_.release());
  }

  std::optional<Frame> next() override {
    process_.require(source_.name);
    has_begun_ = true;
    while (decoder_) {
      if (OwnedFrame frame = decoder_->next()) return frame_of(std::move(frame));
      if (const auto track = audio_.lock(); track && shift_) decoder_->forward_audio(*track, *shift_, 0);
      const int status = decoder_->end_status();
      decoder_.reset();
      registration_.reset();
      if (!is_cancelled()) after_end(status);
    }
    return std::nullopt;
  }

  void interrupt() override { interrupted_ = true; }

  std::shared_ptr<Soundtrack> sound() override {
    if (has_begun_ || !audio_.expired()) {
      fail(ErrorCategory::invalid_state,
           "the sound of {} can be taken only once, before a frame is read; open it again", source_.name);
    }
    if (!decoder_->audio_format()) return nullptr;
    auto track = std::make_shared<Soundtrack>(decoder_->audio_format(), is_live_);
    audio_ = track;
    decoder_->keep_audio();
    return track;
  }

  double frame_rate() const override { return frame_rate_; }
  int64_t frame_count() const override { return frame_count_; }
  bool is_live() const override { return is_live_; }
  int64_t damaged_packets() const override { return damaged_; }

 private:
  bool is_cancelled() {
    if (!interrupted_ && options_.cancelled && options_.cancelled()) interrupted_ = true;
    return interrupted_;
  }

  void connect() {
    connected_ = Clock::now();
    decoder_ = std::make_unique<Decoder>(
        source_, options_.pixel_limit, [this] { return is_cancelled(); }, damaged_);
    if (!audio_.expired()) decoder_->keep_audio();
    shift_.reset();
  }

  void after_end(int status) {
    const std::string cause = status == AVERROR_EOF          ? "the stream ended"
                              : status == Demuxer::truncated ? "it is cut short"
                                                             : cause_of(status);
    // A source that never gave a frame is more likely a wrong address than a lost connection.
    if (is_live_ && last_seconds_ && options_.reconnect_seconds > 0) return reconnect(cause);
    if (status != AVERROR_EOF) fail(ErrorCategory::io, "cannot read {}: {}", source_.name, cause);
    if (!last_seconds_ && damaged_ > 0)
      fail(ErrorCategory::io, "cannot read {}: none of its frames can be decoded", source_.name);
  }

  void reconnect(std::string cause) {
    if (!lost_) {
      lost_ = Clock::now();
      retry_seconds_ = first_retry_seconds;
      if (options_.notify) options_.notify(text("lost {} ({}); reconnecting", source_.name, cause));
    }
    while (!decoder_) {
      const double left = options_.reconnect_seconds - seconds_since(*lost_);
      if (left <= 0) {
        fail(ErrorCategory::io, "lost {}, and it was not back within {} s ({})", source_.name,
             options_.reconnect_seconds, cause);
      }
      for (const Clock::time_point start = Clock::now(); seconds_since(start) < std::min(retry_seconds_, left);) {
        if (is_cancelled()) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(25));
      }
      retry_seconds_ = std::min(2 * retry_seconds_, last_retry_seconds);
      try {
        connect();
      } catch (const Error& error) {
        if (error.category() == ErrorCategory::cancelled) return;
        cause = error.what();
      }
    }
    // A finished broadcast turns into a recording, which would play again from the start.
    if (!decoder_->demuxer().is_live() && is_one_of(decoder_->demuxer().format().iformat->name, "hls,dash"))
      decoder_.reset();
  }

  double seconds_of(const AVFrame& frame) {
    const double period = 1 / frame_rate_;
    double seconds = last_seconds_ ? *last_seconds_ + period : 0;
    if (lost_) seconds += std::max(std::chrono::duration<double>(connected_ - last_arrival_).count(), 0.0);
    if (frame.best_effort_timestamp != AV_NOPTS_VALUE) {
      const AVRational unit = decoder_->demuxer().video().time_base;
      const double timestamp = static_cast<double>(frame.best_effort_timestamp) * unit.num / unit.den;
      shift_ = shift_.value_or(seconds - timestamp);
      seconds = timestamp + *shift_;
    }
    if (is_live_ && last_seconds_ && seconds <= *last_seconds_) seconds = *last_seconds_ + period / 4;
    last_arrival_ = Clock::now();
    last_seconds_ = seconds;
    return seconds;
  }

  Frame frame_of(OwnedFrame frame) {
    const double seconds = seconds_of(*frame);
    if (const auto lost = std::exchange(lost_, std::nullopt); lost && options_.notify)
      options_.notify(text("{} is back after {:.1f} s", source_.name, seconds_since(*lost)));
    if (const auto track = audio_.lock())
      decoder_->forward_audio(*track, shift_.value_or(0), seconds + 1 / frame_rate_);
    const Demuxer& demuxer = decoder_->demuxer();
    frame->sample_aspect_ratio = av_guess_sample_aspect_ratio(&demuxer.format(), &demuxer.video(), frame.get());
    return {with_context([&] { return source_.name; },
                         [&] { return converter_->convert(std::move(frame), demuxer.video()); }),
            seconds};
  }

  OwnerProcess process_;
  VideoSource source_;
  VideoOptions options_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<int64_t> damaged_ = 0;
  std::optional<ReadRegistration> registration_;
  std::unique_ptr<Decoder> decoder_;  // Null at the end.
  std::unique_ptr<FrameConverter> converter_;
  std::weak_ptr<Soundtrack> audio_;
  double frame_rate_ = 0;
  int64_t frame_count_ = 0;
  bool is_live_ = false;
  bool has_begun_ = false;
  std::optional<double> shift_;  // From this connection's clock to the frames' seconds.
  std::optional<double> last_seconds_;
  Clock::time_point last_arrival_;
  Clock::time_point connected_;
  std::optional<Clock::time_point> lost_;  // Set from a disconnection until the next frame.
  double retry_seconds_ = 0;
};

}  // namespace

bool is_being_read(const std::filesystem::path& path) {
  const std::optional<FileId> id = file_id(path);
  const std::lock_guard lock(files_being_read().mutex);
  return id && files_being_read().ids.contains(*id);
}

std::unique_ptr<VideoReader> open_video_reader(const VideoSource& source, const VideoOptions& options) {
  start_ffmpeg();
  return std::make_unique<Reader>(source, options);
}

}  // namespace junco::media
