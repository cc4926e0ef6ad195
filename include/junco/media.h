#pragma once

// Image files, video and drawing. Pictures are written atomically.

#include <filesystem>
#include <string>

#include "junco/files.h"
#include "junco/results.h"
#include "junco/tracking.h"
#include "junco/video.h"

namespace junco {

/// Reads JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF, whatever the file is called; it may be a pipe. The result is what a
/// viewer shows: opaque, and in sRGB. The file's orientation may become the rotation and mirroring.
JUNCO_API Image read_image(const std::filesystem::path& path, int64_t pixel_limit = default_pixel_limit);
JUNCO_API Image decode_image(std::span<const uint8_t> bytes, int64_t pixel_limit = default_pixel_limit);

/// Writes the image upright, with `output_mark`, in the format that the extension names. Grey stays grey in PNG.
JUNCO_API void write_image(const std::filesystem::path& path, const Image& image);

/// Whether the extension is that of a format that `read_image` reads.
JUNCO_API bool has_image_extension(const std::filesystem::path& path);

/// Whether the extension is that of a format that `write_image` writes: JPEG, PNG, BMP or WebP.
JUNCO_API bool can_write_image(const std::filesystem::path& path);

/// An upright RGB copy of the image with the results drawn on it.
JUNCO_API Image draw(const Image& image, const std::vector<Classification>& classes);
JUNCO_API Image draw(const Image& image, const std::vector<Detection>& detections,
                     std::span<const Counter> counters = {});
JUNCO_API Image draw(const Image& image, const Segmentation& segmentation);
JUNCO_API Image draw(const Image& image, const std::vector<Pose>& poses);
JUNCO_API Image draw(const Image& image, const std::vector<Landmarks>& objects);

/// The depth as shades of grey, from black for its lowest value to white for its highest.
JUNCO_API Image draw(const DepthMap& depth);

/// A grey image in which each pixel is the number of the detection whose mask has it, counted from 1, or else 0. The
/// first detection wins, and those after the 255th are left out.
JUNCO_API Image instance_numbers(Size size, const std::vector<Detection>& detections);

}  // namespace junco
