#include "media/video/decoder.h"

#include "media/raster.h"

namespace junco::media {
namespace {

const AVCodec* decoder_for(const AVStream& stream) {
  const AVCodecID id = stream.codecpar->codec_id;
  // WebM stores alpha as side data, which libvpx reads and FFmpeg's own decoders ignore.
  if (av_dict_get(stream.metadata, "alpha_mode", nullptr, 0) != nullptr) {
    const AVCodec* vpx = avcodec_find_decoder_by_name(id == AV_CODEC_ID_VP9 ? "libvpx-vp9" : "libvpx");
    if (vpx != nullptr && vpx->id == id) return vpx;
  }
  return avcodec_find_decoder(id);
}

/// 0 leaves the choice to FFmpeg, which takes one more than the cores. With so few frames under way, a core stands idle
/// while small frames wait for a large one that they refer to. Each further thread holds about 9 MB at 1080p.
int frame_threads(const AVCodecContext& codec) {
  constexpr int threads = 8;
  const bool is_small = codec.width > 0 && int64_t{codec.width} * codec.height <= int64_t{1920} * 1088;
  const bool takes_frames = codec.codec != nullptr && (codec.codec->capabilities & AV_CODEC_CAP_FRAME_THREADS) != 0;
  return is_small && takes_frames && av_cpu_count() > 1 && av_cpu_count() < threads ? threads : 0;
}

}  // namespace

Decoder::Decoder(const VideoSource& source, int64_t pixel_limit, const Cancelled& cancelled,
                 std::atomic<int64_t>& damaged)
    : cancelled_(cancelled), damaged_(damaged), demuxer_(source, cancelled) {
  const std::string failure = "cannot read " + source.name;
  const AVCodecParameters& video = *demuxer_.video().codecpar;
  if (video.width > 0)
    with_context([&] { return source.name; }, [&] { check_pixel_limit(video.width, video.height, pixel_limit); });
  codec_.reset(allocated(avcodec_alloc_context3(decoder_for(demuxer_.video()))));
  checked(avcodec_parameters_to_context(codec_.get(), &video), failure);
  // FFmpeg's pixel count includes the padding of each row.
  codec_->max_pixels = std::min<int64_t>(std::min<int64_t>(pixel_limit, INT_MAX) + 64 * int64_t{video.height}, INT_MAX);
  // Frame threading delays a picture by one frame for each thread, and a pipe may come from a camera too.
  codec_->thread_count = demuxer_.is_live() || source.read ? 0 : frame_threads(*codec_);
  if (demuxer_.is_live()) codec_->thread_type = FF_THREAD_SLICE;
  checked(avcodec_open2(codec_.get(), nullptr, nullptr), failure);
  if (demuxer_.audio() == nullptr) return;
  Owned<AVCodecParameters, avcodec_parameters_free> format(allocated(avcodec_parameters_alloc()));
  checked(avcodec_parameters_copy(format.get(), demuxer_.audio()->codecpar), failure);
  audio_format_ = std::move(format);
}

OwnedFrame Decoder::next() {
  OwnedFrame frame(allocated(av_frame_alloc()));
  while (!cancelled_()) {
    const int status = avcodec_receive_frame(codec_.get(), frame.get());
    if (status >= 0) {
      if (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0) count_error(AVERROR(EIO));
      return frame;
    }
    if (status == AVERROR_EOF) break;
    if (status != AVERROR(EAGAIN)) {
      count_error(status);
    } else if (!video_packets_.empty()) {
      video_bytes_ -= video_packets_.front()->size;
      count_error(avcodec_send_packet(codec_.get(), video_packets_.front().get()));
      video_packets_.pop_front();
    } else if (end_status_ == 0) {
      read_packet();
    } else {
      const int drained = avcodec_send_packet(codec_.get(), nullptr);
      if (drained == AVERROR_EOF) break;
      count_error(drained);
    }
  }
  return nullptr;
}

void Decoder::forward_audio(Soundtrack& track, double shift, double seconds) {
  // These bound the read-ahead when the audio ends before the video.
  constexpr size_t max_video_packets = 512;
  constexpr int64_t max_bytes = 64 << 20;
  while (keeps_audio_ && audio_format_ && !demuxer_.is_live() && audio_end_ + shift < seconds && end_status_ == 0 &&
         video_packets_.size() < max_video_packets && video_bytes_ < max_bytes && !cancelled_()) {
    read_packet();
  }
  for (; !audio_packets_.empty(); audio_packets_.pop_front()) {
    audio_packets_.front().seconds += shift;
    track.add(std::move(audio_packets_.front()));
  }
}

void Decoder::read_packet() {
  constexpr int max_failures_in_a_row = 1000;
  OwnedPacket packet(allocated(av_packet_alloc()));
  const int status = demuxer_.read(*packet);
  damaged_ += demuxer_.take_lost_frames();
  if (status == AVERROR(EAGAIN)) return;
  if (status == AVERROR_INVALIDDATA && ++failures_in_a_row_ < max_failures_in_a_row) {
    if (failures_in_a_row_ == 1) ++damaged_;
    return;
  }
  if (status < 0) {
    end_status_ = status;
    return;
  }
  failures_in_a_row_ = 0;
  if (const AVStream* audio = demuxer_.audio(); keeps_audio_ && audio && packet->stream_index == audio->index) {
    const double unit = av_q2d(audio->time_base);
    const double start = packet->pts != AV_NOPTS_VALUE ? static_cast<double>(packet->pts) * unit : audio_end_;
    const double duration = static_cast<double>(packet->duration) * unit;
    audio_end_ = start + duration;
    if (packet->size > 0) audio_packets_.push_back({std::move(packet), audio_format_, start, duration});
    if (audio_packets_.size() > Soundtrack::max_packets) audio_packets_.pop_front();
  } else if (packet->stream_index == demuxer_.video().index) {
    // A partial frame is worth decoding only if later frames are predicted from it.
    const bool is_part = (packet->flags & AV_PKT_FLAG_CORRUPT) != 0 && !cancelled_();
    const bool is_useless = is_part && (codec_->codec_descriptor->props & AV_CODEC_PROP_INTRA_ONLY) != 0;
    // A camera's damaged frame comes as an empty packet. In a file that means "no change".
    if (is_part || (packet->size == 0 && demuxer_.is_camera())) ++damaged_;
    if (is_useless || packet->size == 0) return;
    if (is_part) ++already_counted_;
    video_bytes_ += packet->size;
    video_packets_.push_back(std::move(packet));
  }
}

void Decoder::count_error(int status) {
  if (status == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (status >= 0) return;
  if (already_counted_ > 0) {
    --already_counted_;
  } else {
    ++damaged_;
  }
}

}  // namespace junco::media
