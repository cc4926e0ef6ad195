// Runs a vision task over pictures and videos.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/ordered_workers.h"
#include "cli/reporter.h"
#include "cli/results.h"
#include "cli/trace.h"

namespace junco::cli {
namespace {

/// How many pictures to work on at once. That uses cores better than sharing out each picture's layers does, but a live
/// source wants each frame soon, and a trace one thing at a time.
int workers_for(const CommonOptions& common, const TaskArguments& arguments) {
  const EngineOptions& engine = common.engine;
  if (!arguments.trace.empty() || !engine.delegates.empty() || (!engine.device.empty() && engine.device != "cpu"))
    return 1;
  int64_t pictures = 0;
  for (const std::string& input : arguments.inputs) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(input, ignored);
    if (!is_folder && !std::filesystem::is_regular_file(input, ignored)) return 1;
    pictures += is_folder                    ? engine.threads
                : has_video_extension(input) ? std::min<int64_t>(arguments.frames, engine.threads)
                                             : 1;
  }
  return static_cast<int>(std::min<int64_t>(pictures, engine.threads));
}

template <typename Task>
class Job {
 public:
  using Make = std::function<std::unique_ptr<Task>(const TaskOptions&)>;

  Job(const CommonOptions& common, const TaskArguments& arguments, Make make)
      : arguments_(arguments),
        options_(task_options(common, arguments)),
        make_(std::move(make)),
        printer_(common, arguments),
        guard_(common) {
    set_up_task(common);
    inputs_ = list_inputs(arguments.inputs, {arguments.draw, arguments.mask}, arguments.pixel_limit);
    if (inputs_.empty()) refuse("the inputs hold only the outputs of an earlier run, which are skipped");
    guard_.add_input(task_->engine().model());
    guard_.add_input(arguments.options.labels);
    guard_.add_input(arguments.detector);
    for (const Input& input : inputs_) guard_.add_input(input.path());
    const bool has_many = arguments.inputs.size() > 1 || inputs_[0].source != arguments.inputs[0];
    if (!arguments.draw.empty())
      drawings_.emplace(Destination::Kind::drawings, arguments.draw, inputs_, has_many, common.force, guard_);
    if (!arguments.mask.empty())
      masks_.emplace(Destination::Kind::masks, arguments.mask, inputs_, has_many, common.force, guard_);
    if (!arguments.trace.empty()) {
      guard_.add_output(arguments.trace, "the trace", OutputKind::trace);
      // The folders of --draw and --mask are created later, as needed.
      const auto is_in = [&](const std::string& folder) {
        return !folder.empty() && arguments.trace.starts_with(folder);
      };
      if (!is_in(arguments.draw) && !is_in(arguments.mask)) require_parent_folder(arguments.trace);
    }
    if (task_->engine().inputs().size() > 1) {
      refuse(common.model + " has other inputs besides the image; use `junco run`, or subclass the task");
    }
    warn_of_fallback(task_->engine(), common.engine);
  }

  int run() {
    Reporter::start();
    Prefetcher prefetcher(inputs_, arguments_, workers_ == 1);
    const auto source = [&] {
      return prefetcher.next([&] { return reporter_.must_stop() || has_live_input_failed_; });
    };
    if (workers_ == 1) {
      while (std::optional<Prefetcher::Item> item = source()) take(compute(*task_, *std::move(item)));
    } else {
      OrderedWorkers<Prefetcher::Item, Outcome> workers(workers_, source,
                                                        [&](int number) { return hire(number, prefetcher); });
      for (std::optional<Outcome> outcome; (outcome = workers.next()) && !reporter_.must_stop();)
        take(*std::move(outcome));
    }
    end_input();
    end_sequence();
    if (!arguments_.trace.empty()) reporter_.attempt([&] { trace_.save(arguments_.trace); });
    return reporter_.exit_status(is_last_and_live_);
  }

 private:
  using Kind = Prefetcher::Item::Kind;
  using Result = decltype(std::declval<Task>().run(Image()));

  static constexpr bool is_detector = std::is_same_v<Task, Detector>;
  static constexpr bool is_landmarker = std::is_same_v<Task, Landmarker>;

  struct Outcome {
    Prefetcher::Item item;
    std::optional<Result> result = {};
    Timing timing = {};
  };

