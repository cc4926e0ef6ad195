#include <libexif/exif-data.h>

#include <cstring>

#include "junco/pixels.h"
#include "media/codecs.h"
#include "media/pixel_limit.h"

namespace junco::media {

Canvas::Canvas(int64_t width, int64_t height, PixelFormat format, int64_t pixel_limit) {
  check_pixel_limit(width, height, pixel_limit);
  const size_t size = width * height * (format == PixelFormat::grey ? 1 : 3);
  const std::shared_ptr<void> memory(std::malloc(size), std::free);
  if (!memory) fail(ErrorCategory::runtime, "out of memory for {} by {} pixels", width, height);
  pixels = static_cast<uint8_t*>(memory.get());
  image = Image::view({pixels, size}, format, {static_cast<int>(width), static_cast<int>(height)});
  image.owner = memory;
}

Canvas Canvas::upright(const Image& source, PixelFormat format) {
  Image whole = source;
  whole.region.reset();
  whole.check();
  const Size size = whole.displayed_size();
  Canvas canvas(size.width, size.height, format);
  if (!whole.vulkan && whole.format == format && whole.rotation == 0 && !whole.mirrored) {
    const Plane& plane = whole.planes[0];
    for (int y = 0; y < size.height; ++y) std::memcpy(canvas.row(y), &plane.bytes[y * plane.stride], canvas.stride());
    return canvas;
  }
  const Tensor tensor({.dtype = DType::uint8, .shape = {1, size.height, size.width, canvas.channels()}},
                      {canvas.image.owner, reinterpret_cast<std::byte*>(canvas.pixels)});
  convert_pixels(whole, Transform::of(whole, size, Aspect::stretch), {.size = size, .channels = canvas.channels()},
                 tensor);
  return canvas;
}

void orient(Image& image, Bytes exif) {
  // libexif wants the header that JPEG has; PNG and WebP usually start right at the TIFF data.
  std::vector<uint8_t> data{'E', 'x', 'i', 'f', 0, 0};
  if (exif.size() >= data.size() && std::equal(data.begin(), data.end(), exif.begin()))
    exif = exif.subspan(data.size());
  std::ranges::copy(exif, std::back_inserter(data));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> parsed(exif_data_new_from_data(data.data(), data.size()),
                                                              exif_data_unref);
  const ExifEntry* entry = parsed ? exif_content_get_entry(parsed->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(parsed.get()));
  constexpr std::array<std::pair<int, bool>, 8> turns{
      {{0, false}, {0, true}, {180, false}, {180, true}, {90, true}, {90, false}, {270, true}, {270, false}}};
  if (orientation >= 1 && orientation <= std::ssize(turns))
    std::tie(image.rotation, image.mirrored) = turns[orientation - 1];
}

}  // namespace junco::media
