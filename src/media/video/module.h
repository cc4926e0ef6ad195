#pragma once

#include "junco/audio.h"
#include "junco/media.h"
#include "media/raster.h"
#include "platform/pipe.h"

namespace junco::media {

/// The two stages of converting a frame from its own colour space.
struct ColorConverter {
  Raster (*to_rgb)(const Image& frame) = nullptr;  ///< It interpolates chroma as is done for a picture.
  Image (*to_srgb)(const Raster& frame) = nullptr;
};

struct VideoSource {
  std::string location;  ///< A path or a URL; unused if `read` is set.
  std::string name;      ///< For messages.

  /// For a pipe: `Pipe::read`.
  std::function<int(std::span<uint8_t>, const Cancelled&)> read = {};

  /// Passed in because Little CMS is linked into the media library, not into this module.
  ColorConverter colors = {};

  bool is_sound = false;    ///< Whether only its sound is wanted.
  std::string device = {};  ///< For a microphone: FFmpeg's name for its driver.
};

std::unique_ptr<VideoReader> open_video_reader(const VideoSource& source, const VideoOptions& options);
std::unique_ptr<VideoWriter> open_video_writer(const std::filesystem::path& path, double frame_rate,
                                               std::shared_ptr<Soundtrack> sound);

std::unique_ptr<AudioReader> open_audio_reader(const VideoSource& source, int sample_rate, const Cancelled& cancelled);
std::vector<float> resample_audio(std::span<const float> samples, int from_rate, int to_rate);

/// Whether a reader in this process has the file open, and is not at its end.
bool is_being_read(const std::filesystem::path& path);

/// What the module for FFmpeg N exports, as `junco_video_N_module`.
struct VideoModule {
  decltype(&open_video_reader) open_reader;
  decltype(&open_video_writer) open_writer;
  decltype(&open_audio_reader) open_audio;
  decltype(&resample_audio) resample;
};

}  // namespace junco::media