  void set_up_task(const CommonOptions& common) {
    // A landmarker follows objects from one frame to the next.
    workers_ = is_landmarker ? 1 : workers_for(common, arguments_);
    options_.threads /= workers_;
    if (arguments_.track) options_.threshold = std::min(options_.threshold.value_or(1), TrackerOptions().low_threshold);
    task_ = make_(options_);
    if constexpr (!is_landmarker) {
      task_->check_pixels();
      track_threshold_ = arguments_.options.threshold.value_or(task_->default_threshold());
      if (is_detector && !arguments_.mask.empty() &&
          std::ranges::count(task_->findings(), "masks", &Finding::topic) == 0)
        refuse(common.model + " gives no masks; leave out --mask");
      if (workers_ == 1 || task_->can_run_copies()) return;
      workers_ = 1;
      options_.threads = common.engine.threads;
      task_.reset();
      task_ = make_(options_);
    }
  }

  std::function<Outcome(Prefetcher::Item)> hire(int number, const Prefetcher& prefetcher) const try {
    return [this, &prefetcher, task = number == 0 ? task_ : make_(options_)](Prefetcher::Item item) {
      prefetcher.read_picture(item);
      return compute(*task, std::move(item));
    };
  } catch (const std::exception&) {
    // There may be no memory for another copy of the task. The first one then does more.
    return {};
  }

  Outcome compute(Task& task, Prefetcher::Item given) const {
    Outcome outcome{std::move(given)};
    Prefetcher::Item& item = outcome.item;
    if (item.kind != Kind::picture || item.input == failed_) return outcome;
    item.frame.image.region = arguments_.region;
    try {
      if constexpr (is_landmarker) {
        if (item.number == 0) task.reset();
        outcome.result = item.input->is_video ? task.follow(item.frame.image) : task.run(item.frame.image);
      } else {
        outcome.result = task.run(item.frame.image);
      }
      outcome.timing = task.last_timing();
    } catch (const std::exception& error) {
      item.message = item.input->source + ": " + error.what();
    }
    return outcome;
  }

  void take(Outcome outcome) {
    const Prefetcher::Item& item = outcome.item;
    is_last_and_live_ = item.is_live && item.input == &inputs_.back();
    if (item.input == failed_) return;
    // Pictures in a row are tracked as the frames of one video.
    if (current_ != nullptr && current_ != item.input && (current_->is_video || item.input->is_video)) end_sequence();
    current_ = item.input;
    damaged_packets_ = item.damaged_packets;
    if (item.kind == Kind::notice) return reporter_.report(item.message);
    if (item.kind == Kind::end_of_video) return end_input();
    const bool is_done = reporter_.attempt([&] {
      if (!outcome.result) throw Error(ErrorCategory::io, item.message);
      if (!arguments_.trace.empty()) trace_.add(item, outcome.timing);
      write(item, *std::move(outcome.result));
    });
    if (!is_done) {
      failed_ = item.input;
      end_input();
      // A live source would keep sending frames that fail in the same way.
      if (item.is_live && item.kind == Kind::picture) has_live_input_failed_ = true;
    }
    reporter_.progress.advance(item.progress);
  }

  /// However a video ends, what was drawn of it is kept.
  void end_input() {
    if (drawings_) reporter_.attempt([&] { drawings_->end_video(); });
    if (const int64_t count = std::exchange(damaged_packets_, 0); count > 0)
      reporter_.report(fmt::format("{}: skipped {} damaged packet{}", current_->source, count, count == 1 ? "" : "s"));
  }

  void end_sequence() {
    if (tracker_) reporter_.print([&] { printer_.print_totals(counters_); });
    tracker_.reset();
  }

  std::vector<Detection> track(const Prefetcher::Item& item, std::vector<Detection> detections) {
    if (!tracker_) {
      // An object may be hidden for a second, however fast the frames come.
      const auto lost_frames =
          static_cast<int>(std::clamp<double>(item.frame_rate, TrackerOptions().lost_frames, 1000));
      tracker_.emplace(TrackerOptions{.threshold = track_threshold_, .lost_frames = lost_frames});
      counters_ = arguments_.counters;
    }
    detections = tracker_->update(std::move(detections));
    for (Counter& counter : counters_) counter.update(detections);
    return detections;
  }

