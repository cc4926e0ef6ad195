// The module that reads TIFF, through libtiff.

#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "media/raster.h"

namespace junco::media {
namespace {

/// A TIFF file in memory.
class TiffFile {
 public:
  explicit TiffFile(Bytes bytes) : bytes_(bytes) {
    const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t file) { return toff_t{self(file).bytes_.size()}; };
#if TIFFLIB_VERSION >= 20221213
    const auto options = owned(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(
        TIFFClientOpenExt("the file", "r", this, read, write, seek, close, size, nullptr, nullptr, options.get()));
#else
    // Before version 4.5, libtiff's messages can be silenced only for the whole process.
    [[maybe_unused]] static const std::pair replaced(TIFFSetErrorHandler(nullptr), TIFFSetWarningHandler(nullptr));
    tiff_.reset(TIFFClientOpen("the file", "r", this, read, write, seek, close, size, nullptr, nullptr));
#endif
    expect(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  void expect(bool condition) const {
    if (!condition) {
      fail(ErrorCategory::invalid_argument, "TIFF: the file is truncated or damaged{}{}", error_[0] != 0 ? ": " : "",
           error_.data());
    }
  }

  /// `Value` must be the type that libtiff has for the tag.
  template <typename Value>
  Value field(uint32_t tag, Value otherwise = {}) const {
    TIFFGetField(get(), tag, &otherwise);
    return otherwise;
  }

  /// For a tag that has a count and then a pointer.
  template <typename Count, typename Value>
  std::span<const Value> list(uint32_t tag) const {
    Count count = 0;
    Value* first = nullptr;
    TIFFGetField(get(), tag, &count, &first);
    return {first, count};
  }

 private:
  static TiffFile& self(void* file) { return *static_cast<TiffFile*>(file); }

  static tmsize_t read(thandle_t handle, void* target, tmsize_t wanted) {
    TiffFile& file = self(handle);
    const Bytes rest = file.bytes_.subspan(std::min<toff_t>(file.position_, file.bytes_.size()));
    const size_t count = std::min<size_t>(wanted, rest.size());
    std::copy_n(rest.begin(), count, static_cast<uint8_t*>(target));
    file.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    TiffFile& file = self(handle);
    file.position_ = offset + (origin == SEEK_CUR ? file.position_ : origin == SEEK_END ? file.bytes_.size() : 0);
    return file.position_;
  }

  [[gnu::format(printf, 4, 0)]] static int on_error(TIFF* /*tiff*/, void* file, const char* /*where*/,
                                                    const char* pattern, va_list arguments) {
    std::vsnprintf(self(file).error_.data(), self(file).error_.size(), pattern, arguments);
    return 1;
  }

  Bytes bytes_;
  toff_t position_ = 0;
  std::array<char, 256> error_ = {};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

/// How the current page is stored. A block is a tile or a strip.
struct Page {
  explicit Page(const TiffFile& file)
      : width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        is_tiled(TIFFIsTiled(file.get()) != 0),
        block_width(is_tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : width),
        block_height(is_tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                              : std::min<int64_t>(height, file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX))),
        samples(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        format(file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        photometric(file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB)),
        is_planar(file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {}

  bool is_float() const { return format == SAMPLEFORMAT_IEEEFP; }

  int64_t width;
  int64_t height;
  bool is_tiled;
  int64_t block_width;
  int64_t block_height;
  int samples;
  int bits;
  int format;
  int photometric;
  bool is_planar;
};

/// The number of colour samples in a pixel, or 0 for formats that are left to libtiff's RGBA reader.
int color_samples(int photometric) {
  switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE: return 1;
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB: return 3;
    case PHOTOMETRIC_SEPARATED: return 4;
    default: return 0;
  }
}

/// Converts a floating-point sample to 16 bits.
template <typename Float>
unsigned float_level(const uint8_t* row, size_t index) {
  Float value = 0;
  std::memcpy(&value, row + index * sizeof value, sizeof value);
  // Resampling overshoots a little. Values further out are on some other scale, which the file does not state.
  if (value < -0.25 || value > 1.25) {
    fail(ErrorCategory::invalid_argument,
         "TIFF: a floating-point sample is {}, where 0 is black and 1 is white; scale the picture to that range",
         value);
  }
  return value > 0 ? std::lrint(std::min<Float>(value, 1) * UINT16_MAX) : 0;
}

unsigned level_at(const uint8_t* row, size_t index, int bits) {
  if (bits == 8) return row[index];
  if (bits == 16) return reinterpret_cast<const uint16_t*>(row)[index];
  if (bits > 16) return bits == 32 ? float_level<float>(row, index) : float_level<double>(row, index);
  unsigned level = 0;
  for (size_t bit = index * bits; bit < (index + 1) * bits; ++bit)
    level = level << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return level;
}

/// Which stored sample a channel of the raster comes from, and a lookup table for its values.
struct Channel {
  int sample;
  std::vector<uint16_t> values;
};

std::vector<Channel> channels_of(const TiffFile& file, const Page& page, SampleFormat samples, int alpha_sample) {
  const unsigned top = (1U << std::min(page.bits, 16)) - 1;
  const unsigned full = samples.bytes == 1 ? UINT8_MAX : UINT16_MAX;
  std::vector<uint16_t> ramp(top + 1);
  for (unsigned level = 0; level <= top; ++level) ramp[level] = (level * full + top / 2) / top;
  std::vector<Channel> channels;
  channels.reserve(samples.count());
  for (int index = 0; index < samples.count(); ++index)
    channels.push_back({index < samples.colors ? index : alpha_sample, ramp});

  if (page.photometric == PHOTOMETRIC_MINISWHITE) std::ranges::reverse(channels[0].values);
  // CIELAB's a and b are signed.
  for (int index = 1; page.photometric == PHOTOMETRIC_CIELAB && index < 3; ++index)
    std::ranges::rotate(channels[index].values, channels[index].values.begin() + (top + 1) / 2);
  if (page.photometric == PHOTOMETRIC_PALETTE) {
    std::array<uint16_t*, 3> maps{};
    file.expect(TIFFGetField(file.get(), TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]) != 0);
    // Some programs write 8 bits where TIFF asks for 16.
    const bool is_narrow =
        std::ranges::all_of(maps, [&](const uint16_t* map) { return *std::max_element(map, map + top + 1) < 256; });
    for (int index = 0; index < 3; ++index) {
      channels[index].sample = 0;
      for (unsigned level = 0; level <= top; ++level)
        channels[index].values[level] = maps[index][level] << (is_narrow ? 8 : 0) >> (samples.bytes == 1 ? 8 : 0);
    }
  }
  return channels;
}

template <typename Sample>
void read_blocks(const TiffFile& file, const Page& page, const std::vector<Channel>& channels, Sample* pixels) {
  TIFF* tiff = file.get();
  const int stored = page.is_planar ? 1 : page.samples;
  const int64_t stride = (page.block_width * stored * page.bits + 7) / 8;
  const auto block = owned(std::calloc(page.block_height, stride), std::free);
  if (!block) throw std::bad_alloc();
  for (int64_t top = 0; top < page.height; top += page.block_height) {
    const int64_t rows = std::min(page.block_height, page.height - top);
    for (int64_t left = 0; left < page.width; left += page.block_width) {
      const int64_t columns = std::min(page.block_width, page.width - left);
      for (size_t index = 0; index < channels.size(); ++index) {
        const uint16_t* values = channels[index].values.data();
        const int plane = page.is_planar ? channels[index].sample : 0;
        if (page.is_planar || index == 0) {
          const tmsize_t size = stride * (page.is_tiled ? page.block_height : rows);
          file.expect(size ==
                      (page.is_tiled
                           ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.get(), size)
                           : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.get(), size)));
        }
        const int first = channels[index].sample - plane;
        for (int64_t y = 0; y < rows; ++y) {
          const uint8_t* row = static_cast<const uint8_t*>(block.get()) + y * stride;
          Sample* target = pixels + ((top + y) * page.width + left) * channels.size() + index;
          for (int64_t x = 0; x < columns; ++x, target += channels.size())
            *target = static_cast<Sample>(values[level_at(row, x * stored + first, page.bits)]);
        }
      }
    }
  }
}

Raster read_samples(const TiffFile& file, const Page& page, int64_t pixel_limit) {
  const bool is_unsigned = page.format == SAMPLEFORMAT_UINT || page.format == SAMPLEFORMAT_VOID;
  if (page.is_float() ? page.bits != 32 && page.bits != 64 : !is_unsigned || page.bits > 16) {
    fail(ErrorCategory::invalid_argument, "TIFF: its samples are {}-bit {}; save it with 8 or 16 unsigned bits",
         page.bits,
         page.is_float() ? "floats"
         : is_unsigned   ? "integers"
                         : "signed numbers");
  }
  const int colors = color_samples(page.photometric);
  const bool has_palette = page.photometric == PHOTOMETRIC_PALETTE;
  file.expect(page.bits > 0 && page.samples >= colors && !(has_palette && page.is_float()));
  // OpenCV does not declare its alpha.
  constexpr std::array<uint16_t, 1> undeclared{EXTRASAMPLE_UNASSALPHA};
  auto extras = file.list<uint16_t, uint16_t>(TIFFTAG_EXTRASAMPLES);
  if (extras.empty() && page.samples == colors + 1) extras = undeclared;
  const auto alpha = std::ranges::find_if(extras, [](int kind) { return kind != EXTRASAMPLE_UNSPECIFIED; });
  const auto alpha_sample = static_cast<int>(page.samples - (extras.end() - alpha));
  const bool has_alpha = alpha != extras.end() && alpha_sample >= colors;
  Raster raster(page.width, page.height, {has_palette ? 3 : colors, has_alpha, page.bits > 8 ? 2 : 1}, pixel_limit);
  raster.is_premultiplied = has_alpha && *alpha == EXTRASAMPLE_ASSOCALPHA;
  raster.space.is_lab = page.photometric == PHOTOMETRIC_CIELAB || page.photometric == PHOTOMETRIC_ICCLAB;
  const std::vector<Channel> channels = channels_of(file, page, raster.samples, alpha_sample);
  raster.visit([&](auto* pixels) { read_blocks(file, page, channels, pixels); });
  return raster;
}

/// For YCbCr and rarer formats only: libtiff's RGBA reader would lose the depth, CMYK inks and alpha of the others.
Raster read_as_rgba(const TiffFile& file, const Page& page, int orientation, int64_t pixel_limit) {
  if (std::array<char, 1024> cause{}; TIFFRGBAImageOK(file.get(), cause.data()) == 0)
    fail(ErrorCategory::invalid_argument, "TIFF: {}", cause.data());
  Raster raster(page.width, page.height, {.has_alpha = true}, pixel_limit);
  // Given the file's own orientation, libtiff leaves the rows as they are stored.
  file.expect(TIFFReadRGBAImageOriented(file.get(), page.width, page.height,
                                        static_cast<uint32_t*>(raster.memory.get()), orientation, 1) != 0);
  return raster;
}

/// A fax's pixels are twice as high as wide. A much larger ratio is taken to be a wrong tag.
double pixel_aspect_of(const TiffFile& file) {
  const auto across = file.field<float>(TIFFTAG_XRESOLUTION);
  const auto down = file.field<float>(TIFFTAG_YRESOLUTION);
  const double aspect = across > 0 ? down / across : 0;
  return aspect >= 0.25 && aspect <= 4 ? aspect : 1;
}

/// A tile or strip may be larger than a small picture, but must not get around the pixel limit.
void check_block(const TiffFile& file, const Page& page, int64_t pixel_limit) {
  file.expect(page.block_width > 0 && page.block_height > 0);
  const double bytes = static_cast<double>(page.block_width) * static_cast<double>(page.block_height) *
                       (page.is_planar ? 1 : page.samples) * page.bits / 8;
  if (bytes > std::max(32 * static_cast<double>(pixel_limit), 64e6) || bytes > UINT32_MAX) {
    fail(ErrorCategory::invalid_argument, "TIFF: a {} of {} by {} pixels with {} samples each is too large",
         page.is_tiled ? "tile" : "strip", page.block_width, page.block_height, page.samples);
  }
}

// Decodes the first page that is not a preview.
Raster read_tiff(Bytes bytes, int64_t pixel_limit) {
  const TiffFile file(bytes);
  while ((file.field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
    if (TIFFReadDirectory(file.get()) == 0) {
      fail(ErrorCategory::invalid_argument,
           "TIFF: its only pages are previews, as in a camera's raw file; export it as a JPEG or a TIFF");
    }
  }
  Page page(file);
  check_pixel_limit(page.width, page.height, pixel_limit);
  check_block(file, page, pixel_limit);
  const auto compression = file.field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (TIFFIsCODECConfigured(compression) == 0) {
    fail(ErrorCategory::invalid_argument, "TIFF: libtiff does not support compression {}; save it with LZW or Deflate",
         compression);
  }
  if (page.photometric == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG && !page.is_planar) {
    file.expect(TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB) != 0);
    page.photometric = PHOTOMETRIC_RGB;
  }
  const int orientation = file.field<uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  Raster raster = color_samples(page.photometric) > 0 ? read_samples(file, page, pixel_limit)
                                                      : read_as_rgba(file, page, orientation, pixel_limit);
  const Bytes profile = file.list<uint32_t, uint8_t>(TIFFTAG_ICCPROFILE);
  raster.space.profile.assign(profile.begin(), profile.end());
  raster.orientation = orientation;
  raster.pixel_aspect = pixel_aspect_of(file);
  return raster;
}

}  // namespace

extern "C" JUNCO_API const DecoderModule junco_tiff_module{read_tiff};

}  // namespace junco::media
