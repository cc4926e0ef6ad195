#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <future>

#include "junco/engine.h"
#include "junco/error.h"
#include "junco/fork.h"
#include "junco/pixels.h"
#include "junco/stop_token.h"

namespace junco {

/// Unset options come from the model: its metadata, its graph, or the defaults of its family.
struct TaskOptions {
  std::optional<float> threshold = {};  ///< Results with at least this score are kept.
  std::optional<int> top = {};          ///< The most results to keep; 0 for all.
  std::optional<Aspect> aspect = {};
  std::filesystem::path labels = {};          ///< A label file.
  std::vector<std::string> label_names = {};  ///< Alternatively, the names themselves.
  std::vector<std::string> allow = {};        ///< Labels or ids of the only classes to keep.
  std::vector<std::string> deny = {};
  std::string device = {};  ///< As in `EngineOptions`, like `threads`, `signature` and `shapes`.
  int threads = 1;
  std::string signature = {};
  std::map<std::string, Shape> shapes = {};
  std::string input = {};                 ///< The name of the input that takes the image.
  std::vector<std::string> outputs = {};  ///< The tensors to decode, by name. They may be intermediate ones.
  std::string layout = {};                ///< The output layout, such as "yolov8", if it is ambiguous.
  std::vector<float> mean = {};           ///< See `Normalization`. One number, or one for each channel.
  std::vector<float> deviation = {};
  bool bgr = false;                   ///< Whether the model takes BGR instead of RGB.
  std::optional<float> overlap = {};  ///< The IoU threshold of non-maximum suppression.
  bool normalize = false;             ///< L2-normalises an embedding.
  bool profile = false;               ///< Times each of the engine's steps too.
  std::vector<Delegate> delegates = {};
  std::optional<std::filesystem::path> twin = {};
  GpuOptions gpu = {};
  std::string pixels = {};                  ///< The pixel range: "0..1", "-1..1", "0..255", "imagenet" or "caffe".
  std::optional<bool> antialias = {};       ///< Whether to antialias when shrinking a picture.
  std::optional<Precision> precision = {};  ///< As in `EngineOptions`.
  std::vector<float> anchors = {};          ///< For raw YOLO grids: the width and the height of each anchor.
};

/// Something that a task has worked out about its model.
struct Finding {
  std::string topic;
  std::string value;
  bool assumed = false;  ///< Whether it is a default that neither the model nor an option confirms.
};

struct Timing {
  std::chrono::steady_clock::time_point start;
  Milliseconds prepare{};
  Milliseconds infer{};
  Milliseconds decode{};
  std::vector<StepProfile> steps;  ///< With `TaskOptions::profile`.
};

/// A model, its path or its bytes.
struct ModelSource {
  ModelSource(Model loaded) : model(std::move(loaded)) {}

  template <typename Source>
  requires requires(const Source& source) { Model::load(source); }
  ModelSource(const Source& source) : model(Model::load(source)) {}

  Model model;
};

struct TaskContext;
namespace vision {
class TaskRunner;
}

/// The part of `VisionTask` that does not depend on its result. Any thread may call it; runs take turns.
class JUNCO_API TaskBase {
 public:
  TaskBase(const TaskBase&) = delete;
  TaskBase& operator=(const TaskBase&) = delete;
  virtual ~TaskBase();

  /// While a run is under way, only its stages may use the engine.
  Engine& engine();

  const ImageInput& image_input() const;
  const std::vector<Finding>& findings() const;

  /// The names of the classes, by id. Empty if neither the model nor an option gives any.
  const std::map<int, std::string>& labels() const;

  /// How many classes the model has; 0 if its outputs do not tell.
  int class_count() const;

  /// Whether the options `allow` and `deny` keep a class.
  bool keeps_class(int id) const;

  /// The threshold that applies if the option `threshold` is not set.
  float default_threshold() const;

  /// Whether an option or the model gives the pixel range.
  bool knows_pixels() const;

  /// Throws unless an option or the model gives the pixel range. `convert_pixels` checks the same, so this only reports
  /// the error earlier.
  void check_pixels() const;

  /// Whether several tasks like this one, each on its own thread, could share out a job's pictures. They cannot if the
  /// model keeps state from run to run, or is on a device other than the CPU.
  bool can_run_copies();

  /// Takes effect from the next run.
  void set_aspect(Aspect aspect);
  Aspect aspect() const;

  /// Of the last run that succeeded.
  Timing last_timing() const;

  /// Cancels all runs, waits for them to end, and frees the engine. It may be called again; any other later use throws.
  /// A subclass that may still be running when it is destroyed must call it in its own destructor.
  void close();