  void write(const Prefetcher::Item& item, Result result) {
    const Image& image = item.frame.image;
    const Place place =
        item.input->is_video ? Place{item.input->source, item.number, item.frame.seconds} : Place{item.input->source};
    if constexpr (is_detector) {
      if (arguments_.track) result = track(item, std::move(result));
      reporter_.print([&] { printer_.print(place, result, counters_); });
      if (drawings_) drawings_->write(item, draw(image, result, counters_));
      if (masks_) masks_->write(item, instance_numbers(image.displayed_size(), result));
    } else {
      reporter_.print([&] { printer_.print(place, result); });
      if constexpr (std::is_same_v<Task, ImageToImage>) {
        // Only masks are saved in grey, which is how they are told from drawings.
        if (drawings_) drawings_->write(item, draw(result, std::vector<Detection>()));
      } else if constexpr (std::is_same_v<Task, DepthEstimator>) {
        if (drawings_) drawings_->write(item, draw(result));
      } else if constexpr (!std::is_same_v<Task, Embedder>) {
        if (drawings_) drawings_->write(item, draw(image, result));
      }
      if constexpr (std::is_same_v<Task, Segmenter>) {
        if (masks_) masks_->write(item, Image::view(result.mask, PixelFormat::grey, result.size));
      }
    }
  }

  const TaskArguments& arguments_;
  TaskOptions options_;
  Make make_;
  std::shared_ptr<Task> task_;
  int workers_ = 1;
  std::vector<Input> inputs_;
  ResultPrinter printer_;
  OutputGuard guard_;
  std::optional<Destination> drawings_;
  std::optional<Destination> masks_;
  Trace trace_;
  Reporter reporter_;
  float track_threshold_ = 0;
  std::optional<Tracker> tracker_;
  std::vector<Counter> counters_;
  const Input* current_ = nullptr;
  int64_t damaged_packets_ = 0;                 // In `current_`, until they are reported.
  std::atomic<const Input*> failed_ = nullptr;  // The last input that failed.
  std::atomic<bool> has_live_input_failed_ = false;
  bool is_last_and_live_ = false;
};

template <typename Task>
int run_on(const Model& model, const CommonOptions& common, const TaskArguments& arguments) {
  return Job<Task>(common, arguments,
                   [&](const TaskOptions& options) { return std::make_unique<Task>(model, options); })
      .run();
}

std::unique_ptr<Landmarker> make_landmarker(const CommonOptions& common, const std::string& detector,
                                            const TaskOptions& options) {
  if (detector.empty())
    return std::make_unique<Landmarker>(std::filesystem::path(common.model), options, common.limits);
  return std::make_unique<Landmarker>(load_model(common), Model::load(detector, {.limits = common.limits}), options);
}

}  // namespace

TaskOptions task_options(const CommonOptions& common, const TaskArguments& arguments) {
  TaskOptions options = arguments.options;
  options.device = common.engine.device;
  options.threads = common.engine.threads;
  options.signature = common.engine.signature;
  options.shapes = common.engine.shapes;
  options.delegates = common.engine.delegates;
  options.twin = common.engine.twin;
  options.gpu = common.engine.gpu;
  options.precision = common.engine.precision;
  options.profile = !arguments.trace.empty();
  return options;
}

template <typename Task>
int run_task(const CommonOptions& common, const TaskArguments& arguments) {
  if constexpr (std::is_same_v<Task, Landmarker>) {
    return Job<Task>(common, arguments, std::bind_front(make_landmarker, common, arguments.detector)).run();
  } else {
    return run_on<Task>(load_model(common), common, arguments);
  }
}

int classify_pictures(const Model& model, const CommonOptions& common, const TaskArguments& arguments) {
  return run_on<Classifier>(model, common, arguments);
}

template int run_task<Detector>(const CommonOptions&, const TaskArguments&);
template int run_task<Segmenter>(const CommonOptions&, const TaskArguments&);
template int run_task<PoseEstimator>(const CommonOptions&, const TaskArguments&);
template int run_task<Landmarker>(const CommonOptions&, const TaskArguments&);
template int run_task<DepthEstimator>(const CommonOptions&, const TaskArguments&);
template int run_task<ImageToImage>(const CommonOptions&, const TaskArguments&);
template int run_task<Embedder>(const CommonOptions&, const TaskArguments&);

}  // namespace junco::cli
