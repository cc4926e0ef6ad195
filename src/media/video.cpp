// FFmpeg takes longer to load than most models take to run, so it is behind a module that is loaded on first use.

#include <algorithm>
#include <cstdlib>

#include "junco/fork.h"
#include "media/display.h"
#include "media/video/module.h"
#include "platform/pipe.h"
#include "platform/shared_library.h"

namespace junco {
namespace {

/// FFmpeg's structs change with each major version, so each has its own module. Takes the newest whose libraries load.
const media::VideoModule& load_video_module() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Junco never sets the environment.
  if (const char* chosen = std::getenv("JUNCO_FFMPEG"); chosen != nullptr && *chosen != '\0') {
    return load_module<media::VideoModule>(text("video_{}", chosen),
                                           text("cannot use FFmpeg {}, which JUNCO_FFMPEG asks for", chosen));
  }
  const std::vector<int> versions{JUNCO_FFMPEG_VERSIONS};
  require_support(!versions.empty(),
                  "video and sound need FFmpeg, and Junco was built without it; install FFmpeg's headers "
                  "(libavdevice-dev on Debian and Ubuntu), and build again");
  std::string reasons;
  for (const int version : versions) {
    try {
      return load_module<media::VideoModule>(text("video_{}", version), text("FFmpeg {}", version));
    } catch (const Error& error) {
      reasons += text("\n  {}", error.what());
    }
  }
  fail(ErrorCategory::unsupported,
       "video and sound need FFmpeg's shared libraries; install FFmpeg (apt-get install ffmpeg on Debian and Ubuntu). "
       "This build of Junco tried:{}",
       reasons);
}

const media::VideoModule& video_module() {
  // A child forked now would deadlock waiting for the module to load.
  const ForkDelay delay;
  static const auto& module = load_video_module();
  return module;
}

media::Raster raster_of(const Image& frame) {
  const media::Canvas rgb = media::Canvas::upright(frame, PixelFormat::rgb);
  media::Raster raster(frame.size.width, frame.size.height, {}, INT64_MAX);
  std::copy_n(rgb.pixels, 3 * raster.pixel_count(), raster.row(0));
  return raster;
}

std::unique_ptr<VideoReader> open_reader(media::VideoSource source, const VideoOptions& options) {
  source.colors = {raster_of, [](const media::Raster& raster) { return media::to_srgb(raster).image; }};
  return video_module().open_reader(source, options);
}

/// Removes the user name and password from a URL, for use in messages.
std::string without_password(std::string source) {
  const size_t host = source.find("://");
  const size_t at = host == std::string::npos ? host : source.rfind('@', source.find('/', host + 3));
  return at == std::string::npos || at < host ? source : source.erase(host + 3, at - host - 2);
}

/// Whether this is an MP4 or QuickTime file whose index (the moov box) does not precede its frames.
bool has_index_last(Pipe& pipe) {
  constexpr size_t box_header = 8;
  constexpr size_t longest_preamble = 1 << 20;
  for (size_t at = 0; at < longest_preamble;) {
    const std::string_view bytes = pipe.peek(at + box_header);
    if (bytes.size() < at + box_header) return false;
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "moov" || (at == 0 && type != "ftyp" && type != "wide" && type != "mdat")) return false;
    size_t size = 0;
    for (const char byte : bytes.substr(at, 4)) size = size << 8 | static_cast<uint8_t>(byte);
    if (type == "mdat" || size < box_header) break;
    at += size;
  }
  return true;
}

/// Calls `open` with the source for a pipe. A spooled file lasts only until that returns.
template <typename Open>
auto open_piped(const std::shared_ptr<Pipe>& pipe, const Open& open) {
  if (pipe->peek(1).empty()) fail(ErrorCategory::io, "{} is empty", pipe->name());
  if (has_index_last(*pipe)) return open({pipe->spool().path(), pipe->name()});
  return open({"", pipe->name(), std::bind_front(&Pipe::read, pipe)});
}

template <typename Open>
auto open_source(std::string source, const Cancelled& cancelled, const Open& open) {
  // Open it by its path, so that a writer to the same file can tell that it is being read.
  constexpr std::string_view file_scheme = "file://";
  if (source.starts_with(file_scheme)) source.erase(0, file_scheme.size());
  if (is_pipe(source)) return open_piped(std::make_shared<Pipe>(source, cancelled), open);
  if (source == "-") return open({"/dev/stdin", "standard input"});
  return open({source, without_password(source)});
}

