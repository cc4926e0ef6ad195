#include <fstream>

#include "base/fail.h"
#include "junco/fork.h"
#include "junco/media.h"
#include "media/codecs.h"
#include "media/display.h"
#include "platform/file.h"
#include "platform/shared_library.h"

namespace junco {
namespace {

using namespace std::string_view_literals;

bool is_jpeg(std::string_view start) { return start.starts_with("\xff\xd8\xff"); }
bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }
bool is_webp(std::string_view start) { return start.size() >= 8 && start.substr(8).starts_with("WEBP"); }
bool is_bmp(std::string_view start) { return start.starts_with("BM"); }

bool is_tiff(std::string_view start) {
  return std::ranges::any_of(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
                             [&](std::string_view signature) { return start.starts_with(signature); });
}

/// Whether the ftyp box of an ISO base media file lists one of these brands.
bool has_brand(std::string_view start, std::initializer_list<std::string_view> brands) {
  if (start.size() < 12 || !start.starts_with("\0\0\0"sv) || start.substr(4, 4) != "ftyp") return false;
  const std::string_view box = start.substr(0, static_cast<uint8_t>(start[3]));
  for (size_t at = 8; at < box.size(); at += 4) {
    if (std::ranges::find(brands, box.substr(at, 4)) != brands.end()) return true;
  }
  return false;
}

bool is_avif(std::string_view start) { return has_brand(start, {"avif", "avis"}); }
bool is_heif(std::string_view start) { return has_brand(start, {"heic", "heix", "heim", "heis", "mif1"}); }

/// A decoder that is loaded on first use, because its library is large or links to code under the GPL.
struct OptionalCodec {
  std::string_view name;
  std::string_view format;
  std::string_view package;
  std::string_view newer_module;  ///< A wheel has a second module if the library's soname differs among systems.
};

constexpr OptionalCodec tiff_codec{"tiff", "TIFF", "libtiff6"};
constexpr OptionalCodec avif_codec{"avif", "AVIF", "libavif16 or libavif15", "avif_16"};
constexpr OptionalCodec heif_codec{"heif", "HEIC", "libheif1"};

const media::DecoderModule& load_codec(const OptionalCodec& codec) {
  const std::string failure = text("{} needs Junco to be built with lib{}, and that library ({} on Debian and Ubuntu)",
                                   codec.format, codec.name, codec.package);
  try {
    return load_module<media::DecoderModule>(codec.newer_module.empty() ? codec.name : codec.newer_module, failure);
  } catch (const Error&) {
    if (codec.newer_module.empty()) throw;
    return load_module<media::DecoderModule>(codec.name, failure);
  }
}

template <const OptionalCodec& Optional>
media::Raster decode_with(media::Bytes bytes, int64_t pixel_limit) {
  static const auto& module = load_codec(Optional);
  return module.decode(bytes, pixel_limit);
}

struct Format {
  bool (*has_signature)(std::string_view);
  std::array<const char*, 3> extensions;
  media::Raster (*decode)(media::Bytes, int64_t);
  std::vector<uint8_t> (*encode)(const media::Canvas&) = nullptr;
};

// AVIF files also carry HEIF's generic brands, so AVIF is tested first.
constexpr std::array<Format, 7> formats{{
    {is_jpeg, {".jpg", ".jpeg", ".jfif"}, media::decode_jpeg, media::encode_jpeg},
    {is_png, {".png"}, media::decode_png, media::encode_png},
    {is_webp, {".webp"}, media::decode_webp, media::encode_webp},
    {is_bmp, {".bmp"}, media::decode_bmp, media::encode_bmp},
    {is_tiff, {".tif", ".tiff"}, decode_with<tiff_codec>},
    {is_avif, {".avif"}, decode_with<avif_codec>},
    {is_heif, {".heic", ".heif", ".hif"}, decode_with<heif_codec>},
}};

constexpr size_t signature_bytes = 256;

const Format* format_by_extension(const std::filesystem::path& path) {
  for (const Format& format : formats) {
    for (const char* extension : format.extensions) {
      if (extension != nullptr && has_extension(path, extension)) return &format;
    }
  }
  return nullptr;
}

const Format& format_of(media::Bytes bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (const Format& format : formats) {
    if (format.has_signature(start)) return format;
  }
  fail(ErrorCategory::unsupported, "it is {}",
       start.empty()                       ? "empty"
       : start.starts_with("version http") ? "a Git LFS pointer, not an image; run `git lfs pull`"
                                           : "not a JPEG, PNG, BMP, WebP, TIFF, HEIC or AVIF image");
}

/// Reads until `bytes` holds `end` bytes. Returns false if the file ends first.
bool read_up_to(std::ifstream& file, std::vector<uint8_t>& bytes, size_t end) {
  const size_t begin = bytes.size();
  bytes.resize(std::max(begin, end));
  file.read(reinterpret_cast<char*>(bytes.data() + begin), static_cast<std::streamsize>(bytes.size() - begin));
  if (file.bad()) fail(ErrorCategory::io, "cannot read it: {}", std::generic_category().message(errno));
  bytes.resize(begin + file.gcount());
  return file.good();
}

/// A pipe has no size and may never end, as when a camera feeds it. The bound allows 16-bit RGBA plus metadata.
void read_pipe(std::ifstream& file, std::vector<uint8_t>& bytes, int64_t pixel_limit) {
  const auto max_bytes = static_cast<size_t>(8 * std::clamp<int64_t>(pixel_limit, 0, INT64_MAX / 16) + (16 << 20));
  while (read_up_to(file, bytes, bytes.size() + (1 << 20))) {
    if (bytes.size() > max_bytes) {
      fail(ErrorCategory::invalid_argument, "it goes on past {} bytes, which is too long for a picture of {} pixels",
           max_bytes, pixel_limit);
    }
  }
}

}  // namespace

