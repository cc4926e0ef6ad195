#include "junco/engine.h"

#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/pixel_conversion.h"
#include "runtime/bindings.h"
#include "runtime/devices.h"
#include "runtime/execution.h"
#include "runtime/io_lookup.h"
#include "runtime/precision.h"

namespace junco {

struct Engine::State {
  State(DeviceChoice choice, const EngineOptions& options, const PrecisionChoice& precision)
      : model(std::move(choice.model)),
        data(*model.data_),
        key{.graph = data.graph_index(options.signature), .kept = options.keep, .isa = &cpu::chosen_isa(precision.cpu)},
        precision(precision.wanted),
        imported(data.imported.graphs[key.graph]),
        input_lookup(data, key.graph, true),
        output_lookup(data, key.graph, false),
        variables(options.variables ? *options.variables : Variables(model)),
        accelerators(std::move(choice.accelerators)),
        device(std::move(choice.device)),
        device_owner(choice.has_opened_device ? process_id() : 0),
        pool(options.threads) {
    if (variables.state_->model.data_ != model.data_) {
      fail(ErrorCategory::invalid_argument,
           "{}: these variables belong to another Model; share one Model between the engines", data.label());
    }
    for (const int index : key.kept) {
      if (index < 0 || index >= std::ssize(imported.tensors)) {
        fail(ErrorCategory::invalid_argument, "{} has no tensor {} to keep; it has {} tensors", data.label(), index,
             imported.tensors.size());
      }
    }
    if (options.keep_all) {
      for (const Node& node : imported.graph.nodes) {
        std::ranges::copy_if(node.outputs, std::back_inserter(key.kept),
                             [&](ValueId id) { return id < std::ssize(imported.tensors); });
      }
    }
    for (const ValueId id : imported.graph.inputs) key.input_shapes.push_back(imported.graph[id].shape);
    std::vector<Shape> shapes = options.input_shapes.empty() ? key.input_shapes : options.input_shapes;
    check_input_count(shapes.size());
    for (const auto& [name, shape] : options.shapes) shapes[input_lookup.position(name)] = shape;
    if (options.input_shapes.empty()) require_input_shapes(data, key.graph, options.shapes);
    plan(std::move(shapes));
  }

  ~State() {
    if (!is_forked() && !variables.state_->mutex.is_abandoned()) return;
    // Leak on purpose. Closing the device would wait for threads that only the parent process has, or close it for the
    // parent too. And a run that a fork interrupted has left objects that cannot safely be destroyed.
    static_cast<void>(new (std::nothrow) std::tuple(std::move(execution), std::move(accelerators), variables));
  }

  bool is_forked() const { return device_owner != 0 && device_owner != process_id(); }

  void check_process() const {
    if (is_forked()) {
      fail(ErrorCategory::invalid_state, "{} was opened before this process was forked; build a new engine in it",
           device.device);
    }
  }

  void check_input_count(size_t count) const {
    if (count != key.input_shapes.size()) {
      fail(ErrorCategory::invalid_argument, "{} takes {} inputs, not {}", data.label(), key.input_shapes.size(), count);
    }
  }

  /// Compiles for new input shapes. If that fails, the engine is unchanged.
  void plan(std::vector<Shape> shapes) {
    const ForkDelay delay;
    check_process();
    for (const Shape& shape : shapes) check_shape(shape, ErrorCategory::invalid_argument);
    ProgramKey wanted = key;
    wanted.input_shapes = std::move(shapes);
    std::unique_ptr<Execution> planned = compile(wanted);
    std::unique_ptr<Bindings> rebound = bindings ? std::make_unique<Bindings>(*planned) : nullptr;
    if (rebound) {
      with_context([&] { return data.label() + " cannot keep an output bound to its input"; },
                   [&] { rebound->inherit(*bindings); });
    }
    for (size_t position = 0; execution && position < planned->inputs.size(); ++position) {
      const Tensor& input = execution->inputs[position];
      if (input.shape() == planned->inputs[position].shape()) planned->inputs[position].copy_from(input);
    }
    drop_pixels();
    key = std::move(wanted);
    bindings = std::move(rebound);
    execution = std::move(planned);
  }

  Bindings& start_binding() {
    if (!bindings) bindings = budget.run([&] { return std::make_unique<Bindings>(*execution); });
    return *bindings;
  }

  std::unique_ptr<Execution> compile(const ProgramKey& wanted) {
    try {
      return budget.build([&] { return Execution::make(data, wanted, *variables.state_, accelerators, pool); });
    } catch (const Error& error) {
      if (const std::string& version = data.imported.tensorflow_version;
          error.category() == ErrorCategory::unsupported && !version.empty()) {
        fail(error.category(), "{}: {} (written by TensorFlow {})", data.label(), error.what(), version);
      }
      if (error.category() != ErrorCategory::invalid_model || wanted.input_shapes == key.input_shapes) {
        fail(error.category(), "{}: {}", data.label(), error.what());
      }
      fail(ErrorCategory::invalid_argument, "{} cannot take these input shapes: {}", data.label(), error.what());
    }
  }

