#include <fmt/format.h>

#include <cstdio>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "platform/file.h"
#include "platform/interrupts.h"

namespace junco::cli {
namespace {

/// The exit status that shells report for a process killed by a signal.
constexpr int status_for(int signal) { return 128 + signal; }

template <typename Task>
class Job {
 public:
  Job(const CommonOptions& common, const TaskArguments& arguments)
      : arguments_(arguments),
        json_(common.json),
        task_(load_model(common), task_options(common, arguments)),
        inputs_(list_inputs(arguments.inputs, {arguments.draw, arguments.mask}, arguments.pixel_limit)),
        guard_(common) {
    task_.check_pixels();
    if (inputs_.empty()) refuse("the inputs hold only the outputs of an earlier run, which are skipped");
    guard_.add_input(task_.engine().model());
    guard_.add_input(arguments.options.labels);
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
    if (task_.engine().inputs().size() > 1) {
      refuse(common.model + " has other inputs besides the image; use `junco run`, or subclass the task");
    }
    warn_of_fallback(task_.engine(), common.engine);
  }

  int run() {
    catch_interrupts();
    ignore_write_signals();
    Prefetcher prefetcher(inputs_, arguments_);
    bool is_last_and_live = false;
    while (const std::optional<Prefetcher::Item> item = prefetcher.next([&] { return must_stop(); })) {
      is_last_and_live = item->is_live && item->input == &inputs_.back();
      if (item->input != failed_) take(*item);
    }
    // The write error is reported below, so `main` must not see it again.
    if (stdout_error_ != 0) discard_stdout();
    end_input();
    if (!arguments_.trace.empty()) attempt([&] { trace_.save(arguments_.trace); });
    const int signal = interrupt_signal();
    // An interrupt is the normal way to end a live recording; any other work is left unfinished.
    if (signal != 0 && (!is_last_and_live || stdout_error_ != 0)) return status_for(signal);
    if (stdout_error_ == EPIPE) return status_for(broken_pipe_signal);
    if (stdout_error_ != 0)
      report("cannot write to standard output: " + std::generic_category().message(stdout_error_));
    return has_failed_ || stdout_error_ != 0 ? 1 : 0;
  }

 private:
  bool must_stop() const { return interrupt_signal() != 0 || has_live_input_failed_ || stdout_error_ != 0; }

  void report(const std::string& message) {
    progress_.hide();
    print_error(message);
  }

  /// Runs `action`. If it throws, reports the error and returns false.
  template <typename Action>
  bool attempt(const Action& action) try {
    action();
    return true;
  } catch (const std::exception& error) {
    report(error.what());
    has_failed_ = true;
    return false;
  }

  void take(const Prefetcher::Item& item) {
    using Kind = Prefetcher::Item::Kind;
    current_ = item.input;
    damaged_packets_ = item.damaged_packets;
    if (item.kind == Kind::notice) return report(item.message);
    if (item.kind == Kind::end_of_video) return end_input();
    const bool is_done =
        attempt([&] { item.kind == Kind::picture ? process(item) : throw Error(ErrorCategory::io, item.message); });
    if (!is_done) {
      failed_ = item.input;
      end_input();
      // A live source would keep sending frames that fail in the same way.
      if (item.is_live && item.kind == Kind::picture) has_live_input_failed_ = true;
    }
    progress_.advance(item.progress);
  }

  /// However a video ends, what was drawn of it is kept.
  void end_input() {
    if (drawings_) attempt([&] { drawings_->end_video(); });
    if (const int64_t count = std::exchange(damaged_packets_, 0); count > 0)
      report(fmt::format("{}: skipped {} damaged packet{}", current_->source, count, count == 1 ? "" : "s"));
  }

  template <typename Result>
  void print(const Prefetcher::Item& item, const Result& result) try {
    progress_.hide();
    print_result(item, result, json_);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) stdout_error_ = errno != 0 ? errno : EIO;
  } catch (const std::system_error& error) {
    stdout_error_ = error.code().value();
  }

  void process(const Prefetcher::Item& item) {
    Image image = item.frame.image;
    image.region = arguments_.region;
    const auto result = [&] {
      try {
        return task_.run(image);
      } catch (const Error& error) {
        throw Error(error.category(), item.input->source + ": " + error.what());
      }
    }();
    if (!arguments_.trace.empty()) trace_.add(item, task_.last_timing());
    print(item, result);
    if constexpr (!std::is_same_v<Task, Embedder>) {
      if (drawings_) drawings_->write(item, draw(image, result));
    }
    if constexpr (std::is_same_v<Task, Segmenter>) {
      if (masks_) masks_->write(item, Image::view(result.mask, PixelFormat::grey, result.size));
    }
  }

  const TaskArguments& arguments_;
  bool json_;
  Task task_;
  std::vector<Input> inputs_;
  OutputGuard guard_;
  std::optional<Destination> drawings_;
  std::optional<Destination> masks_;
  Trace trace_;
  Progress progress_;
  const Input* current_ = nullptr;
  int64_t damaged_packets_ = 0;    // In `current_`, until they are reported.
  const Input* failed_ = nullptr;  // The last input that failed.
  bool has_failed_ = false;
  bool has_live_input_failed_ = false;
  int stdout_error_ = 0;
};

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
  return Job<Task>(common, arguments).run();
}

template int run_task<Classifier>(const CommonOptions&, const TaskArguments&);
template int run_task<Detector>(const CommonOptions&, const TaskArguments&);
template int run_task<Segmenter>(const CommonOptions&, const TaskArguments&);
template int run_task<PoseEstimator>(const CommonOptions&, const TaskArguments&);
template int run_task<Embedder>(const CommonOptions&, const TaskArguments&);

}  // namespace junco::cli
