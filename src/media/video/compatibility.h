// One spelling for the parts of FFmpeg's API that differ between versions 4.4 and 9.

#pragma once

#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>

#include "media/video/ffmpeg.h"

#define JUNCO_FFMPEG_AT_LEAST_5 (LIBAVFORMAT_VERSION_MAJOR >= 59)

namespace junco::media {

#if JUNCO_FFMPEG_AT_LEAST_5

/// Of a frame, a codec or a stream's parameters.
int channels_of(const auto& audio) { return audio.ch_layout.nb_channels; }

/// Gives a frame or a codec the usual layout for that many channels.
void set_channels(auto& audio, int count) { av_channel_layout_default(&audio.ch_layout, count); }

inline bool has_channel_layout(const AVFrame& frame) { return frame.ch_layout.order != AV_CHANNEL_ORDER_UNSPEC; }

inline int set_input_channels(SwrContext& resampler, int count) {
  AVChannelLayout layout;
  av_channel_layout_default(&layout, count);
  return av_opt_set_chlayout(&resampler, "in_chlayout", &layout, 0);
}

inline int set_mono_output(SwrContext& resampler) { return av_opt_set(&resampler, "out_chlayout", "mono", 0); }

/// Null if there is none.
inline const AVIndexEntry* first_index_entry(AVStream& stream) { return avformat_index_get_entry(&stream, 0); }
inline const AVIndexEntry* last_index_entry(AVStream& stream) {
  return avformat_index_get_entry(&stream, avformat_index_get_entries_count(&stream) - 1);
}

/// The option that limits a wait on an RTSP socket.
constexpr const char* rtsp_timeout_option = "timeout";

#else

int channels_of(const auto& audio) { return audio.channels; }

void set_channels(auto& audio, int count) {
  audio.channels = count;
  audio.channel_layout = av_get_default_channel_layout(count);
}

inline bool has_channel_layout(const AVFrame& frame) { return frame.channel_layout != 0; }

inline int set_input_channels(SwrContext& resampler, int count) {
  return av_opt_set_int(&resampler, "in_channel_count", count, 0);
}

inline int set_mono_output(SwrContext& resampler) { return av_opt_set_int(&resampler, "out_channel_count", 1, 0); }

inline const AVIndexEntry* first_index_entry(AVStream& stream) {
  return stream.nb_index_entries > 0 ? stream.index_entries : nullptr;
}
inline const AVIndexEntry* last_index_entry(AVStream& stream) {
  return stream.nb_index_entries > 0 ? stream.index_entries + stream.nb_index_entries - 1 : nullptr;
}

// Here "timeout" would make FFmpeg listen for a connection.
constexpr const char* rtsp_timeout_option = "stimeout";

#endif

/// A pointer to a codec or a container format, which FFmpeg 4 wants without const although it changes neither.
template <typename T>
using Descriptor = std::conditional_t<JUNCO_FFMPEG_AT_LEAST_5, const T*, T*>;

/// Empty if the stream has none of that type.
inline std::span<const uint8_t> side_data_of(const AVStream& stream, AVPacketSideDataType type) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 102)
  const std::span all(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data);
#else
  const std::span all(stream.side_data, stream.nb_side_data);
#endif
  for (const AVPacketSideData& side : all) {
    if (side.type == type) return {side.data, static_cast<size_t>(side.size)};
  }
  return {};
}

using DisplayMatrix = std::array<int32_t, 9>;

inline std::optional<DisplayMatrix> display_matrix_at(const uint8_t* bytes) {
  std::optional<DisplayMatrix> matrix;
  if (bytes != nullptr) std::memcpy(matrix.emplace().data(), bytes, sizeof *matrix);
  return matrix;
}

/// The orientation that the frame itself states, in H.264's or H.265's headers or in a JPEG's EXIF data.
inline std::optional<DisplayMatrix> display_matrix_of(const AVFrame& frame) {
  const AVFrameSideData* side = av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX);
  std::optional<DisplayMatrix> matrix = display_matrix_at(side != nullptr ? side->data : nullptr);
#if !JUNCO_FFMPEG_AT_LEAST_5
  // FFmpeg 4's decoders turn the wrong way, unless they also mirror. The matrix of a mirror is symmetric.
  if (matrix) std::swap((*matrix)[1], (*matrix)[3]);
  // They leave EXIF's orientation as text.
  constexpr std::array<std::array<int32_t, 4>, 8> exif_matrices{{{1, 0, 0, 1},
                                                                 {-1, 0, 0, 1},
                                                                 {-1, 0, 0, -1},
                                                                 {1, 0, 0, -1},
                                                                 {0, 1, 1, 0},
                                                                 {0, 1, -1, 0},
                                                                 {0, -1, -1, 0},
                                                                 {0, -1, 1, 0}}};
  const AVDictionaryEntry* tag = av_dict_get(frame.metadata, "Orientation", nullptr, 0);
  const size_t exif = tag != nullptr ? std::strtoul(tag->value, nullptr, 10) - 1 : SIZE_MAX;
  if (exif < exif_matrices.size()) {
    constexpr int32_t one = 1 << 16;
    const auto [a, b, c, d] = exif_matrices[exif];
    matrix = DisplayMatrix{a * one, b * one, 0, c * one, d * one, 0, 0, 0, 1 << 30};
  }
#endif
  return matrix;
}

#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 19, 100)

template <typename T>
const T* supported_by(const AVCodec& encoder, AVCodecConfig property) {
  const void* values = nullptr;
  checked(avcodec_get_supported_config(nullptr, &encoder, property, 0, &values, nullptr), "cannot query the encoder");
  return static_cast<const T*>(values);
}

/// The formats that an encoder takes, with the one that it prefers first. Null if it takes any.
inline const AVPixelFormat* pixel_formats_of(const AVCodec& encoder) {
  return supported_by<AVPixelFormat>(encoder, AV_CODEC_CONFIG_PIX_FORMAT);
}
inline const AVSampleFormat* sample_formats_of(const AVCodec& encoder) {
  return supported_by<AVSampleFormat>(encoder, AV_CODEC_CONFIG_SAMPLE_FORMAT);
}

#else

inline const AVPixelFormat* pixel_formats_of(const AVCodec& encoder) { return encoder.pix_fmts; }
inline const AVSampleFormat* sample_formats_of(const AVCodec& encoder) { return encoder.sample_fmts; }

#endif

}  // namespace junco::media
