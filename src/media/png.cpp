#include <png.h>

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

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

// libpng's simplified reader would apply the file's gamma, which the libraries that models are trained with do not.
Image decode_png(Bytes bytes, int64_t pixel_limit) {
  const Reader reader;
  if (reader.info == nullptr) throw std::bad_alloc();
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, read_bytes);
  png_read_info(png, reader.info);
  const bool has_color = (png_get_color_type(png, reader.info) & PNG_COLOR_MASK_COLOR) != 0;
  Canvas canvas(png_get_image_width(png, reader.info), png_get_image_height(png, reader.info),
                has_color ? PixelFormat::rgb : PixelFormat::grey, pixel_limit);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  std::vector<uint8_t*> rows(canvas.image.size.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = canvas.row(y);
  png_read_image(png, rows.data());
  // EXIF may follow the pixels; a file that just ends there has lost none of them.
  if (bytes.size() > sizeof(png_uint_32)) png_read_end(png, reader.info);
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, reader.info, &size, &exif) != 0) orient(canvas.image, {exif, size});
  return canvas.image;
}

std::vector<uint8_t> encode_png(const Canvas& canvas) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(canvas.image.size.width),
                .height = static_cast<png_uint_32>(canvas.image.size.height),
                .format = canvas.channels() == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB,
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<uint8_t> bytes(size);
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, canvas.pixels, 0, nullptr) == 0)
    throw_png_error(nullptr, png.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace junco::media