Image decode_image(std::span<const uint8_t> bytes, int64_t pixel_limit) {
  // A child forked now would deadlock on a codec library that is being loaded, or on its locks.
  const ForkDelay delay;
  return media::to_display_image(format_of(bytes).decode(bytes, pixel_limit), pixel_limit);
}

// The file is read and not mapped: a camera may be rewriting it.
Image read_image(const std::filesystem::path& path, int64_t pixel_limit) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  const bool is_pipe = error == std::errc::not_supported;
  if (is_pipe) error.clear();
  std::ifstream file;
  if (!error) file.open(path, std::ios::binary);
  if (!error && !file) error.assign(errno, std::generic_category());
  if (error) fail(ErrorCategory::io, "cannot open {}: {}", path.string(), error.message());
  const auto read_and_decode = [&] {
    std::vector<uint8_t> bytes;
    read_up_to(file, bytes, signature_bytes);
    // Reject a file that is not a picture before reading the rest of it.
    format_of(bytes);
    if (is_pipe) {
      read_pipe(file, bytes, pixel_limit);
    } else {
      read_up_to(file, bytes, size);
    }
    return decode_image(bytes, pixel_limit);
  };
  return with_context([&] { return path.string(); }, read_and_decode);
}

bool has_image_extension(const std::filesystem::path& path) { return format_by_extension(path) != nullptr; }

bool can_write_image(const std::filesystem::path& path) {
  const Format* format = format_by_extension(path);
  return format != nullptr && format->encode != nullptr;
}

void write_image(const std::filesystem::path& path, const Image& image) {
  if (!can_write_image(path))
    fail(ErrorCategory::invalid_argument, "{} does not end in .jpg, .png, .bmp or .webp", path.string());
  const Format* format = format_by_extension(path);
  const bool stays_grey = image.format == PixelFormat::grey && format->encode == media::encode_png;
  const media::Canvas canvas = media::Canvas::upright(image, stays_grey ? PixelFormat::grey : PixelFormat::rgb);
  write_file(path, with_context([&] { return path.string(); }, [&] { return format->encode(canvas); }));
}

}  // namespace junco
