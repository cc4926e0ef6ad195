#pragma once

// Image files, video and drawing. A file that is written appears whole or not at all.

#include <filesystem>
#include <string>

#include "junco/results.h"

namespace junco {

/// Larger images are refused before their pixels are allocated.
constexpr int64_t default_pixel_limit = 120'000'000;

/// Reads JPEG, PNG, BMP or WebP, whatever the file is called. EXIF's orientation becomes the rotation and mirroring.
JUNCO_API Image read_image(const std::filesystem::path& path, int64_t pixel_limit = default_pixel_limit);
JUNCO_API Image decode_image(std::span<const uint8_t> bytes, int64_t pixel_limit = default_pixel_limit);

/// Writes the image as it is displayed, in the format that the extension names. Grey stays grey in PNG.
JUNCO_API void write_image(const std::filesystem::path& path, const Image& image);

/// Whether the extension is that of one of those four formats.
JUNCO_API bool has_image_extension(const std::filesystem::path& path);

/// An upright RGB copy of the image, with the results on it.
JUNCO_API Image draw(const Image& image, const std::vector<Classification>& classes);
JUNCO_API Image draw(const Image& image, const std::vector<Detection>& detections);
JUNCO_API Image draw(const Image& image, const Segmentation& segmentation);
JUNCO_API Image draw(const Image& image, const std::vector<Pose>& poses);

struct Frame {
  Image image;
  double seconds = 0;  ///< Since the first frame.
};

class JUNCO_API VideoReader {
 public:
  /// A file, a camera such as /dev/video0, or a URL such as rtsp://camera/stream. The first call loads FFmpeg.
  static std::unique_ptr<VideoReader> open(const std::string& source, int64_t pixel_limit = default_pixel_limit);
  virtual ~VideoReader() = default;

  /// Nothing at the end.
  virtual std::optional<Frame> next() = 0;

  /// Makes `next`, which may be waiting on another thread, give nothing from now on.
  virtual void interrupt() = 0;

  virtual double frame_rate() const = 0;
  virtual int64_t frame_count() const = 0;  ///< 0 if unknown.
  virtual bool is_live() const = 0;
};

class JUNCO_API VideoWriter {
 public:
  /// The extension names the format.
  static std::unique_ptr<VideoWriter> open(const std::filesystem::path& path, double frame_rate);
  virtual ~VideoWriter() = default;

  /// Takes upright RGB, as `draw` gives it. Later frames are scaled to the size of the first.
  virtual void write(const Frame& frame) = 0;

  /// Without this call there is no file.
  virtual void finish() = 0;
};

/// Writes a temporary file beside `path`, and then moves it into place.
JUNCO_API void write_file(const std::filesystem::path& path, std::span<const uint8_t> bytes);

}  // namespace junco
