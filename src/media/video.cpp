// FFmpeg takes longer to load than most models take to run, so it is behind a module that is loaded on first use.

#include <dlfcn.h>

#include "base/fail.h"
#include "media/video/module.h"

namespace junco {
namespace {

const media::VideoModule& video_module() {
  static const media::VideoModule* const module = [] {
    void* library = dlopen("libjunco_video.so", RTLD_NOW | RTLD_LOCAL);
    const void* found = library != nullptr ? dlsym(library, "junco_video_module") : nullptr;
    if (found == nullptr) {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
      fail(ErrorCategory::unsupported, "video needs Junco to be built with FFmpeg's libraries: {}", dlerror());
    }
    return static_cast<const media::VideoModule*>(found);
  }();
  return *module;
}

}  // namespace

std::unique_ptr<VideoReader> VideoReader::open(const std::string& source, int64_t pixel_limit) {
  return video_module().open_reader(source, pixel_limit);
}

std::unique_ptr<VideoWriter> VideoWriter::open(const std::filesystem::path& path, double frame_rate) {
  return video_module().open_writer(path, frame_rate);
}

}  // namespace junco
