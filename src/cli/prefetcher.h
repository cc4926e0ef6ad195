#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "cli/commands.h"
#include "cli/inputs.h"

namespace junco::cli {

/// Reads and decodes inputs on a background thread, slightly ahead of inference.
class Prefetcher {
 public:
  struct Item {
    enum class Kind { picture, notice, end_of_video, failure };

    const Input* input = nullptr;
    Kind kind = Kind::picture;
    Frame frame = {};
    int64_t number = 0;  ///< The frame's number in its video.
    double frame_rate = 0;
    bool is_live = false;
    std::shared_ptr<Soundtrack> sound = {};
    int64_t damaged_packets = 0;  ///< In this video, so far.
    std::string message = {};     ///< For a notice or a failure.
    double progress = 0;          ///< Over all inputs, from 0 to 1.
    Clock::time_point read_start = {};
    Clock::time_point read_end = {};
  };

  /// Without `reads_pictures`, it reads only videos, and leaves each picture file to `read_picture`.
  Prefetcher(const std::vector<Input>& inputs, const TaskArguments& arguments, bool reads_pictures);
  ~Prefetcher();

  /// The next item. Empty at the end, or once `should_stop()` is true.
  std::optional<Item> next(const std::function<bool()>& should_stop);

  /// Reads the picture of an item that has none yet, or makes the item a failure.
  void read_picture(Item& item) const;

 private:
  void read_all();
  void read_video(Item& item, double share);

  /// Queues an item, waiting for room. Returns false if the consumer has stopped.
  bool push(Item item);

  const std::vector<Input>& inputs_;
  const TaskArguments& arguments_;
  bool reads_pictures_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  Clock::time_point connected_;  // When the video was opened or last reconnected.
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace junco::cli
