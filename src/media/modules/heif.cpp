// The module that reads HEIC, through libheif.

#include <libheif/heif.h>

#include <algorithm>
#include <limits>

#include "media/modules/grey.h"

namespace junco::media {
namespace {

void check_heif(const heif_error& error) {
  if (error.code != heif_error_Ok) fail(ErrorCategory::invalid_argument, "HEIC: {}", error.message);
}

/// The primary image of a HEIF file. The bytes must outlive this object.
struct HeifFile {
  explicit HeifFile(Bytes bytes) {
    if (!context) throw std::bad_alloc();
    check_heif(heif_context_read_from_memory_without_copy(context.get(), bytes.data(), bytes.size(), nullptr));
    heif_image_handle* primary = nullptr;
    check_heif(heif_context_get_primary_image_handle(context.get(), &primary));
    handle.reset(primary);
  }

  /// Decodes to planar RGB, cropped and upright.
  heif_error decode(int64_t pixel_limit) {
    const int width = heif_image_handle_get_ispe_width(handle.get());
    const int height = heif_image_handle_get_ispe_height(handle.get());
    // The coded size may be padded to whole blocks.
    constexpr int margin = 64;
    check_pixel_limit(heif_image_handle_get_width(handle.get()), heif_image_handle_get_height(handle.get()),
                      pixel_limit);
    check_pixel_limit(std::max(width - margin, 1), std::max(height - margin, 1), pixel_limit);
    // A grid of tiles has a size of its own.
    heif_context_set_maximum_image_size_limit(context.get(), std::clamp(std::max(width, height), 1024, 1 << 20) + 1);
    heif_image* decoded = nullptr;
    const heif_error error = heif_decode_image(handle.get(), &decoded, heif_colorspace_RGB, heif_chroma_444, nullptr);
    image.reset(decoded);
    return error;
  }

  std::unique_ptr<heif_context, decltype(&heif_context_free)> context{heif_context_alloc(), heif_context_free};
  std::unique_ptr<heif_image_handle, decltype(&heif_image_handle_release)> handle{nullptr, heif_image_handle_release};
  std::unique_ptr<heif_image, decltype(&heif_image_release)> image{nullptr, heif_image_release};
};

ColorSpace color_space_of(const HeifFile& file) {
  ColorSpace space;
  space.profile.resize(heif_image_handle_get_raw_color_profile_size(file.handle.get()));
  if (!space.profile.empty())
    check_heif(heif_image_handle_get_raw_color_profile(file.handle.get(), space.profile.data()));
  // The container's colour information takes precedence over the HEVC stream's.
  heif_color_profile_nclx* numbers = nullptr;
  if (heif_image_handle_get_nclx_color_profile(file.handle.get(), &numbers).code == heif_error_Ok ||
      heif_image_get_nclx_color_profile(file.image.get(), &numbers).code == heif_error_Ok) {
    space.primaries = numbers->color_primaries;
    space.transfer = numbers->transfer_characteristics;
    heif_nclx_color_profile_free(numbers);
  }
  return space;
}

/// Copies one channel into the interleaved raster at `target`. Alpha may differ from the colours in depth and size.
template <typename Sample>
void copy_plane(const heif_image* image, heif_channel channel, const Raster& raster, Sample* target) {
  int stride = 0;
  const uint8_t* plane = heif_image_get_plane_readonly(image, channel, &stride);
  const int bits = heif_image_get_bits_per_pixel_range(image, channel);
  const int64_t width = heif_image_get_width(image, channel);
  const int64_t height = heif_image_get_height(image, channel);
  if (plane == nullptr || bits < 1 || bits > 16 || width < 1 || height < 1)
    fail(ErrorCategory::invalid_argument, "HEIC: the file is damaged");
  const unsigned top = (1U << bits) - 1;
  std::vector<Sample> values(bits > 8 ? 1 << 16 : 1 << 8);
  for (unsigned level = 0; level < values.size(); ++level)
    values[level] = (std::min(level, top) * std::numeric_limits<Sample>::max() + top / 2) / top;
  const Size size = raster.size;
  const int step = raster.samples.count();
  for (int y = 0; y < size.height; ++y) {
    const uint8_t* row = plane + y * height / size.height * stride;
    for (int x = 0; x < size.width; ++x, target += step) {
      const int64_t column = width == size.width ? x : x * width / size.width;
      *target = values[bits > 8 ? reinterpret_cast<const uint16_t*>(row)[column] : row[column]];
    }
  }
}

Raster raster_of(const HeifFile& file, int64_t pixel_limit) {
  const heif_image* image = file.image.get();
  const SampleFormat samples{3, heif_image_has_channel(image, heif_channel_Alpha) != 0,
                             heif_image_get_bits_per_pixel_range(image, heif_channel_R) > 8 ? 2 : 1};
  Raster raster(heif_image_get_width(image, heif_channel_R), heif_image_get_height(image, heif_channel_R), samples,
                pixel_limit);
  constexpr std::array channels{heif_channel_R, heif_channel_G, heif_channel_B, heif_channel_Alpha};
  for (int index = 0; index < samples.count(); ++index)
    raster.visit([&](auto* first) { copy_plane(image, channels[index], raster, first + index); });
  raster.is_premultiplied = heif_image_handle_is_premultiplied_alpha(file.handle.get()) != 0;
  raster.space = color_space_of(file);
  match_grey_profile(raster);
  return raster;
}

/// Replaces each imir (mirroring) box with a free box, and returns the EXIF orientation that has the same effect.
int remove_mirror_boxes(std::string& bytes) {
  constexpr std::string_view header("\0\0\0\x09imir", 8);
  int orientation = 1;
  for (size_t at = bytes.find(header); at != std::string::npos; at = bytes.find(header, at)) {
    orientation = (bytes[at + header.size()] & 1) != 0 ? 2 : 4;
    bytes.replace(at + 4, 4, "free");
  }
  return orientation;
}

Raster decode_heif(Bytes bytes, int64_t pixel_limit) {
#if LIBHEIF_NUMERIC_VERSION >= 0x010d0000
  static const heif_error started = heif_init(nullptr);
  check_heif(started);
#endif
  HeifFile file(bytes);
  const heif_error error = file.decode(pixel_limit);
  if (error.code != heif_error_Unsupported_feature ||
      heif_image_handle_get_luma_bits_per_pixel(file.handle.get()) <= 8) {
    check_heif(error);
    return raster_of(file, pixel_limit);
  }
  // libheif 1.15 mirrors only 8-bit samples. Mirroring is the last step, so it can be left for later.
  std::string copy(bytes.begin(), bytes.end());
  const int orientation = remove_mirror_boxes(copy);
  HeifFile unmirrored({reinterpret_cast<const uint8_t*>(copy.data()), copy.size()});
  check_heif(unmirrored.decode(pixel_limit));
  Raster raster = raster_of(unmirrored, pixel_limit);
  raster.orientation = orientation;
  return raster;
}

}  // namespace

extern "C" JUNCO_API const DecoderModule junco_heif_module{decode_heif};

}  // namespace junco::media
