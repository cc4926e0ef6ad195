#include <png.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "media/codecs.h"

namespace junco::media {
namespace {

[[noreturn]] void throw_png_error(png_structp /*png*/, png_const_charp message) {
  fail(ErrorCategory::invalid_argument, "PNG: {}", message);
}

void read_bytes(png_structp png, png_bytep target, size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file ends early");
  std::memcpy(target, rest.data(), count);
  rest = rest.subspan(count);
}

void append_bytes(png_structp png, png_bytep source, size_t count) {
  auto& bytes = *static_cast<std::vector<uint8_t>*>(png_get_io_ptr(png));
  bytes.insert(bytes.end(), source, source + count);
}

enum class PngMode { read, write };

template <PngMode Mode>
struct PngCodec {
  PngCodec() = default;
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;
  ~PngCodec() { reads ? png_destroy_read_struct(&png, &info, nullptr) : png_destroy_write_struct(&png, &info); }

  static constexpr bool reads = Mode == PngMode::read;
  png_structp png = (reads ? png_create_read_struct : png_create_write_struct)(
      PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

constexpr std::array<png_byte, 5> cicp_chunk{"cICP"};

/// From the chunk that counts most: cICP, iCCP, sRGB, and then gAMA with any cHRM.
ColorSpace color_space_in(png_structp png, png_infop info) {
  png_unknown_chunkp kept = nullptr;
  if (png_get_unknown_chunks(png, info, &kept) > 0 && kept->size == 4) {
    const bool is_full_range_rgb = kept->data[2] == 0 && kept->data[3] == 1;
    if (is_full_range_rgb) return {.primaries = kept->data[0], .transfer = kept->data[1]};
  }
  png_charp name = nullptr;
  int ignored = 0;
  png_bytep profile = nullptr;
  png_uint_32 size = 0;
  if (png_get_iCCP(png, info, &name, &ignored, &profile, &size) != 0) return {.profile = {profile, profile + size}};
  double exponent = 0;
  if (png_get_sRGB(png, info, &ignored) != 0 || png_get_gAMA(png, info, &exponent) == 0) return {};
  // Older versions of libpng drop an exponent outside this range, and newer ones pass it on.
  if (exponent < 0.00016 || exponent > 6250) return {};
  ColorSpace space;
  // Many programs write a gamma of 2.2 to mean sRGB.
  if (std::abs(2.2 * exponent - 1) > 0.05) space.gamma = 1 / exponent;
  if (Chromaticities xy{}; png_get_cHRM(png, info, &xy[0], &xy[1], &xy[2], &xy[3], &xy[4], &xy[5], &xy[6], &xy[7]) != 0)
    space.chromaticities = xy;
  return space;
}

}  // namespace

Raster decode_png(Bytes bytes, int64_t pixel_limit) {
  const PngCodec<PngMode::read> reader;
  if (reader.info == nullptr) throw std::bad_alloc();
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, read_bytes);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, cicp_chunk.data(), 1);
  png_read_info(png, reader.info);
  const int type = png_get_color_type(png, reader.info);
  const SampleFormat samples{(type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                             (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, reader.info, PNG_INFO_tRNS) != 0,
                             png_get_bit_depth(png, reader.info) > 8 ? 2 : 1};
  Raster raster(png_get_image_width(png, reader.info), png_get_image_height(png, reader.info), samples, pixel_limit);
  raster.space = color_space_in(png, reader.info);
  png_set_expand(png);
  if (std::endian::native == std::endian::little) png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  if (png_get_rowbytes(png, reader.info) != raster.stride()) png_error(png, "its chunks contradict one another");
  std::vector<uint8_t*> rows(raster.size.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = raster.row(y);
  png_read_image(png, rows.data());
  // EXIF may follow the pixels; a file that just ends there has lost none of them.
  if (bytes.size() > sizeof(png_uint_32)) png_read_end(png, reader.info);
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, reader.info, &size, &exif) != 0) set_exif_orientation(raster, {exif, size});
  return raster;
}

std::vector<uint8_t> encode_png(const Canvas& canvas) {
  const PngCodec<PngMode::write> writer;
  if (writer.info == nullptr) throw std::bad_alloc();
  png_structp png = writer.png;
  std::vector<uint8_t> bytes;
  png_set_write_fn(png, &bytes, append_bytes, [](png_structp) {});
  png_set_IHDR(png, writer.info, canvas.image.size.width, canvas.image.size.height, 8,
               canvas.channels() == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // Speed matters more than size here: a video's masks are a file for each frame.
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_NO_FILTERS);
  png_set_compression_level(png, 3);
  std::string key = "Software";
  std::string mark(output_mark);
  const png_text comment{.compression = PNG_TEXT_COMPRESSION_NONE, .key = key.data(), .text = mark.data()};
  png_set_text(png, writer.info, &comment, 1);
  png_write_info(png, writer.info);
  for (int y = 0; y < canvas.image.size.height; ++y) png_write_row(png, canvas.row(y));
  png_write_end(png, nullptr);
  return bytes;
}

}  // namespace junco::media
