#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include "base/fail.h"
#include "media/codecs.h"

namespace junco::media {

// Of an animation, it gives the first frame.
Image decode_webp(Bytes bytes, int64_t pixel_limit) {
  const auto expect = [](bool condition) {
    if (!condition) fail(ErrorCategory::invalid_argument, "WebP: the file is truncated or damaged");
  };
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame{};
  expect(file && WebPDemuxGetFrame(file.get(), 1, &frame) != 0);
  const WebPData coded = frame.fragment;
  WebPDemuxReleaseIterator(&frame);
  Canvas canvas(frame.width, frame.height, PixelFormat::rgb, pixel_limit);
  expect(WebPDecodeRGBInto(coded.bytes, coded.size, canvas.pixels, canvas.image.planes[0].bytes.size(),
                           static_cast<int>(canvas.stride())) != nullptr);
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif) != 0) {
    orient(canvas.image, {exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return canvas.image;
}

std::vector<uint8_t> encode_webp(const Canvas& canvas) {
  constexpr float quality = 90;
  const auto [width, height] = canvas.image.size;
  uint8_t* memory = nullptr;
  const size_t size = WebPEncodeRGB(canvas.pixels, width, height, static_cast<int>(canvas.stride()), quality, &memory);
  const std::unique_ptr<void, void (*)(void*)> owner(memory, WebPFree);
  if (size == 0) fail(ErrorCategory::invalid_argument, "WebP cannot hold {} by {} pixels", width, height);
  return {memory, memory + size};
}

}  // namespace junco::media