std::span<const uint8_t> piped_bytes(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

bool starts_as_picture(Pipe& pipe) try {
  constexpr size_t longest_signature = 256;
  decode_image(piped_bytes(pipe.peek(longest_signature).substr(0, longest_signature)), 1);
  return true;
} catch (const Error& error) {
  if (error.category() == ErrorCategory::cancelled) throw;
  return error.category() != ErrorCategory::unsupported;
}

/// Reads to the pipe's end, or until a second picture follows the first.
bool holds_one_picture(Pipe& pipe, int64_t pixel_limit) {
  using namespace std::string_view_literals;
  const bool is_jpeg = pipe.peek(2).starts_with("\xff\xd8");
  if (!is_jpeg && !pipe.peek(4).starts_with("\x89PNG")) return true;
  const std::string_view boundary = is_jpeg ? "\xff\xd9\xff\xd8\xff" : "IEND\xae\x42\x60\x82\x89PNG";
  for (size_t seen = 0; static_cast<int64_t>(seen / 16) <= pixel_limit;) {
    const std::string_view bytes = pipe.peek(seen + 1);
    if (bytes.size() == seen) break;
    const size_t at = bytes.find(boundary, seen - std::min(seen, boundary.size()));
    // Cameras append previews and gain maps to a photo, and list them in an MPF segment.
    if (at != std::string_view::npos) return is_jpeg && bytes.substr(0, at).find("MPF\0"sv) != std::string_view::npos;
    seen = bytes.size();
  }
  return true;
}

}  // namespace

std::unique_ptr<VideoReader> VideoReader::open(const std::string& source, const VideoOptions& options) {
  return open_source(source, options.cancelled,
                     [&](const media::VideoSource& own) { return open_reader(own, options); });
}

std::variant<Image, std::unique_ptr<VideoReader>> open_pipe(const std::string& source, const VideoOptions& options) {
  const auto pipe = std::make_shared<Pipe>(source, options.cancelled);
  if (!starts_as_picture(*pipe) || !holds_one_picture(*pipe, options.pixel_limit))
    return open_piped(pipe, [&](const media::VideoSource& own) { return open_reader(own, options); });
  // A pipe may never end. No format takes more than 16 bytes for a pixel, or this much for its metadata.
  const size_t max_bytes = 16 * std::min<int64_t>(options.pixel_limit, INT32_MAX) + (64 << 20);
  const std::string_view bytes = pipe->peek(max_bytes);
  return with_context([&] { return pipe->name(); },
                      [&] { return decode_image(piped_bytes(bytes), options.pixel_limit); });
}

std::unique_ptr<VideoWriter> VideoWriter::open(const std::filesystem::path& path, double frame_rate,
                                               std::shared_ptr<Soundtrack> sound) {
  return video_module().open_writer(path, frame_rate, std::move(sound));
}

bool is_microphone(const std::string& source) {
  std::error_code ignored;
  return (source == "mic" || source.starts_with("alsa:") || source.starts_with("pulse:")) &&
         !std::filesystem::exists(source, ignored);
}

std::unique_ptr<AudioReader> AudioReader::open(const std::string& source, int sample_rate,
                                               const std::function<bool()>& cancelled) {
  const Cancelled polled = cancelled ? cancelled : [] { return false; };
  const auto open_sound = [&](media::VideoSource own) {
    own.is_sound = true;
    return video_module().open_audio(own, sample_rate, polled);
  };
  if (!is_microphone(source)) return open_source(source, polled, open_sound);
  const std::string full = source == "mic" ? "alsa:default" : source;
  const size_t colon = full.find(':');
  return open_sound(
      {.location = full.substr(colon + 1), .name = "the microphone " + full, .device = full.substr(0, colon)});
}

std::vector<float> read_audio(const std::string& source, int sample_rate) {
  const std::unique_ptr<AudioReader> reader = AudioReader::open(source, sample_rate);
  if (reader->is_live())
    fail(ErrorCategory::invalid_argument, "{} is live, and has no end; read it piece by piece",
         without_password(source));
  std::vector<float> samples;
  while (const std::optional<std::vector<float>> more = reader->next())
    samples.insert(samples.end(), more->begin(), more->end());
  return samples;
}

std::vector<float> resample(std::span<const float> samples, int from_rate, int to_rate) {
  return from_rate == to_rate ? std::vector(samples.begin(), samples.end())
                              : video_module().resample(samples, from_rate, to_rate);
}

}  // namespace junco