 protected:
  TaskBase(const ModelSource& source, const TaskOptions& options);

  /// Called before the first run. It is the place to fill inputs other than the image, which start as zeros,
  /// except for DETR's `pixel_mask` and `orig_target_sizes`.
  virtual void set_up_inputs() {}

  /// The crop or letterbox for an image. A letterbox is centred, unless the model's family pads only after the image.
  Transform lay_out(const Image& image, Aspect aspect) const;

  /// Preprocessing. It works out the crop or letterbox from the aspect mode, and calls `convert_pixels`.
  virtual Transform prepare(const Image& image);
  virtual void convert_pixels(const Image& image, const Transform& transform, const Tensor& input);

  /// Whether a stage may read or change the image's tensor. If none does, `convert_pixels` leaves the work to a GPU
  /// where it can, and the tensor as it was. It is true for every class but the ready-made ones, unless overridden.
  virtual bool uses_image_tensor() const;

  /// The tensors that `TaskOptions::outputs` names, or else all outputs.
  std::vector<Tensor> outputs();

  TaskContext& context();
  vision::TaskRunner& runner();
  void check_open() const;
  void run_stages(const Image& image, const StopToken& stop, const std::function<void(const Transform&)>& decode);
  void enqueue(const Image& image, const StopToken& stop, std::function<void(Image)> job);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The result of an asynchronous run. Copies share it.
template <typename Result>
class Future {
 public:
  Future(std::shared_future<Result> result, StopSource stop) : result_(std::move(result)), stop_(std::move(stop)) {}

  /// Waits, and throws whatever the run threw.
  Result get() const {
    if (is_inherited() && result_.wait_for(Milliseconds()) != std::future_status::ready) {
      throw Error(ErrorCategory::invalid_state,
                  "the run was queued before this process was forked, so its result is the parent's; run it again");
    }
    return result_.get();
  }

  void wait() const {
    if (!is_inherited()) result_.wait();
  }

  /// Whether the run ended in that time.
  bool wait_for(Milliseconds time) const {
    return is_inherited() || result_.wait_for(time) == std::future_status::ready;
  }

  /// Unless it ends first, the run stops before its next stage or engine step, with a `cancelled` error. One that has
  /// not started frees its pixels at once.
  void cancel() const {
    if (!is_inherited()) stop_.request_stop();
  }

 private:
  bool is_inherited() const { return process_ != process_id(); }

  std::shared_future<Result> result_;
  mutable StopSource stop_;
  int process_ = process_id();
};

/// Calls a function on a thread of its choice, such as that of a user interface.
using Executor = std::function<void(std::function<void()>)>;

/// Takes an image through three stages: prepare, infer, decode. A subclass supplies `decode`.
template <typename Result>
class VisionTask : public TaskBase {
 public:
  using Callback = std::function<void(const Future<Result>&)>;

  explicit VisionTask(const ModelSource& source, const TaskOptions& options = {}) : TaskBase(source, options) {}

  Result run(const Image& image, const StopToken& stop = {}) {
    check_open();
    return result_of(image, stop);
  }

  /// Queues a run, with a copy of the pixels unless the image owns them. While 64 MiB of pixels are queued, it first
  /// waits for room. When the run has ended, however it ended, `done` is handed to `executor` or, without one, called
  /// on the task's own thread. What it throws there is dropped.
  Future<Result> run_async(const Image& image, Callback done = {}, Executor executor = {}) {
    const StopSource stop;
    const auto job = std::make_shared<std::packaged_task<Result(Image&)>>(
        [this, token = stop.get_token()](Image& held) { return result_of(std::exchange(held, {}), token); });
    Future<Result> future(job->get_future().share(), stop);
    enqueue(image, stop.get_token(), [job, future, done = std::move(done), executor = std::move(executor)](Image held) {
      (*job)(held);
      if (done) executor ? executor([done, future] { done(future); }) : done(future);
    });
    return future;
  }

 protected:
  /// Postprocessing. It reads the engine's outputs, and maps positions back through `transform`.
  virtual Result decode(const Transform& transform) = 0;

 private:
  Result result_of(const Image& image, const StopToken& stop) {
    std::optional<Result> result;
    run_stages(image, stop, [&](const Transform& transform) { result.emplace(decode(transform)); });
    return *std::move(result);
  }
};

/// A tensor's values as floats, with its scale and zero point applied.
JUNCO_API std::vector<float> dequantize(const Tensor& tensor);

}  // namespace junco
