#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "junco/media.h"

namespace junco::cli {

using Clock = std::chrono::steady_clock;

struct Input {
  std::string source;
  std::filesystem::path name;  ///< For what is written about it: its path within its folder, or else its file name.
  bool is_video = false;
  std::string problem = {};  ///< Why it cannot be read, if that is known already.
};

/// Folders become the pictures and videos in them and below them, in order, without hidden ones.
std::vector<Input> list_inputs(const std::vector<std::string>& arguments);

bool has_video_extension(const std::filesystem::path& path);

/// Reads inputs on a thread of its own, a little ahead of their use.
class Feed {
 public:
  struct Item {
    enum class Kind { picture, end_of_video, failure };

    const Input* input = nullptr;
    Kind kind = Kind::picture;
    Frame frame = {};
    int64_t number = 0;  ///< Within a video.
    double frame_rate = 0;
    bool is_live = false;
    std::string failure = {};
    double progress = 0;  ///< Of all inputs, from 0 to 1.
    Clock::time_point read_start = {};
    Clock::time_point read_end = {};
  };

  /// `most_frames` limits each video.
  Feed(const std::vector<Input>& inputs, int64_t pixel_limit, int64_t most_frames);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  /// Nothing at the end, or once `gives_up()`.
  std::optional<Item> next(const std::function<bool()>& gives_up);

 private:
  void read_all();
  void read_video(Item item, double share);

  /// False if nobody wants more.
  bool put(Item item);

  const std::vector<Input>& inputs_;
  int64_t pixel_limit_;
  int64_t most_frames_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  std::shared_ptr<VideoReader> video_;
  bool ended_ = false;
  std::thread thread_;
};

}  // namespace junco::cli