  void drop_pixels() {
    for (const auto& [position, reader] : gpu_fed_inputs) reader.op->drop_pixels(reader.position);
    gpu_fed_inputs.clear();
  }

  void run(const StopToken& stop = {}, Profile* profile = nullptr) {
    check_process();
    const std::unique_ptr<State, void (*)(State*)> leave(this, [](State* left) { left->drop_pixels(); });
    const Clock::time_point start = Clock::now();
    const RunContext run{pool, single_thread, stop, profile};
    const auto execute = [&] { return bindings ? bindings->run(run) : execution->run(run); };
    if (with_context([&] { return data.label(); }, [&] { return budget.run(execute); })) ++reshaping_runs;
    last_run_time = Clock::now() - start;
  }

  Model model;
  const ModelData& data;
  ResourceBudget budget = data.budget.fresh();
  ProgramKey key;
  Precision precision;
  const ImportedGraph& imported;
  IoLookup input_lookup;
  IoLookup output_lookup;
  Variables variables;
  Accelerators accelerators;
  DeviceInfo device;
  int device_owner;  // The process that opened the device; 0 if none did.
  std::string fallback_reason;
  std::unique_ptr<Execution> execution;
  std::unique_ptr<Bindings> bindings;           // Null until something is bound.
  std::map<size_t, SoleReader> gpu_fed_inputs;  // The inputs that the next run preprocesses on the GPU.
  uint64_t reshaping_runs = 0;
  Milliseconds last_run_time{};
  ThreadPool pool;
  ThreadPool single_thread{1};
};

Variables::Variables(const Model& model) : state_(std::make_shared<State>(model)) {}

void Variables::reset() const {
  const std::lock_guard lock(state_->mutex);
  state_->resources = {};
}

Engine::Engine(const Model& model, const EngineOptions& options) {
  if (options.threads < 1 || options.threads > EngineOptions::max_threads) {
    fail(ErrorCategory::invalid_argument, "the number of threads must be from 1 to {}, not {}",
         EngineOptions::max_threads, options.threads);
  }
  const PrecisionChoice precision = choose_precision(model, options);
  const auto build = [&](DeviceChoice choice) {
    state_ = std::make_unique<State>(std::move(choice), options, precision);
    return placement();
  };
  const std::string reason = DeviceChooser(model, options, build).choose();
  state_->fallback_reason = reason;
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Engine::State& Engine::state() const {
  if (!state_) fail(ErrorCategory::invalid_state, "the engine is closed");
  return *state_;
}

void Engine::close() { state_.reset(); }

const Model& Engine::model() const { return state().model; }
const std::vector<Tensor>& Engine::inputs() const { return state().execution->inputs; }
const std::vector<Tensor>& Engine::outputs() const { return state().execution->outputs; }
Tensor Engine::input(size_t position) const { return inputs()[state().input_lookup.position(position)]; }
Tensor Engine::input(std::string_view name) const { return inputs()[state().input_lookup.position(name)]; }
Tensor Engine::output(size_t position) const { return outputs()[state().output_lookup.position(position)]; }
Tensor Engine::output(std::string_view name) const { return outputs()[state().output_lookup.position(name)]; }
uint64_t Engine::reshaping_runs() const { return state().reshaping_runs; }

void Engine::bind_input(size_t position, const Tensor& tensor) {
  state().start_binding().bind_input(state().input_lookup.position(position), tensor);
}

void Engine::bind_input(std::string_view name, const Tensor& tensor) {
  bind_input(state().input_lookup.position(name), tensor);
}

void Engine::bind_output(size_t position, const Tensor& tensor) {
  state().start_binding().bind_output(state().output_lookup.position(position), tensor);
}

void Engine::bind_output(std::string_view name, const Tensor& tensor) {
  bind_output(state().output_lookup.position(name), tensor);
}

Tensor Engine::tensor(int index) const {
  if (state().bindings) {
    for (const auto* ports : {&inputs(), &outputs()}) {
      const auto port = std::ranges::find(*ports, index, [](const Tensor& each) { return each.info().index; });
      if (port != ports->end()) return *port;
    }
  }
  const std::map<ValueId, Tensor>& exposed = state().execution->exposed;
  if (!exposed.contains(index)) {
    fail(ErrorCategory::invalid_argument,
         "tensor {} is not an input, an output or state, and was not kept; list it in the option `keep`", index);
  }
  return exposed.at(index);
}

std::vector<TensorInfo> Engine::tensor_infos() const {
  std::vector<TensorInfo> infos = state().imported.tensors;
  const std::vector<Shape> shapes = state().execution->shapes();
  for (TensorInfo& info : infos) info.shape = shapes[info.index];
  return infos;
}

bool Engine::feed_pixels(const Image& image, const Transform& transform, const ImageInput& input) {
  State& self = state();
  self.check_process();
  const Tensor& tensor = inputs()[self.input_lookup.position(input.position)];
  const SoleReader reader = self.execution->sole_reader(self.imported.graph.inputs[input.position]);
  if (self.gpu_fed_inputs.erase(input.position) > 0) reader.op->drop_pixels(reader.position);
  pixels::check_conversion(image, transform, input, tensor);
  if (reader.op != nullptr && reader.op->take_pixels(reader.position, image, transform, input)) {
    self.gpu_fed_inputs[input.position] = reader;
    return true;
  }
  if (!image.vulkan) return false;
  if (!self.device.device.starts_with("gpu")) {
    fail(ErrorCategory::invalid_argument,
         "{} runs on {}, which cannot read a Vulkan image; pass the image's device in `gpu.lent`", self.data.label(),
         self.device.device);
  }
  fail(ErrorCategory::unsupported,
       "{} cannot take a Vulkan image, since its input '{}' is not read by the GPU alone; pass pixels in memory",
       self.data.label(), tensor.name());
}

void Engine::run() { state().run(); }

void Engine::run_cancellable(const StopToken& stop) { state().run(stop); }

std::vector<Tensor> Engine::run(const std::vector<Tensor>& inputs, const std::vector<std::string>& outputs) {
  const State& self = state();
  self.check_input_count(inputs.size());
  const std::vector<Tensor>& own_inputs = self.execution->inputs;
  std::vector<size_t> chosen(outputs.empty() ? self.execution->outputs.size() : 0);
  std::iota(chosen.begin(), chosen.end(), 0);
  for (const std::string& name : outputs) chosen.push_back(self.output_lookup.position(name));
  for (size_t position = 0; position < inputs.size(); ++position) {
    own_inputs[position].check_accepts(inputs[position].dtype(), inputs[position].shape());
  }
  // An argument may be a view of another of the engine's inputs, and has to be read before that one is written.
  std::vector<Tensor> sources = inputs;
  std::vector<const std::byte*> own_bytes;
  own_bytes.reserve(own_inputs.size());
  for (const Tensor& own : own_inputs) own_bytes.push_back(own.bytes().data());
  std::ranges::sort(own_bytes);
  for (Tensor& source : sources) {
    if (std::ranges::binary_search(own_bytes, source.bytes().data())) source = source.clone();
  }
  for (size_t position = 0; position < inputs.size(); ++position) own_inputs[position].copy_from(sources[position]);
  state().drop_pixels();
  run();
  std::vector<Tensor> results;
  results.reserve(chosen.size());
  for (const size_t position : chosen) results.push_back(output(position).clone());
  return results;
}

std::vector<Tensor> Engine::run_named(const std::map<std::string, Tensor>& inputs,
                                      const std::vector<std::string>& outputs) {
  return run(state().input_lookup.in_order(inputs), outputs);
}

std::vector<StepProfile> Engine::profile(const StopToken& stop) {
  Profile profile;
  state().run(stop, &profile);
  return profile.steps;
}

void Engine::resize_input(size_t position, const Shape& shape) {
  std::vector<Shape> shapes = state().key.input_shapes;
  shapes[state().input_lookup.position(position)] = shape;
  resize_inputs(shapes);
}

void Engine::resize_input(std::string_view name, const Shape& shape) {
  resize_input(state().input_lookup.position(name), shape);
}

void Engine::resize_inputs(std::span<const Shape> shapes) {
  State& self = state();
  self.check_input_count(shapes.size());
  if (!std::ranges::equal(shapes, self.key.input_shapes)) self.plan({shapes.begin(), shapes.end()});
}

void Engine::reset_state() {
  state().execution->reset_state();
  // In TensorFlow's files, variables are the only recurrent state. LiteRT leaves those of a .tflite file alone.
  if (state().data.imported.format != "tflite") state().variables.reset();
}

const Variables& Engine::variables() const { return state().variables; }
Milliseconds Engine::last_run_time() const { return state().last_run_time; }
std::string_view Engine::device() const { return device_info().device; }
const DeviceInfo& Engine::device_info() const { return state().device; }
const std::string& Engine::fallback_reason() const { return state().fallback_reason; }
std::string_view Engine::isa() const { return state().key.isa->name; }
int Engine::threads() const { return state().pool.threads(); }
Precision Engine::precision() const { return state().precision; }
size_t Engine::arena_bytes() const { return state().execution->arena_bytes(); }
std::map<std::string, int> Engine::placement() const { return state().execution->placement(); }

}  // namespace junco
