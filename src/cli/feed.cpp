#include "cli/feed.h"

#include <strings.h>

#include <algorithm>

#include "junco/error.h"

namespace junco::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_waiting = 2;

bool has_extension(const fs::path& path, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions,
                             [&](const char* known) { return strcasecmp(known, path.extension().c_str()) == 0; });
}

/// Pictures that cannot be read are reported, not passed over.
bool is_named_as_picture(const fs::path& path) {
  return has_image_extension(path) || has_extension(path, {".tif", ".tiff", ".heic", ".heif", ".avif"});
}

/// For a file whose name does not tell, anything but a picture is left to FFmpeg.
bool is_video(const fs::path& path) {
  if (has_video_extension(path) || is_named_as_picture(path)) return has_video_extension(path);
  try {
    read_image(path, 1);
  } catch (const Error& error) {
    return error.category() == ErrorCategory::unsupported;
  }
  return false;
}

void list_folder(const fs::path& root, const fs::path& below, std::vector<Input>& inputs) {
  const fs::path folder = root / below;
  std::error_code problem;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(folder, problem); !problem && next != fs::directory_iterator();
       next.increment(problem)) {
    entries.push_back(*next);
  }
  if (problem) inputs.push_back({folder, below, false, "cannot list " + folder.string() + ": " + problem.message()});
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const fs::path name = entry.path().filename();
    if (name.string().starts_with('.')) continue;
    if (entry.is_directory(problem)) {
      if (!entry.is_symlink(problem)) list_folder(root, below / name, inputs);
    } else if (is_named_as_picture(name) || has_video_extension(name)) {
      inputs.push_back({entry.path(), below / name, has_video_extension(name)});
    }
  }
}

}  // namespace

bool has_video_extension(const fs::path& path) {
  return has_extension(path, {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi",  ".mpg",   ".mpeg", ".ts",  ".mts",
                              ".flv", ".wmv", ".ogv", ".3gp", ".h264", ".h265", ".mjpeg", ".mjpg", ".y4m", ".gif"});
}

std::vector<Input> list_inputs(const std::vector<std::string>& arguments) {
  std::vector<Input> inputs;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const fs::file_status status = fs::status(argument, ignored);
    const fs::path name = fs::path(argument).filename();
    if (fs::is_directory(status)) {
      const size_t before = inputs.size();
      list_folder(argument, {}, inputs);
      if (inputs.size() == before) inputs.push_back({argument, name, false, argument + " holds no pictures or videos"});
    } else if (fs::is_character_file(status) || (!fs::exists(status) && argument.find("://") != std::string::npos)) {
      inputs.push_back({argument, "stream.mp4", true});
    } else {
      inputs.push_back({argument, name, is_video(argument)});
    }
  }
  return inputs;
}

Feed::Feed(const std::vector<Input>& inputs, int64_t pixel_limit, int64_t most_frames)
    : inputs_(inputs), pixel_limit_(pixel_limit), most_frames_(most_frames), thread_([this] { read_all(); }) {}

Feed::~Feed() {
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    if (video_) video_->interrupt();
  }
  changed_.notify_all();
  thread_.join();
}

std::optional<Feed::Item> Feed::next(const std::function<bool()>& gives_up) {
  std::unique_lock lock(mutex_);
  // A signal's handler cannot wake this thread, so it looks up now and then.
  while (items_.empty() && !ended_ && !gives_up()) changed_.wait_for(lock, std::chrono::milliseconds(100));
  if (items_.empty() || gives_up()) return std::nullopt;
  std::optional<Item> item(std::move(items_.front()));
  items_.pop_front();
  changed_.notify_all();
  return item;
}

bool Feed::put(Item item) {
  item.read_end = Clock::now();
  std::unique_lock lock(mutex_);
  // A camera does not wait, so a newer frame takes the place of one that is still unused.
  const bool replaces =
      item.is_live && item.kind == Item::Kind::picture && !items_.empty() && items_.back().input == item.input;
  if (replaces) items_.pop_back();
  changed_.wait(lock, [&] { return items_.size() < most_waiting || ended_; });
  items_.push_back(std::move(item));
  changed_.notify_all();
  return !ended_;
}

void Feed::read_video(Item item, double share) {
  const std::shared_ptr<VideoReader> video = VideoReader::open(item.input->source, pixel_limit_);
  {
    const std::lock_guard lock(mutex_);
    video_ = video;
  }
  const double end = item.progress;
  const int64_t expected = std::min(video->frame_count(), most_frames_);
  item.frame_rate = video->frame_rate();
  item.is_live = video->is_live();
  for (; item.number < most_frames_; ++item.number) {
    item.read_start = Clock::now();
    std::optional<Frame> frame = video->next();
    if (!frame) break;
    item.frame = *std::move(frame);
    item.progress =
        end - share * (expected > 0
                           ? 1 - std::min(static_cast<double>(item.number + 1) / static_cast<double>(expected), 1.0)
                           : 1);
    if (!put(item)) return;
  }
  if (item.number == 0) throw Error(ErrorCategory::io, item.input->source + " has no frames");
}

void Feed::read_all() {
  const double share = 1 / static_cast<double>(inputs_.size());
  for (double progress = 0; const Input& input : inputs_) {
    Item item{.input = &input, .progress = progress += share, .read_start = Clock::now()};
    item.failure = input.problem;
    try {
      if (input.is_video) {
        read_video(item, share);
        item.kind = Item::Kind::end_of_video;
      } else if (item.failure.empty()) {
        item.frame.image = read_image(input.source, pixel_limit_);
      }
    } catch (const Error& error) {
      item.failure = error.what();
    } catch (const std::exception& error) {
      item.failure = input.source + ": " + error.what();
    }
    if (!item.failure.empty()) item.kind = Item::Kind::failure;
    if (!put(std::move(item))) break;
  }
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

}  // namespace junco::cli
