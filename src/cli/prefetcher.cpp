#include "cli/prefetcher.h"

#include <algorithm>

#include "junco/error.h"

namespace junco::cli {
namespace {

constexpr size_t max_queued = 2;

// Frames buffered while a stream was opening arrive in a burst, which does not mean that the model is too slow.
constexpr std::chrono::seconds time_to_catch_up(2);

/// Makes the item a failure if `read` throws.
template <typename Read>
void attempt_read(Prefetcher::Item& item, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    item.message = error.what();
  } catch (const std::exception& error) {
    item.message = item.input->source + ": " + error.what();
  }
  item.kind = Prefetcher::Item::Kind::failure;
}

}  // namespace

Prefetcher::Prefetcher(const std::vector<Input>& inputs, const TaskArguments& arguments, bool reads_pictures)
    : inputs_(inputs), arguments_(arguments), reads_pictures_(reads_pictures), thread_([this] { read_all(); }) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
  }
  for (const Input& input : inputs_) {
    if (input.piped_video) input.piped_video->interrupt();
  }
  changed_.notify_all();
  thread_.join();
}

std::optional<Prefetcher::Item> Prefetcher::next(const std::function<bool()>& should_stop) {
  std::unique_lock lock(mutex_);
  // A signal handler cannot notify a condition variable, so this polls.
  while (items_.empty() && !ended_ && !should_stop()) changed_.wait_for(lock, std::chrono::milliseconds(100));
  if (items_.empty() || should_stop()) return std::nullopt;
  std::optional<Item> item(std::move(items_.front()));
  items_.pop_front();
  changed_.notify_all();
  return item;
}

bool Prefetcher::push(Item item) {
  item.read_end = Clock::now();
  std::unique_lock lock(mutex_);
  // A live source does not wait, so a newer frame replaces one that is still queued.
  const bool replaces = item.is_live && item.kind == Item::Kind::picture && !items_.empty() &&
                        items_.back().input == item.input && items_.back().kind == Item::Kind::picture;
  if (replaces && item.read_end > connected_ + time_to_catch_up) items_.pop_back();
  changed_.wait(lock, [&] { return items_.size() < max_queued || ended_; });
  items_.push_back(std::move(item));
  changed_.notify_all();
  return !ended_;
}

void Prefetcher::read_video(Item& item, double share) {
  const auto notify = [&](const std::string& message) {
    connected_ = Clock::now();
    Item notice = item;
    notice.kind = Item::Kind::notice;
    notice.message = message;
    push(std::move(notice));
  };
  std::shared_ptr<VideoReader> video = item.input->piped_video;
  if (!video) {
    video = VideoReader::open(item.input->source, {.pixel_limit = arguments_.pixel_limit,
                                                   .reconnect_seconds = arguments_.reconnect_seconds,
                                                   .cancelled = [this] { return ended_.load(); },
                                                   .notify = notify});
  }
  connected_ = Clock::now();
  if (!arguments_.draw.empty()) item.sound = video->sound();
  const double end = item.progress;
  const int64_t expected = std::min(video->frame_count(), arguments_.frames);
  item.frame_rate = video->frame_rate();
  item.is_live = video->is_live();
  for (; item.number < arguments_.frames; ++item.number) {
    item.read_start = Clock::now();
    std::optional<Frame> frame = video->next();
    item.damaged_packets = video->damaged_packets();
    if (!frame) break;
    item.frame = *std::move(frame);
    const double done = expected > 0 ? static_cast<double>(item.number + 1) / static_cast<double>(expected) : 0;
    item.progress = end - share * (1 - std::min(done, 1.0));
    if (!push(item)) return;
  }
  item.progress = end;
  if (item.number == 0) throw Error(ErrorCategory::io, item.input->source + " has no frames");
}

void Prefetcher::read_picture(Item& item) const {
  const Input& input = *item.input;
  if (item.kind != Item::Kind::picture || item.frame.image.size != Size{}) return;
  attempt_read(item, [&] {
    item.frame.image = input.piped_picture ? *input.piped_picture : read_image(input.path(), arguments_.pixel_limit);
  });
}

void Prefetcher::read_all() {
  const double share = 1 / static_cast<double>(inputs_.size());
  for (double progress = 0; const Input& input : inputs_) {
    Item item{.input = &input, .progress = progress += share, .read_start = Clock::now()};
    item.message = input.problem;
    if (!item.message.empty()) {
      item.kind = Item::Kind::failure;
    } else if (input.is_video) {
      attempt_read(item, [&] {
        read_video(item, share);
        item.kind = Item::Kind::end_of_video;
      });
    } else if (reads_pictures_) {
      read_picture(item);
    }
    if (!push(std::move(item))) break;
  }
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

}  // namespace junco::cli
