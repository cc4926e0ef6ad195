#include "junco/task.h"

#include <atomic>
#include <mutex>
#include <typeinfo>

#include "junco/tasks.h"
#include "vision/task_context.h"
#include "vision/task_runner.h"

namespace junco {

struct TaskBase::State {
  State(const Model& model, const TaskOptions& options) : context(model, options) {}

  TaskContext context;
  vision::TaskRunner runner;
  ForkSafeMutex engine_mutex;
  std::atomic<std::optional<Aspect>> aspect;  // From `set_aspect`.
};

TaskBase::TaskBase(const ModelSource& source, const TaskOptions& options)
    : state_(std::make_unique<State>(source.model, options)) {}

TaskBase::~TaskBase() { close(); }

void TaskBase::check_open() const { state_->runner.check_open(); }

TaskContext& TaskBase::context() { return state_->context; }

vision::TaskRunner& TaskBase::runner() { return state_->runner; }

Engine& TaskBase::engine() {
  check_open();
  return state_->context.engine;
}

const ImageInput& TaskBase::image_input() const { return state_->context.input; }

const std::vector<Finding>& TaskBase::findings() const { return state_->context.findings; }

const std::map<int, std::string>& TaskBase::labels() const { return state_->context.labels.names(); }

int TaskBase::class_count() const { return static_cast<int>(state_->context.labels.count()); }

bool TaskBase::keeps_class(int id) const { return state_->context.labels.keeps(id); }

float TaskBase::default_threshold() const { return state_->context.default_threshold; }

bool TaskBase::knows_pixels() const { return state_->context.pixel_problem.empty(); }

void TaskBase::check_pixels() const { state_->context.check_pixels(); }

bool TaskBase::can_run_copies() {
  return engine().device() == "cpu" && !context().model.is_stateful(context().options.signature);
}

void TaskBase::set_aspect(Aspect aspect) {
  check_open();
  state_->aspect = aspect;
}

Aspect TaskBase::aspect() const { return state_->aspect.load().value_or(state_->context.aspect); }

Timing TaskBase::last_timing() const { return state_->runner.last_timing(); }

Transform TaskBase::lay_out(const Image& image, Aspect aspect) const {
  Transform transform = Transform::of(image, image_input().size, aspect);
  if (state_->context.pads_after) transform.placed.x = transform.placed.y = 0;
  return transform;
}

Transform TaskBase::prepare(const Image& image) {
  const Transform transform = lay_out(image, aspect());
  convert_pixels(image, transform, engine().input(image_input().position));
  return transform;
}

void TaskBase::convert_pixels(const Image& image, const Transform& transform, const Tensor& input) {
  check_pixels();
  // Only the GPU can read a Vulkan image.
  const bool may_feed = (image.vulkan || !uses_image_tensor()) &&
                        input.bytes().data() == engine().input(image_input().position).bytes().data();
  if (may_feed && engine().feed_pixels(image, transform, image_input())) return;
  junco::convert_pixels(image, transform, image_input(), input);
}

bool TaskBase::uses_image_tensor() const {
  const std::type_info& type = typeid(*this);
  return type != typeid(Classifier) && type != typeid(Detector) && type != typeid(Segmenter) &&
         type != typeid(PoseEstimator) && type != typeid(Embedder) && type != typeid(DepthEstimator) &&
         type != typeid(ImageToImage);
}

std::vector<Tensor> TaskBase::outputs() { return state_->context.output_tensors(); }

void TaskBase::run_stages(const Image& image, const StopToken& stop,
                          const std::function<void(const Transform&)>& decode) {
  Transform transform;
  runner().run({[&] { set_up_inputs(); }, [&] { transform = prepare(image); },
                [&](const StopToken& token) { return vision::infer(engine(), context().options.profile, token); },
                [&] { decode(transform); }, &state_->engine_mutex},
               stop);
}

void TaskBase::enqueue(const Image& image, const StopToken& stop, std::function<void(Image)> job) {
  check_open();
  runner().enqueue({std::move(job), stop, image.owned()}, vision::TaskRunner::Worker::own_thread);
}

void TaskBase::close() {
  if (!runner().close()) return;  // The caller is a stage; a later call frees the engine.
  runner().join();
  const std::lock_guard lock(state_->engine_mutex);
  state_->context.engine.close();
}

}  // namespace junco
