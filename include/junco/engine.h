#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "junco/delegate.h"
#include "junco/device.h"
#include "junco/export.h"
#include "junco/gpu.h"
#include "junco/model.h"
#include "junco/precision.h"
#include "junco/stop_token.h"
#include "junco/tensor.h"

namespace junco {

struct Image;
struct ImageInput;
struct Transform;

using Milliseconds = std::chrono::duration<double, std::milli>;

/// The resource variables and hash tables of a model, which persist between runs and across a resize. Copies share
/// them. Engines that are given the same object, say for different signatures, see each other's writes and run one at a
/// time.
class JUNCO_API Variables {
 public:
  explicit Variables(const Model& model);

  /// Clears them all, so that the next run initialises them as the first did.
  void reset() const;

  struct State;

 private:
  friend class Engine;

  std::shared_ptr<State> state_;
};

struct EngineOptions {
  static constexpr int max_threads = 1024;

  /// "cpu", "gpu[:N]", "edgetpu[:NAME]", "nnapi[:NAME]", "accelerator" for the first of those that works, or "auto" for
  /// the fastest. The CPU runs what the device leaves. Empty is the CPU, or an Edge TPU if the model or its twin was
  /// compiled for one.
  std::string device = {};
  int threads = 1;
  std::string signature = {};                ///< The entry point to run; the main graph when empty.
  std::map<std::string, Shape> shapes = {};  ///< Input shapes, by name, in place of the file's.
  std::vector<Shape> input_shapes = {};      ///< The shapes of all inputs, in order, instead of by name.
  std::vector<int> keep = {};                ///< Indices of intermediate tensors that `Engine::tensor` should return.
  bool keep_all = false;                     ///< Keeps every tensor, for debugging. This turns off fusion.
  std::optional<Variables> variables = {};   ///< Shared with other engines. By default the engine has its own.
  std::vector<Delegate> delegates = {};      ///< Offered the model's ops in order; `device` is offered the rest.

  /// The twin is the same model compiled for an Edge TPU, and runs instead of it if an Edge TPU opens. By default it is
  /// NAME_edgetpu.tflite beside the model, if that exists. An empty path turns this off.
  std::optional<std::filesystem::path> twin = {};
  GpuOptions gpu = {};

  /// By default it is `full`, unless the model's metadata declares `reduced_precision_support`.
  std::optional<Precision> precision = {};
};

/// One step of an engine's plan: a node, or several fused ones.
struct StepProfile {
  std::string ops;     ///< The file's ops that it computes, joined by "+".
  std::string kernel;  ///< The algorithm; "reference" for the unoptimised fallback.
  Shape shape;         ///< Of its first output.
  int64_t macs = 0;    ///< Multiply-accumulates, counted for the direct algorithm.
  Milliseconds time{};
};

/// A model compiled for a device and for concrete shapes, with the memory to run it. One thread at a time may use it.
///
/// A tensor's name is its name in the file or in a signature of the graph.
class JUNCO_API Engine {
 public:
  explicit Engine(const Model& model, const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// The model that it was built from, or the Edge TPU twin if that is in use.
  const Model& model() const;

  /// Views of the engine's own memory: write the inputs, run, read the outputs. Inputs keep their contents across
  /// runs. After a resize, ask for them again.
  ///
  /// An output whose shape depends on the data has the file's shape at first. A run that gives it another shape
  /// replaces the tensor, so ask for such an output after each run.
  const std::vector<Tensor>& inputs() const;
  const std::vector<Tensor>& outputs() const;
  Tensor input(size_t position) const;
  Tensor input(std::string_view name) const;
  Tensor output(size_t position) const;
  Tensor output(std::string_view name) const;

  /// Makes the engine read an input from `tensor`, or write an output to it, from now on. The tensor must have that
  /// one's type and shape, and may belong to another engine. Afterwards, ask for the inputs and outputs again.
  ///
  /// `bind_output(name, input(name))` binds an output to an input, so that each run starts from what the last one left.
  /// A KV cache is then updated in place. Any graph gives the results that it would with separate tensors, if need be
  /// through a copy. A run throws if two outputs overlap, or if an output overlaps only a part of an input.
  void bind_input(size_t position, const Tensor& tensor);
  void bind_input(std::string_view name, const Tensor& tensor);
  void bind_output(size_t position, const Tensor& tensor);
  void bind_output(std::string_view name, const Tensor& tensor);

  /// How many runs so far have replaced an output or a kept tensor.
  uint64_t reshaping_runs() const;

  /// An input, output, state or kept tensor, by `TensorInfo::index`.
  Tensor tensor(int index) const;

  /// The file's tensors, with the shapes that follow from the current input shapes, or that the last run gave.
  std::vector<TensorInfo> tensor_infos() const;

  /// Preprocesses `image` on the GPU, as `convert_pixels` does on the CPU, for the next run only. That run ignores the
  /// input's tensor. Pixels in host memory are copied before this returns; a Vulkan image is read during the run.
  ///
  /// Returns false (for a Vulkan image, throws) unless the GPU is the input's only reader and can hold the frame.
  [[nodiscard]] bool feed_pixels(const Image& image, const Transform& transform, const ImageInput& input);

  void run();

  /// Stops before the next step, with a `cancelled` error, once any thread requests a stop. The outputs are then
  /// undefined, but the engine stays usable.
  void run_cancellable(const StopToken& stop);

  /// Copies all inputs in, runs, and returns copies of the named outputs, or of all when none is named.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<std::string>& outputs = {});
  std::vector<Tensor> run_named(const std::map<std::string, Tensor>& inputs,
                                const std::vector<std::string>& outputs = {});

  /// Runs once and times each step. One that runs many times, in a loop, has the sum of its times and counts.
  std::vector<StepProfile> profile(const StopToken& stop = {});

  /// Recompiles for new input shapes and resets recurrent state. Inputs whose shape is unchanged keep their contents.
  /// Tensors whose shape is unchanged stay bound, and so does an output that is bound to an input. If the graph cannot
  /// take the shapes, or such an output would no longer fit its input, this throws and leaves the engine unchanged.
  void resize_input(size_t position, const Shape& shape);
  void resize_input(std::string_view name, const Shape& shape);
  void resize_inputs(std::span<const Shape> shapes);

  /// Sets recurrent state, which otherwise carries over from run to run, back to zero. It leaves `variables` alone.
  void reset_state();

  const Variables& variables() const;

  Milliseconds last_run_time() const;

  /// The device in use, such as "cpu" or "gpu:0". With delegates and no other device, that of the first delegate.
  std::string_view device() const;
  const DeviceInfo& device_info() const;

  /// Why the engine fell back from the best device that `EngineOptions::device` allows; empty if it did not.
  const std::string& fallback_reason() const;

  std::string_view isa() const;
  int threads() const;
  Precision precision() const;
  size_t arena_bytes() const;

  /// How many nodes, counted after the passes, each device runs.
  std::map<std::string, int> placement() const;

  /// Frees the engine's memory and threads. It may be called again; any other later use throws.
  void close();

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

/// The instruction sets that this CPU can run, slowest first. The last is used unless `JUNCO_ISA` names another.
JUNCO_API std::vector<std::string> available_isas();

}  // namespace junco
